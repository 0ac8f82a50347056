"""Array types, the unit of rounding and small helpers, shared by every layer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]

# Twice the relative error of one float64 operation, so that k * EPSILON covers k of them in a row.
EPSILON = float(np.finfo(np.float64).eps)


def blocks(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into nearly equal slices of at most `size`."""
    count = -(-length // max(size, 1))
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def row_blocks(count: int, width: int) -> list[slice]:
    """Cut `count` rows of `width` columns into blocks that stay in cache."""
    return blocks(count, 2**17 // max(width, 1))


def row_hashes(points: Floats, seed: int = 0) -> Floats:
    """Return a number for each row, which is the same for equal rows."""
    direction = np.random.default_rng(seed).standard_normal(points.shape[1])
    parts = (np.asarray(points[block], float) for block in row_blocks(*points.shape))
    # Unlike BLAS, einsum adds up each row in the same order wherever it lies.
    return np.concatenate([np.einsum("ij,j->i", part, direction) for part in parts])


def alike(heights: Integers, most_rows: int) -> list[Integers]:
    """Group the items of positive height into stacks of `most_rows` in which little is padding."""
    order = np.argsort(-heights, kind="stable")[: np.count_nonzero(heights)]
    groups = []
    while len(order):
        tallest = heights[order[0]]
        group = order[: max(most_rows // tallest, 1)]
        groups.append(group[1.25 * heights[group] + 8 >= tallest])
        order = order[len(groups[-1]) :]
    return groups


def effective_rows(weights: Floats) -> float:
    """Return how many rows of equal weight give a mean as precise as weights that sum to 1."""
    return float(1 / (weights @ weights))


def variance(points: Floats, weights: Floats) -> float:
    """Return the weighted mean squared distance of points from their mean."""
    deviations = points - weights @ points
    return float(weights @ np.vecdot(deviations, deviations))
