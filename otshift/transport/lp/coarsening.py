"""Smaller problems that stand in for a large one: neighbouring rows merged into one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from otshift.arrays import Floats, Integers
from otshift.transport.plan import UNIT

GROUP = 4
LANDMARKS = 16


class Side(NamedTuple):
    """Some rows, or some columns, of a cost, with their masses."""

    points: Integers
    masses: Integers

    @property
    def weights(self) -> Floats:
        return self.masses / UNIT

    def coarsened(self, size: int) -> tuple["Side", Integers]:
        """Merge each run of `size` points into its middle one. Also return each point's run."""
        count = len(self.points)
        starts = np.arange(0, count, size)
        middles = self.points[np.minimum(starts + size // 2, count - 1)]
        return Side(middles, np.add.reduceat(self.masses, starts)), np.arange(count) // size


def ordered_sides(
    tile: Callable[[Integers, Integers], Floats],
    supply: Integers,
    demand: Integers,
    random: np.random.Generator,
) -> tuple[Side, Side]:
    """Return all rows and all columns, each with neighbours next to each other.

    A point's profile is its cost to a few landmarks on the other side. Points with the same
    profile, up to a constant, are alike to the transport problem, whatever the metric and labels.
    """
    n, m = len(supply), len(demand)
    row_marks, column_marks = (random.integers(count, size=LANDMARKS) for count in (n, m))
    rows = _tree_order(tile(np.arange(n), column_marks))
    columns = _tree_order(tile(row_marks, np.arange(m)).T)
    return Side(rows, supply[rows]), Side(columns, demand[columns])


def _tree_order(profiles: Floats) -> Integers:
    """Order points so that each aligned run of a power of two is a cell of a k-d tree."""
    count = len(profiles)
    profiles = profiles - profiles.mean(axis=1, keepdims=True)
    profiles /= np.abs(profiles).max() or 1
    size = 1 << (count - 1).bit_length()
    order = np.arange(size)  # Those past the count are padding, and always stay last.
    while size > GROUP:
        cells = order[: -(-count // size) * size].reshape(-1, size)
        known = np.minimum(cells, count - 1)
        sample = profiles[known[:, :: max(size // 32, 1)]]
        widest = sample.var(axis=1).argmax(axis=1)
        keys = np.where(cells < count, profiles[known, widest[:, None]], np.inf)
        cells[:] = np.take_along_axis(cells, keys.argsort(axis=1), axis=1)
        size //= 2
    return order[order < count]
