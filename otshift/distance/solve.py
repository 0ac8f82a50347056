"""`otdd` and `solve_otdd`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from otshift.arrays import Floats
from otshift.data.adapter import with_features
from otshift.data.table import ClassTable
from otshift.distance.checks import check_datasets, check_options
from otshift.distance.class_costs import ClassCosts, as_given, by_transport, from_moments
from otshift.distance.metric import Geometry, geometry
from otshift.distance.result import OTDDResult
from otshift.distance.sample import Sample
from otshift.options import SolverOptions, choice, number, value_only
from otshift.runtime.blas import single_threaded_blas
from otshift.runtime.progress import progress_bar
from otshift.transport.certificate import RESOLUTION, Solution, Tolerance
from otshift.transport.cost import Cost
from otshift.transport.engine import solve
from otshift.transport.ground import Euclidean

CLASS_SHARE = 0.3  # Of the tolerance, for the class costs.


def solve_otdd(
    a: Any,
    b: Any,
    method: str = "gaussian",
    *,
    p: int = 2,
    metric: str | Callable[..., Any] = "euclidean",
    feature_weight: float = 1,
    label_weight: float = 1,
    class_costs: Any = None,
    tol: float = SolverOptions.tol,
    solver: str = SolverOptions.solver,
    max_iter: int | None = SolverOptions.max_iter,
    progress: bool = SolverOptions.progress,
) -> OTDDResult:
    """Return the optimal transport dataset distance, with its proof, plan and class tables.

    The distance is the least cost of moving one dataset onto the other, to the power `1 / p`,
    where moving a row costs::

        feature_weight * metric(x, x') ** p + label_weight * class_cost(y, y')

    Parameters
    ----------
    a, b : Dataset, (x, y) pair, or bare features if `label_weight` is 0
        The two label sets need not share anything.
    method : {"gaussian", "exact", "upper_bound", "diagonal", "means"}
        The class cost: the Bures-Wasserstein cost between Gaussians fitted to the two classes,
        the transport cost between their rows, an upper bound on that, the first with diagonal
        covariances, or the squared distance between the means.
    p : {2, 1}
        With 1, the only method is "exact".
    metric : {"euclidean", "cosine"} or callable
        With any but "euclidean", the only method is "exact". A callable takes two float64 arrays
        of rows and returns the matrix of their distances or, far more slowly, takes two rows and
        returns one distance. It is called from several threads.
    feature_weight, label_weight : float
        The weights of the two parts of the cost.
    class_costs : ClassTable, data frame or array of shape (classes of a, classes of b), optional
        Class costs to use in place of the method's, such as those of an earlier result.
    tol : float
        The solve ends when `upper - lower <= tol * upper + 1e-6 * scale`, where `scale` is the
        root-mean-square spread of both datasets together.
    solver : {"auto", "lp"}
        Both solve the linear programme.
    max_iter : int, optional
        The most simplex pivots for each transport problem. By default there is no limit.
    progress : bool
        Whether a terminal or notebook shows a bar after two seconds.

    Raises
    ------
    ValueError
        If a dataset or an option is not valid.
    ConvergenceError
        If the interval cannot be narrowed to `tol`. It carries the interval.

    Returns
    -------
    OTDDResult
    """
    options = SolverOptions.checked(tol, solver, max_iter, progress)
    p = choice("p", p, (1, 2))
    feature_weight = number("feature_weight", feature_weight, least=0)
    label_weight = number("label_weight", label_weight, least=0)
    check_options(method, p, metric, feature_weight, label_weight, class_costs is not None)
    a, b = with_features(a, "a"), with_features(b, "b")
    names = a.name or "a", b.name or "b"
    check_datasets(a, b, names, needs_labels=label_weight > 0)
    left, right = a.remember(Sample.of), b.remember(Sample.of)
    given = None if class_costs is None else as_given(class_costs, left.classes, right.classes)

    with progress_bar(options.progress), single_threaded_blas():
        space = geometry(metric, p, left, right, names)
        scale = space.scale * max(feature_weight, label_weight) ** (1 / p)
        tolerance = Tolerance(options.tol, RESOLUTION * scale, p)
        table = None
        if label_weight:
            # The absolute part counts once for each pair, so it gets less than its share.
            for_classes = tolerance.before_weight(4 * label_weight).part(CLASS_SHARE)
            if given is not None:
                table = given
            elif method == "exact":
                table = by_transport(left, right, space, for_classes, options.max_iter)
            else:
                table = from_moments(method, left, right, for_classes)
        cost = _row_cost(space, feature_weight, label_weight, table, left, right)
        used = 0 if table is None else _share_used(table, label_weight, tolerance)
        solution = solve(
            cost, left.weights, right.weights, tolerance.part(0.99 - used), options.max_iter
        )

    flow = _class_flow(solution, left, right)
    excess = 0 if table is None else label_weight * np.vdot(flow, table.upper - table.lower)
    lower, upper = tolerance.interval(solution.lower, solution.upper + excess)
    rows, columns, _ = solution.plan
    arcs = left.rows[rows], right.rows[columns]
    f = _on_all_rows(solution.f, left, len(a), solution.g)
    labelled = a.y is not None and b.y is not None
    return OTDDResult(
        distance=upper,
        lower=lower,
        upper=upper,
        class_costs=None if table is None else ClassTable(table.value, left.classes, right.classes),
        class_flow=ClassTable(flow, left.classes, right.classes) if labelled else None,
        plan=csr_array((solution.plan.weights, arcs), shape=(len(a), len(b))),
        potentials=(f, _on_all_rows(solution.g, right, len(b), f)),
    )


otdd = value_only(
    solve_otdd,
    """Return the optimal transport dataset distance between two labelled datasets, as a float.

    It is computed on all rows, and is proved to be within `tol` above the true value.
    `solve_otdd` gives the definition, and returns the proof and the plan too.
    """,
)


def _row_cost(
    space: Geometry,
    feature_weight: float,
    label_weight: float,
    table: ClassCosts | None,
    a: Sample,
    b: Sample,
) -> Cost:
    """Return the cost between rows, with the class costs at their lower bounds."""
    if feature_weight:
        cost = Cost.between(space.ground, space.x, space.y, feature_weight * space.factor)
    else:  # With no columns, the rows of a class are identical, and the engine merges them.
        cost = Cost.between(Euclidean(2), np.zeros((len(a.x), 0)), np.zeros((len(b.x), 0)))
    if table is None:
        return cost
    return replace(cost, table=label_weight * table.lower, row_class=a.codes, column_class=b.codes)


def _share_used(table: ClassCosts, label_weight: float, tolerance: Tolerance) -> float:
    """Return the most of the tolerance that the class costs' error can take up, in any plan."""
    allowed = tolerance.gap(label_weight * table.upper)
    errors = label_weight * (table.upper - table.lower)
    return float((errors / np.maximum(allowed, errors / 0.9 + 1e-300)).max())


def _class_flow(solution: Solution, a: Sample, b: Sample) -> Floats:
    flow = np.zeros((len(a.classes), len(b.classes)))
    plan = solution.plan
    np.add.at(flow, (a.codes[plan.rows], b.codes[plan.columns]), plan.weights)
    return flow


def _on_all_rows(potentials: Floats, sample: Sample, count: int, other: Floats) -> Floats:
    """Give rows of weight 0 a potential that is feasible, since no cost is negative."""
    full = np.full(count, -other.max())
    full[sample.rows] = potentials
    return full
