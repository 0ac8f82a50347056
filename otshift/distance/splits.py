"""The OTDD between many splits of one set of rows, from one matrix of all their ground costs."""

import threading
from dataclasses import replace

import numpy as np

from otshift.arrays import EPSILON, Floats, Integers, blocks
from otshift.data.dataset import Dataset
from otshift.distance.class_costs import ClassCosts
from otshift.distance.comparison import Comparison
from otshift.distance.nuclear import nuclear_norm
from otshift.distance.request import Request
from otshift.distance.sample import Sample
from otshift.errors import ConvergenceError
from otshift.runtime.devices import HOST
from otshift.runtime.jit import vector_kernel
from otshift.runtime.threads import parallel_map
from otshift.transport.distance_kernels import submatrix
from otshift.transport.ground import Euclidean, Precision
from otshift.transport.lookup import Lookup

MOST_ROWS = 6000  # The matrix then takes 288 MB.
FEWEST_COLUMNS = 32  # Below this, a cost is as quick to compute as to look up.
TALLEST = 384  # A larger class's blocks leave the cache, and its covariance is quicker.

_preparing = threading.Lock()


class Splits:
    def __init__(self, request: Request, rows: Dataset) -> None:
        self._request, self._rows = request, rows
        self._prepared: tuple[Comparison, Floats, float] | None = None

    @classmethod
    def of(cls, request: Request, rows: Dataset, first: int) -> "Splits | None":
        """Return None where the matrix would not help."""
        plain = request.reg is None and request.options.solver != "sinkhorn"
        whole = max(first, len(rows) - first) <= (request.max_samples or len(rows))
        costly = rows.stored.shape[1] >= FEWEST_COLUMNS or callable(request.metric)
        fits = len(rows) <= MOST_ROWS and request.device_for(rows) == HOST
        if not (plain and whole and costly and fits):
            return None
        return cls(replace(request, max_samples=None), rows)

    def prepare(self) -> tuple[Comparison, Floats, float]:
        """Return the pool against itself, its matrix, and how far that may be below the costs."""
        with _preparing:
            if self._prepared is None:
                with self._request.comparing(self._rows, self._rows) as whole:
                    self._prepared = whole, *_ground_matrix(whole)
            return self._prepared

    def interval(self, left: Integers, right: Integers) -> tuple[float, float] | None:
        """Return None if the matrix has too few digits for this split."""
        whole, matrix, error = self.prepare()
        left, right = (
            rows[np.argsort(whole.a.codes[rows], kind="stable")] for rows in (left, right)
        )
        a, b = (Sample.of(self._rows.take(rows), HOST) for rows in (left, right))
        block, table = submatrix(matrix, left, right), None
        tallest = max(np.bincount(side.codes).max() for side in (a, b))
        if (
            whole.method == "gaussian"
            and whole.label_weight
            and tallest <= min(TALLEST, a.x.shape[1])
        ):
            table = _gaussian_costs(block, a, b, error)
        ground = Lookup(block)
        x, y = ground.points()
        space = replace(whole.space, ground=ground, x=x, y=y)
        split = replace(whole, a=a, b=b, populations=(a, b), space=space, given=table)
        solution = split.unregularised().solution
        exact_labels = whole.label_weight * (whole.method == "exact")
        missed = (whole.feature_weight + exact_labels) * space.factor * error
        try:
            return whole.tolerance.interval(solution.lower, solution.upper + missed)
        except ConvergenceError:
            return None


def _ground_matrix(whole: Comparison) -> tuple[Floats, float]:
    ground, x = whole.space.ground, whole.space.x
    tiles = ground.tiles(x, x, Precision.DOUBLE if ground == Euclidean(2) else Precision.DIRECT)
    matrix = np.empty((len(x), len(x)))

    def fill(rows: slice) -> None:
        np.maximum(tiles.between(tiles.left[rows], tiles.right), 0, out=matrix[rows])

    parallel_map(fill, blocks(len(x), 256), matrix.size * tiles.work, "distances")
    return matrix, 8 * (x.shape[1] + 16) * EPSILON * float(matrix.max())


def _gaussian_costs(squared: Floats, a: Sample, b: Sample, error: float) -> ClassCosts:
    """Return them from the squared distances between rows that are in the order of their classes.

    A block's mean is the squared distance between the two class means, plus both traces. Centred
    on both sides, it is -2 times the `F F'ᵀ` of `bures`.
    """
    counts, other_counts = (np.bincount(side.codes) for side in (a, b))
    starts = (np.append(0, np.cumsum(side)) for side in (counts, other_counts))
    weights = (side.weights / np.bincount(side.codes, side.weights)[side.codes] for side in (a, b))
    means, cross, slack = _blocks(squared, *starts, *weights)
    rounding = 4 * EPSILON * (counts[:, None] + other_counts) * means
    slack = 2 * slack + (1 + np.sqrt(np.minimum(counts[:, None], other_counts))) * (
        error + rounding
    )
    cost = means - 2 * cross
    return ClassCosts(*np.maximum([cost - slack, cost, cost + slack], 0))


@vector_kernel
def _blocks(
    squared: Floats, starts: Integers, other_starts: Integers, a: Floats, b: Floats
) -> Floats:
    """Return each block's mean, the nuclear norm of its `F F'ᵀ`, and that norm's error."""
    table = np.zeros((3, len(starts) - 1, len(other_starts) - 1))
    for k in range(table.shape[1]):
        for m in range(table.shape[2]):
            start, stop = other_starts[m], other_starts[m + 1]
            u, v = a[starts[k] : starts[k + 1]], b[start:stop]
            block, to_columns = np.empty((len(u), len(v))), np.zeros(len(v))
            for i in range(len(u)):
                row, to_row = squared[starts[k] + i][start:stop], 0.0
                for j in range(len(v)):
                    to_row += row[j] * v[j]
                for j in range(len(v)):
                    block[i, j] = row[j] - to_row
                    to_columns[j] += u[i] * block[i, j]
                table[0, k, m] += u[i] * to_row
            roots = np.sqrt(v)
            for i in range(len(u)):
                scale = np.sqrt(u[i]) / 2
                for j in range(len(v)):
                    block[i, j] = (block[i, j] - to_columns[j]) * scale * roots[j]
            table[1, k, m], table[2, k, m] = nuclear_norm(block)
    return table
