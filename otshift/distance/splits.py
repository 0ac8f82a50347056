"""The OTDD between many splits of one set of rows, from one matrix of all their ground costs."""

import threading
from dataclasses import replace
from itertools import pairwise

import numpy as np

from otshift.arrays import EPSILON, Floats, Integers, blocks
from otshift.data.dataset import Dataset
from otshift.distance.bures import sum_of_roots
from otshift.distance.class_costs import ClassCosts
from otshift.distance.comparison import Comparison
from otshift.distance.request import Request
from otshift.distance.sample import Sample
from otshift.errors import ConvergenceError
from otshift.runtime.devices import HOST
from otshift.runtime.lapack import eigenvalues
from otshift.runtime.threads import parallel_map
from otshift.transport.ground import Euclidean, Precision
from otshift.transport.lookup import Lookup

MOST_ROWS = 6000  # The matrix then takes 288 MB.
FEWEST_COLUMNS = 32  # Below this, a cost is as quick to compute as to look up.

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
        block = matrix[left].take(right, axis=1)
        table = None
        if whole.method == "gaussian" and whole.label_weight:
            sides = _Classes(a), _Classes(b)
            if max(side.tallest for side in sides) <= a.x.shape[1]:
                table = _gaussian_costs(block, *sides, error)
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


class _Classes:
    """One side's classes, whose rows are next to each other."""

    def __init__(self, sample: Sample) -> None:
        self.counts = np.bincount(sample.codes)
        self.tallest = int(self.counts.max())
        self.parts = [slice(*ends) for ends in pairwise([0, *np.cumsum(self.counts).tolist()])]
        self.weights = sample.weights / np.bincount(sample.codes, sample.weights)[sample.codes]


def _gaussian_costs(squared: Floats, a: _Classes, b: _Classes, error: float) -> ClassCosts:
    """A block of squared distances, centred on both sides, is -2 times `F F'ᵀ` of `bures`.

    Its mean is the rest of the cost: the distance between the means, and both traces.
    """
    shape = len(a.parts), len(b.parts)
    means, squares = np.empty(shape), np.zeros((*shape, min(a.tallest, b.tallest)))
    starts, roots = [part.start for part in b.parts], np.sqrt(b.weights)
    for k, rows in enumerate(a.parts):
        to_columns = a.weights[rows] @ squared[rows]
        means[k] = np.add.reduceat(to_columns * b.weights, starts)
        strip = squared[rows] - to_columns
        strip *= np.sqrt(a.weights[rows] / 4)[:, None]
        strip *= roots
        for j, columns in enumerate(b.parts):
            product, root = strip[:, columns], roots[columns]
            product = product - (product @ root)[:, None] * root
            gram = product @ product.T if len(product) <= len(root) else product.T @ product
            squares[k, j, : len(gram)] = eigenvalues(gram, len(gram))[::-1]
    sizes = a.counts[:, None] + b.counts
    ranks = np.minimum(a.counts[:, None], b.counts) - 1
    cross, slack = sum_of_roots(squares, ranks, 4 * sizes * EPSILON * np.abs(squares).sum(axis=-1))
    slack = 2 * slack + (1 + np.sqrt(ranks)) * (error + 4 * sizes * EPSILON * means)
    cost = means - 2 * cross
    return ClassCosts(*np.maximum([cost - slack, cost, cost + slack], 0))
