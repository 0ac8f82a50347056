"""The cost between each class of one dataset and each class of the other, with error bounds."""

import threading
from importlib import import_module
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.spatial.distance import cdist

from otshift.arrays import EPSILON, Floats
from otshift.data.features import as_floats
from otshift.data.labels import Classes, describe
from otshift.distance import bures
from otshift.distance.sample import Sample
from otshift.options import SolverOptions
from otshift.runtime.devices import is_tensor
from otshift.transport.certificate import Tolerance
from otshift.transport.cost import Cost
from otshift.transport.engine import solve_pairs

METHODS = ("gaussian", "exact", "upper_bound", "diagonal", "means")

_factors: WeakKeyDictionary[Sample, Any] = WeakKeyDictionary()
_factoring: WeakKeyDictionary[Sample, threading.Lock] = WeakKeyDictionary()


class ClassCosts(NamedTuple):
    """Three tables of shape (k, k')."""

    lower: Floats
    value: Floats
    upper: Floats


def from_moments(method: str, a: Sample, b: Sample, tolerance: Tolerance) -> ClassCosts:
    """Return the costs of any method but `"exact"`."""
    origin = a.moments.anchors[0]
    means_a, means_b = a.means(origin), b.means(origin)
    means = cdist(means_a, means_b, "sqeuclidean")
    table = np.broadcast_to(means, (3, *means.shape))
    if method == "upper_bound":
        table = table + (a.traces[:, None] + b.traces)
    elif method == "diagonal":
        table = table + cdist(*(np.sqrt(s.moments.variances) for s in (a, b)), "sqeuclidean")
    elif method == "gaussian":
        table = table + _bures_table(a, b)
        if a is b:
            table = np.triu(table, 1)
        i, j = np.nonzero(table[2] - table[0] > tolerance.gap(table[2]))
        if len(i):
            pairs = list(zip(i.tolist(), j.tolist(), strict=True))
            table[:, i, j] = means[i, j] + bures.accurate_bures(a, b, pairs)
        if a is b:
            table += table.swapaxes(1, 2)

    # Each cost is a squared distance, which rounding in the moments moves by at most `error`.
    radius_a, radius_b = (
        np.sqrt(np.vecdot(m, m) + s.traces) for m, s in ((means_a, a), (means_b, b))
    )
    error = (max(len(a.x), len(b.x)) + a.x.shape[1] + 8) * EPSILON * (radius_a[:, None] + radius_b)
    lower, upper = np.maximum(np.sqrt(table[0]) - error, 0) ** 2, (np.sqrt(table[2]) + error) ** 2
    return ClassCosts(lower, np.array(table[1]), upper)


def _bures_table(a: Sample, b: Sample) -> Floats:
    route: Any = import_module("otshift.distance.polar") if is_tensor(a.x) else bures
    for sample in (a, b):
        with _factoring.setdefault(sample, threading.Lock()):  # Many pairs may share a sample.
            if sample not in _factors:
                _factors[sample] = route.stacked_factors(sample)
    return route.bures_table(a, b, _factors[a], _factors[b])


def by_transport(
    a: Sample, b: Sample, cost: Cost, tolerance: Tolerance, options: SolverOptions
) -> ClassCosts:
    """Return the costs of `"exact"`: one transport problem for each pair of classes."""
    wanted = np.ones((len(a.classes), len(b.classes)), bool)
    mirrored = a is b and cost.ground.symmetric
    bounds = solve_pairs(
        cost, a.members, b.members, np.triu(wanted, 1) if mirrored else wanted, tolerance, options
    )
    lower, upper = bounds + bounds.swapaxes(1, 2) if mirrored else bounds
    return ClassCosts(lower, upper, upper)


def as_given(table: Any, a: Classes, b: Classes) -> ClassCosts:
    """Return the user's table. One with `index` and `columns` is matched to the classes by name."""
    values = as_floats(table, "class_costs").astype(np.float64)
    if hasattr(table, "index") and hasattr(table, "columns"):
        values = values[np.ix_(_find(a, table.index, "row"), _find(b, table.columns, "column"))]
    if values.shape != (len(a), len(b)):
        raise ValueError(
            f"class_costs has shape {values.shape}, but there are {len(a)} and {len(b)} classes."
        )
    valid = np.isfinite(values) & (values >= 0)
    if not valid.all():
        i, j = np.argwhere(~valid)[0]
        raise ValueError(
            f"class_costs has {values[i, j]} for the classes {a[i]!r} and {b[j]!r}. "
            "Costs must be finite, not negative."
        )
    return ClassCosts(values, values, values)


def _find(classes: Classes, names: Any, kind: str) -> list[int]:
    position = {name: k for k, name in enumerate(names)}
    if missing := [name for name in classes if name not in position]:
        raise ValueError(f"class_costs has no {kind} for {describe(missing)}.")
    return [position[name] for name in classes]
