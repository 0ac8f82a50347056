"""Identical points, which a transport problem can treat as one."""

from typing import NamedTuple

import numpy as np

from otshift.arrays import EPSILON, Floats, Integers, row_hashes
from otshift.runtime.devices import Array, beside, namespace, on_host, point_blocks
from otshift.transport.cost import Cost


class Merged(NamedTuple):
    """A cost between groups of identical points, and each point's group."""

    cost: Cost
    row_groups: Integers
    column_groups: Integers

    @classmethod
    def of(cls, cost: Cost) -> "Merged":
        rows, row_groups = columns, column_groups = distinct(cost.x, cost.row_class)
        if cost.y is not cost.x or not np.array_equal(cost.row_class, cost.column_class):
            columns, column_groups = distinct(cost.y, cost.column_class)
        if len(rows) + len(columns) > 0.95 * sum(cost.shape):  # Too few repeats to pay for a copy.
            return cls(cost, *map(np.arange, cost.shape))
        return cls(cost.take(rows, columns), row_groups, column_groups)

    def totals(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Add up each side's weights or masses by group."""
        supply, demand = (np.zeros(count, a.dtype) for count in self.cost.shape)
        np.add.at(supply, self.row_groups, a)
        np.add.at(demand, self.column_groups, b)
        return supply, demand


def distinct(
    points: Array, classes: Integers, hashes: Floats | None = None
) -> tuple[Integers, Integers]:
    """Return one row for each group of identical points, and each row's group."""
    hashes = _hashes(points) if hashes is None else hashes
    order = np.argsort(hashes)
    if (np.diff(hashes[order]) == 0).any():
        order = np.lexsort((hashes, classes))
    hashes, classes = hashes[order], classes[order]

    repeats = np.zeros(len(points), bool)
    suspects = 1 + np.flatnonzero((hashes[1:] == hashes[:-1]) & (classes[1:] == classes[:-1]))
    for block in point_blocks(len(suspects), points):
        part = suspects[block]
        these, previous = (points[beside(order[k], points)] for k in (part, part - 1))
        repeats[part] = on_host((these == previous).all(1))
    groups = np.empty(len(points), np.intp)
    groups[order] = np.cumsum(~repeats) - 1
    return order[~repeats], groups


def same_cloud(
    x: Array, y: Array, classes: tuple[Integers, Integers], weights: tuple[Floats, Floats]
) -> bool:
    """Tell whether two sides differ only in the order of rows and of classes, and in repeats."""
    (rows, kinds, masses), (others, other_kinds, other_masses) = (
        _in_order(*side) for side in zip((x, y), classes, weights, strict=True)
    )
    if len(rows) != len(others) or not np.allclose(masses, other_masses, 8 * EPSILON, 0):
        return False
    matches = np.unique(kinds * (other_kinds.max() + 1) + other_kinds)
    return len(matches) == len(np.unique(kinds)) == len(np.unique(other_kinds)) and all(
        bool((x[beside(rows[block], x)] == y[beside(others[block], y)]).all())
        for block in point_blocks(len(rows), x)
    )


def _in_order(
    points: Array, classes: Integers, weights: Floats
) -> tuple[Integers, Integers, Floats]:
    """Return the distinct rows in an order of their own, with their classes and total weights."""
    hashes = _hashes(points)
    rows, groups = distinct(points, classes, hashes)
    hashes, classes, weights = (
        hashes[rows],
        classes[rows],
        np.bincount(groups, weights).astype(float),
    )
    bits, names = hashes.view(np.uint64), np.zeros(classes.max() + 1, np.uint64)
    np.add.at(names, classes, bits * (bits >> 31))
    order = np.lexsort((weights, hashes, names[classes]))
    return rows[order], classes[order], weights[order]


def _hashes(points: Array) -> Floats:
    """Return a number for each row, which is the same for equal rows."""
    xp, random = namespace(points), np.random.default_rng(0)
    if xp is np:
        return row_hashes(points)
    direction = beside(random.standard_normal(points.shape[1]), points)
    blocks = (points[block] for block in point_blocks(len(points), points))
    # A GPU adds up a row in an order that depends on its address, so add scrambled integers.
    bits = (xp.mul(block, direction).add_(0.0).view(xp.int64) for block in blocks)
    sums = xp.cat([block.mul_(block >> 31).sum(dim=1) for block in bits])
    return on_host(sums >> 11).astype(np.float64)
