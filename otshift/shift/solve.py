"""`label_shift` and `solve_label_shift`."""

from typing import Any

import numpy as np

from otshift.data.adapter import with_labels
from otshift.options import SolverOptions, number, value_only
from otshift.runtime.blas import single_threaded_blas
from otshift.runtime.progress import progress_bar
from otshift.shift.cloud import Cloud, setting, united
from otshift.shift.result import LabelShiftResult
from otshift.shift.simplex import between_clouds, between_vertices


def solve_label_shift(
    a: Any,
    b: Any,
    *,
    p: float = 1,
    tol: float = SolverOptions.tol,
    solver: str = SolverOptions.solver,
    max_iter: int | None = SolverOptions.max_iter,
    progress: bool = SolverOptions.progress,
) -> LabelShiftResult:
    """Return the label shift, with its proof, its setting and the flow between classes.

    Each row is a point of the simplex over both label sets, which are matched by name: a vertex
    for a hard label, or any point for probabilities. The shift is the least cost of moving one
    cloud of points onto the other, where moving `u` to `v` costs `sum |u - v| ** p`.

    Parameters
    ----------
    a, b : Dataset, (x, y) pair, labels or probability rows
        Features play no part. Unless `Dataset(classes=...)` or a data frame names them, the
        columns of probability rows are the classes 0, 1, 2 and so on.
    p : float
        At least 1. No root is taken. For hard labels, every `p` gives the same value.
    tol : float
        The solve ends when `upper - lower <= tol * upper + 1e-6 * scale`, where `scale` is the
        root-mean-square spread of the points.
    solver, max_iter, progress
        As for `solve_otdd`.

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
    options = SolverOptions.checked(tol, solver, max_iter, progress)
    p = number("p", p, least=1)
    a, b = with_labels(a, "a"), with_labels(b, "b")
    left, right = Cloud.of(a), Cloud.of(b)
    classes = united(left.classes, right.classes, (a.name or "a", b.name or "b"))
    if left.points is None and right.points is None:
        lower, upper, flow = between_vertices(left, right, classes, len(a) + len(b))
    else:
        with progress_bar(options.progress), single_threaded_blas():
            lower, upper, flow = between_clouds(left, right, classes, p, options)
    shares_a, shares_b = (side.class_masses(classes) / side.masses.sum() for side in (left, right))
    return LabelShiftResult(
        shift=upper,
        lower=lower,
        upper=upper,
        setting=setting(left.classes, right.classes),
        classes=classes,
        marginal_bound=min(float((np.abs(shares_a - shares_b) ** p).sum()), upper),
        mismatch_bound=lower,
        _flow=flow,
    )


label_shift = value_only(
    solve_label_shift,
    """Return how far the labels of two datasets have shifted, as a float from 0 to 2.

    For hard labels it is `sum |share in a - share in b|` over the classes. `solve_label_shift`
    gives the definition, and returns the proof and the flow between classes too.
    """,
)
