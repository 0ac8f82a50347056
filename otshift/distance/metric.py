"""The `metric` and `p` options, as a ground cost."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from otshift.arrays import Floats, Integers
from otshift.data.features import as_numpy
from otshift.distance.sample import Sample, pooled_spread
from otshift.runtime.devices import Array, as_float64, namespace, on_host
from otshift.transport.cost import Cost
from otshift.transport.ground import Euclidean, Ground, Pairwise

METRICS = ("euclidean", "cosine")
PROBES = 16
NOISE = 1e-12  # A distance this far below 0 is a rounded 0, as in `1 - cosine_similarity`.


@dataclass(frozen=True, eq=False)
class Geometry:
    """`metric(a[i], b[j]) ** p = factor * ground(x[i], y[j])`."""

    ground: Ground
    x: Array
    y: Array
    factor: float
    scale: float  # The root-mean-square spread of the data, in the metric's units.
    points: Callable[[Array], Array]  # From rows of features to `x` or `y`.


def geometry(
    metric: str | Callable[..., Any], p: float, a: Sample, b: Sample, names: tuple[str, str]
) -> Geometry:
    if metric == "euclidean":
        return Geometry(Euclidean(p), a.x, b.x, 1.0, pooled_spread(a, b), _unchanged)
    ground: Ground
    points: Callable[[Array], Array]
    if callable(metric):
        ground = Pairwise(_as_matrix_function(metric, a.x, b.x), p, symmetric=False)
        x, y, factor, points = a.x, b.x, 1.0, _unchanged
    else:  # Between unit vectors, the cosine distance is half the squared Euclidean one.
        ground, factor, points = Euclidean(2 * p), 0.5**p, _directions
        x, y = _directions(a.x, a.rows, names[0]), _directions(b.x, b.rows, names[1])
    random = np.random.default_rng(0)
    costs = Cost.between(ground, x, y).arcs(*(random.integers(len(z), size=PROBES) for z in (x, y)))
    scale = np.mean((factor * costs) ** (1 / p)) / 2  # An estimate, on the low side.
    return Geometry(ground, x, y, factor, scale, points)


def _unchanged(x: Array) -> Array:
    return x


def _directions(x: Array, rows: Integers | None = None, name: str = "a") -> Array:
    xp = namespace(x)
    largest = as_float64(xp.maximum(xp.amax(x, 1), -xp.amin(x, 1)))
    if not largest.all():
        row = "a row" if rows is None else f"row {rows[on_host(largest).argmin()]}"
        raise ValueError(f"Dataset {name!r}: {row} is all zeros, so it has no cosine distance.")
    directions = x / largest[:, None]
    directions /= xp.sqrt(xp.linalg.vecdot(directions, directions))[:, None]
    return directions


def _as_matrix_function(
    metric: Callable[..., Any], x: Floats, y: Floats
) -> Callable[[Floats, Floats], Floats]:
    """Accept a function of two blocks of rows or, as SciPy does, of two single rows."""
    try:
        takes_blocks = np.ndim(metric(_float64(x[[0, -1]]), _float64(y[[0, -1, 0]]))) == 2
    except Exception:  # If it fails on single rows too, that error reaches the user.
        takes_blocks = False
    return partial(_distances, metric if takes_blocks else partial(cdist, metric=metric))


def _distances(function: Callable[..., Any], u: Floats, v: Floats) -> Floats:
    matrix = _float64(as_numpy(function(_float64(u), _float64(v))))
    if matrix.shape != (len(u), len(v)):
        raise ValueError(f"metric returned shape {matrix.shape} for {len(u)} by {len(v)} rows.")
    if not (matrix.min() >= -NOISE and matrix.max() < np.inf):
        worst = matrix.min() if matrix.min() < -NOISE else matrix.max()
        raise ValueError(f"metric returned {worst}. Distances must be finite, not negative.")
    return np.maximum(matrix, 0, out=matrix)


def _float64(values: np.ndarray) -> Floats:
    return values.astype(np.float64)  # Always a copy, which the user's function may change.
