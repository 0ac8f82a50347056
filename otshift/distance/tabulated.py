"""The value alone of a mid-sized OTDD, with rows and class costs both read from one matrix.

This saves a matrix product, but needs more kernels and gives class costs with fewer digits. So it
serves calls that solve many problems and report no class costs.
"""

from dataclasses import replace

import numpy as np

from otshift.arrays import EPSILON, Floats, Integers
from otshift.distance.class_costs import ClassCosts
from otshift.distance.comparison import TABULATED_PAIRS, Comparison
from otshift.distance.nuclear import nuclear_norm
from otshift.distance.sample import Sample
from otshift.errors import ConvergenceError
from otshift.runtime.devices import Array, is_tensor
from otshift.runtime.jit import vector_kernel
from otshift.transport.ground import Euclidean, Ground, Precision
from otshift.transport.lookup import Lookup

TALLEST = 384  # A larger class's blocks leave the cache, and its covariance is quicker.


def quick_interval(comparison: Comparison) -> tuple[float, float] | None:
    """Return None where the matrix would not help, or has too few digits."""
    a, b = comparison.a, comparison.b
    simplex = comparison.options.solver in ("auto", "lp") and not is_tensor(a.x)
    if not (simplex and len(a.x) * len(b.x) in TABULATED_PAIRS and _has_small_classes(comparison)):
        return None
    a, b = a.by_class(), b.by_class()
    matrix, error = ground_matrix(comparison.space.ground, a.x, b.x)
    return interval_from(replace(comparison, a=a, b=b, populations=(a, b)), matrix, error)


def ground_matrix(ground: Ground, x: Array, y: Array) -> tuple[Floats, float]:
    """Return all the costs, and how far below the truth they may be."""
    tiles = ground.tiles(x, y, Precision.DOUBLE if ground == Euclidean(2) else Precision.DIRECT)
    matrix = tiles.whole()
    np.maximum(matrix, 0, out=matrix)
    # The product is about a mean of `y`, and no row is further from it than twice the widest pair.
    return matrix, 32 * (x.shape[1] + 16) * EPSILON * float(matrix.max())


def interval_from(
    comparison: Comparison, matrix: Floats, error: float
) -> tuple[float, float] | None:
    """The rows of each side must be in the order of their classes."""
    ground, space = Lookup(matrix), comparison.space
    x, y = ground.points()
    if _has_small_classes(comparison):
        table = _gaussian_costs(matrix, comparison.a, comparison.b, error)
        comparison = replace(comparison, given=table)
    looked_up = replace(comparison, space=replace(space, ground=ground, x=x, y=y))
    solution = looked_up.unregularised().solution
    exact_labels = comparison.label_weight * (comparison.method == "exact")
    missed = (comparison.feature_weight + exact_labels) * space.factor * error
    try:
        return comparison.tolerance.interval(solution.lower, solution.upper + missed)
    except ConvergenceError:
        return None


def _has_small_classes(comparison: Comparison) -> bool:
    """Tell whether Gaussian class costs are wanted, and are quickest from the matrix."""
    sides = comparison.a, comparison.b
    wanted = comparison.method == "gaussian" and comparison.given is None
    if not (wanted and comparison.label_weight and comparison.populations == sides):
        return False
    tallest = max(np.bincount(side.codes).max() for side in sides)
    return bool(tallest <= min(TALLEST, sides[0].x.shape[1] / 2))


def _gaussian_costs(squared: Floats, a: Sample, b: Sample, error: float) -> ClassCosts:
    """Return them from the squared distances between rows that are in the order of their classes.

    A block's mean is the squared distance between the two class means, plus both traces. Centred
    on both sides, it is -2 times the `F F'ᵀ` of `bures`.
    """
    counts, other_counts = (np.bincount(side.codes) for side in (a, b))
    starts = (np.append(0, np.cumsum(side)) for side in (counts, other_counts))
    weights = (np.concatenate([within for _, within in side.members]) for side in (a, b))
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
