"""`otdd` and `solve_otdd`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from otshift.arrays import Floats
from otshift.data import preparing
from otshift.data.dataset import Dataset, notes_of
from otshift.data.table import ClassTable
from otshift.distance.checks import check_datasets, check_options
from otshift.distance.class_costs import as_given
from otshift.distance.comparison import Comparison
from otshift.distance.metric import geometry
from otshift.distance.result import OTDDResult, Side
from otshift.distance.sample import Sample
from otshift.options import (
    SolverOptions,
    checked_reg,
    checked_weights,
    choice,
    flag,
    positive,
    value_only,
)
from otshift.runtime.blas import single_threaded_blas
from otshift.runtime.devices import HOST, chosen_device, plain_precision
from otshift.runtime.progress import progress_bar
from otshift.transport.certificate import RESOLUTION, Tolerance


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
    reg: float | None = None,
    debias: bool = True,
    max_samples: int | None = None,
    standardize: bool = False,
    pseudo_labels: int | bool = False,
    tol: float = SolverOptions.tol,
    solver: str = SolverOptions.solver,
    device: Any = None,
    max_iter: int | None = SolverOptions.max_iter,
    random_state: Any = None,
    progress: bool = SolverOptions.progress,
    **reading: Any,
) -> OTDDResult:
    """Return the optimal transport dataset distance, with its proof, plan and class tables.

    The distance is the least cost of moving one dataset onto the other, to the power `1 / p`,
    where moving a row costs::

        feature_weight * metric(x, x') ** p + label_weight * class_cost(y, y')

    Parameters
    ----------
    a, b : Dataset, (x, y) pair, or any container or path that `Dataset` takes
        The two label sets need not share anything. If `label_weight` is 0, none are needed.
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
    reg : float, optional
        Adds `reg * KL(plan | product of the weights)` to the cost of a plan between rows. It is in
        the units of the cost. The class costs stay as they are.
    debias : bool
        With `reg`, whether to take off half of each dataset's entropic cost to itself, so that a
        dataset is at 0 from itself. This is the Sinkhorn divergence.
    max_samples : int, optional
        The most rows of each dataset to move: a seeded sample, stratified by class. Means and
        covariances still come from all rows. The interval is then for the sample's distance.
    standardize : bool
        Whether to give each feature mean 0 and variance 1 over both datasets together.
    pseudo_labels : int or bool
        Labels a dataset that has none by k-means: with this many clusters or, if True, with as
        many as the other has classes.
    tol : float
        The solve ends when `upper - lower <= tol * upper + 1e-6 * scale`, where `scale` is the
        root-mean-square spread of both datasets together.
    solver : {"auto", "lp", "sinkhorn", "dual"}
        How the number is found: in the fastest way, by the simplex (without `reg`), by Sinkhorn's
        method, or by stochastic ascent of the semi-dual (with `reg`).
    device : str or torch.device, optional
        "cpu", "cuda" or "cuda:N". By default, where the data is.
    max_iter : int, optional
        The most pivots, or steps, for each transport problem. By default there is no limit.
    random_state : int or numpy generator, optional
        Seeds every sample, and k-means. The default gives the same number on each run.
    progress : bool
        Whether a terminal or notebook shows a bar after two seconds.
    **reading
        How `a` and `b` are read, such as `label`, `drop` and `embed`. See `otshift.load`.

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
    options = SolverOptions.checked(tol, solver, max_iter, random_state, progress)
    reg, debias = checked_reg(reg, options.solver), flag("debias", debias)
    p = choice("p", p, (1, 2))
    feature_weight, label_weight = checked_weights(feature_weight, label_weight)
    check_options(method, p, metric, label_weight, class_costs is not None)
    if class_costs is not None and reg is not None and debias:
        raise ValueError(
            "Debiasing needs the costs between each dataset's own classes, which class_costs does "
            "not have. Pass debias=False, or leave class_costs out."
        )
    if callable(metric) and chosen_device(device) != HOST:
        raise ValueError('A metric function takes numpy arrays, so it needs device="cpu".')
    most, clusters = positive("max_samples", max_samples), preparing.checked_clusters(pseudo_labels)

    with progress_bar(options.progress):
        optional = "ab" if clusters or not label_weight else ""
        a, b = preparing.comparable(
            {"a": a, "b": b}, reading, standardize, optional_labels=optional
        )
        if not callable(metric):
            a, b = preparing.without_empty_columns(a, b)
        a, b = preparing.pseudo_labelled(a, b, clusters, options.seed)
        names = a.name or "a", b.name or "b"
        check_datasets(a, b, names, needs_labels=label_weight > 0)
        device = HOST if callable(metric) else chosen_device(device, a.device, b.device)
        (left, right), populations = _samples(a, b, names, device, most, options.seed)
        given = None if class_costs is None else as_given(class_costs, left.classes, right.classes)
        with single_threaded_blas(), plain_precision():
            space = geometry(metric, p, left, right, names)
            scale = space.scale * max(feature_weight, label_weight) ** (1 / p)
            tolerance = Tolerance(options.tol, RESOLUTION * scale, p)
            weights = feature_weight, label_weight
            comparison = Comparison(
                left, right, populations, space, method, given, *weights, tolerance, options
            )
            outcome = (
                comparison.unregularised() if reg is None else comparison.entropic(reg, debias)
            )

    solution, table = outcome
    lower, upper = tolerance.interval(solution.lower, solution.upper)
    f = _on_all_rows(solution.f, left, len(a), solution.g)
    return OTDDResult(
        distance=upper,
        lower=lower,
        upper=upper,
        class_costs=None if table is None else ClassTable(table.value, left.classes, right.classes),
        potentials=(f, _on_all_rows(solution.g, right, len(b), f)),
        notes=notes_of((a, b), names),
        _sides=(Side.of(a, left, names[0]), Side.of(b, right, names[1])),
        _plan=solution.plan,
        _label_factor=None if reg is not None else label_weight / (upper**p or np.inf),
    )


otdd = value_only(
    solve_otdd,
    """Return the optimal transport dataset distance between two labelled datasets, as a float.

    It is computed on all rows, unless `max_samples` is set, and is proved to be within `tol` above
    the true value.
    `solve_otdd` gives the definition, and returns the proof and the plan too.
    """,
)


def _samples(
    a: Dataset, b: Dataset, names: tuple[str, str], device: str, most: int | None, seed: int
) -> tuple[tuple[Sample, Sample], tuple[Sample, Sample]]:
    """Return the rows to move, and the rows whose class statistics count."""
    if most is None or max(np.count_nonzero(side.weights) for side in (a, b)) <= most:
        whole = a.remember(Sample.of, device), b.remember(Sample.of, device)
        return whole, whole
    left, right = (
        side.remember(Sample.drawn, device, most, seed, name)
        for side, name in zip((a, b), names, strict=True)
    )
    return (left, right), (a.remember(Sample.streamed), b.remember(Sample.streamed))


def _on_all_rows(potentials: Floats, sample: Sample, count: int, other: Floats) -> Floats:
    """Give rows of weight 0 a potential that is feasible, since no cost is negative."""
    full = np.full(count, -other.max())
    full[sample.rows] = potentials
    return full
