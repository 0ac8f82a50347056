"""`label_shift` and `solve_label_shift`."""

from collections.abc import Mapping
from typing import Any

from otshift.data.adapter import Adapter
from otshift.data.dataset import Dataset, notes_of
from otshift.options import SolverOptions, checked_reg, flag, number, value_only
from otshift.runtime.devices import chosen_device
from otshift.runtime.progress import progress_bar
from otshift.runtime.workers import jobs
from otshift.shift.cloud import Cloud, marginal_bound, setting, united
from otshift.shift.result import LabelShiftResult
from otshift.shift.simplex import Problem


def solve_label_shift(
    a: Any,
    b: Any,
    *,
    p: float = 1,
    labeler: Any = None,
    standardize: bool = False,
    reg: float | None = None,
    debias: bool = True,
    tol: float = SolverOptions.tol,
    solver: str = SolverOptions.solver,
    device: Any = None,
    max_iter: int | None = SolverOptions.max_iter,
    random_state: Any = None,
    n_jobs: int | None = None,
    progress: bool = SolverOptions.progress,
    **reading: Any,
) -> LabelShiftResult:
    """Return the label shift, with its proof, its setting and the flow between classes.

    Each row is a point of the simplex over both label sets, which are matched by name: a vertex
    for a hard label, or any point for probabilities. The shift is the least cost of moving one
    cloud of points onto the other, where moving `u` to `v` costs `sum |u - v| ** p`.

    Parameters
    ----------
    a, b : Dataset, (x, y) pair, labels, probability rows, or any container or path
        Features play no part without `labeler`. Unless `Dataset(classes=...)` or a data frame
        names them, the columns of probability rows are the classes 0, 1, 2 and so on.
    p : float
        At least 1. No root is taken. For hard labels, every `p` gives the same value.
    labeler : scikit-learn classifier, or a pair of them, optional
        Replaces each row's label by a classifier's probabilities. An unfitted one is cross-fitted
        on each side, so no row is predicted by a model that saw it. A fitted one is used as it is,
        and needs no labels; without `predict_proba`, its predictions are hard labels.
        Of a pair, the first is for `a` and the second for `b`.
    standardize : bool
        With `labeler`, as for `solve_otdd`.
    reg : float, optional
        Adds `reg * KL(plan | product of the weights)` to the cost of a plan.
    debias : bool
        With `reg`, whether to take off half of each side's entropic cost to itself, so that equal
        clouds are at 0. False gives the quantity of the label-shift paper.
    tol : float
        The solve ends when `upper - lower <= tol * upper + 1e-6 * scale`, where `scale` is the
        root-mean-square spread of the points.
    solver, device, max_iter, random_state, n_jobs, progress
        As for `solve_otdd`.
    **reading
        How `a` and `b` are read, such as `label`. See `otshift.load`.

    Raises
    ------
    ValueError
        If a dataset or an option is not valid.
    ConvergenceError
        If the interval cannot be narrowed to `tol`. It carries the interval.

    Returns
    -------
    LabelShiftResult
    """
    options = SolverOptions.among(locals())
    reg, debias = checked_reg(reg, options.solver), flag("debias", debias)
    p = number("p", p, least=1)
    a, b = labels_of({"a": a, "b": b}, labeler, standardize, reading, options)
    names = a.name or "a", b.name or "b"
    left, right = Cloud.of(a), Cloud.of(b)
    classes = united(left.classes, right.classes, names)
    device = chosen_device(device, a.device, b.device)
    problem = Problem(left, right, classes, p, len(a) + len(b), device, options)
    with jobs(options.n_jobs):
        lower, upper, flow = (
            problem.unregularised() if reg is None else problem.entropic(reg, debias)
        )
    shares_a, shares_b = left.shares(classes), right.shares(classes)
    bound = marginal_bound(shares_a, shares_b, p)
    return LabelShiftResult(
        shift=upper,
        lower=lower,
        upper=upper,
        setting=setting(left.classes, right.classes),
        classes=classes,
        marginal_bound=min(bound, upper) if reg is None else bound,
        shares=(shares_a, shares_b),
        notes=notes_of((a, b), names),
        _unmatched=problem.unmatched,
        _unregularised=None if reg is None else problem.unregularised,
        _flow=flow,
        _names=names,
    )


label_shift = value_only(
    solve_label_shift,
    """Return how far the labels of two datasets have shifted, as a float.

    For hard labels it is `sum |share in a - share in b|` over the classes, from 0 to 2.
    `solve_label_shift` gives the definition, and returns the proof and the flow between classes.
    """,
)


def labels_of(
    sides: Mapping[str, Any],
    labeler: Any,
    standardize: Any,
    reading: Mapping[str, Any],
    options: SolverOptions,
) -> list[Dataset]:
    """Return each side's own labels, or the labeler's probabilities."""
    if labeler is not None:
        from otshift.shift.labeler import relabelled

        with progress_bar(options.progress), jobs(options.n_jobs):
            scaled = flag("standardize", standardize)
            return relabelled(sides, labeler, options.seed, reading, scaled)
    if standardize:
        raise ValueError(
            "standardize would be ignored, since features play no part without labeler."
        )
    return Adapter(reading).with_labels(sides)
