"""Many small problems, one for each pair of groups, with no return to Python between them."""

from itertools import product

import numpy as np

from otshift.arrays import EPSILON, Floats, Integers, blocks
from otshift.runtime.jit import kernel
from otshift.runtime.threads import parallel_map
from otshift.transport.cost import Cost, Group
from otshift.transport.ground import Precision, rounding
from otshift.transport.lp.dense import solved
from otshift.transport.plan import UNIT

LEAST_WEIGHT = 1e-5  # No weight above this is moved by over `MISFIT` of itself in rounding.
MISFIT = 1e-11
TASK_COLUMNS = 4096


def bound_small_pairs(
    cost: Cost, left: list[Group], right: list[Group], wanted: np.ndarray, most_points: int
) -> Floats:
    """Bound the `wanted` pairs: (2, left, right). A larger group's upper bounds are infinite."""
    bounds = np.array([np.zeros(wanted.shape), np.where(wanted, np.inf, 0)])
    these, those = (_Groups(side, most_points) for side in (left, right))
    if not (len(these.chosen) and len(those.chosen)):
        return bounds
    cost = cost.take(these.points, those.points)
    tiles = cost.ground.tiles(cost.x, cost.y, Precision.DOUBLE)

    def fill(task: tuple[int, slice]) -> None:
        k, part = task
        row, columns = these.chosen[k], those.chosen[part]
        starts = those.starts[part.start : part.stop + 1]
        own, others = slice(*these.starts[k : k + 2]), slice(starts[0], starts[-1])
        lower, pairs, i, j, masses = _solved_each(
            cost.tile(tiles, own, others), starts - starts[0], wanted[row, columns],
            these.masses[own], those.masses[others],
        )  # fmt: skip
        costs = masses / UNIT * cost.arcs(i + own.start, j + others.start)
        upper = np.bincount(pairs, costs, len(columns)) * (1 + rounding(cost.x) + 3 * MISFIT)
        done = np.unique(pairs)
        bounds[:, row, columns[done]] = lower[done], upper[done]

    parts = blocks(len(those.chosen), TASK_COLUMNS // np.diff(those.starts).max())
    work = len(cost.x) * len(cost.y) * (2 * cost.x.shape[1] + 1000)
    parallel_map(fill, list(product(range(len(these.chosen)), parts)), work, "class costs")
    return bounds


class _Groups:
    """The small groups of one side, end to end, each with integer masses that sum to `UNIT`."""

    def __init__(self, groups: list[Group], most_points: int) -> None:
        small = [len(a) <= most_points and a.min() >= LEAST_WEIGHT for _, a in groups]
        self.chosen = np.flatnonzero(small)
        if any(small):
            points, weights = zip(*(groups[k] for k in self.chosen), strict=True)
            self.points, self.starts = np.concatenate(points), np.cumsum([0, *map(len, points)])
            self.masses = np.concatenate([_whole(a) for a in weights])


def _whole(weights: Floats) -> Integers:
    masses = (weights * UNIT).astype(np.int64)
    masses[masses.argmax()] += UNIT - masses.sum()
    return masses


@kernel
def _solved_each(
    matrix: Floats, starts: Integers, wanted: np.ndarray, supply: Integers, demand: Integers
) -> tuple[Floats, Integers, Integers, Integers, Integers]:
    """Return each block's lower bound, and the blocks, rows, columns and masses of all arcs."""
    lower = np.empty(len(wanted))
    arcs, count = np.empty((4, len(wanted) * len(supply) + len(demand)), np.intp), 0
    for k in range(len(wanted)):
        if not wanted[k]:
            continue
        start, stop = starts[k], starts[k + 1]
        rows, columns, masses, f, g = solved(
            matrix[:, start:stop].copy(), supply, demand[start:stop]
        )
        total = size = 0.0
        for node in range(len(f) + len(g)):
            j = node - len(f)
            term = f[node] * (supply[node] / UNIT) if j < 0 else g[j] * (demand[start + j] / UNIT)
            total, size = total + term, size + abs(term)
        lower[k] = max(total - ((len(f) + len(g) + 4) * EPSILON + MISFIT) * size, 0)
        for arc in range(len(masses)):
            arcs[0, count], arcs[1, count] = k, rows[arc]
            arcs[2, count], arcs[3, count] = start + columns[arc], masses[arc]
            count += 1
    return lower, arcs[0, :count], arcs[1, :count], arcs[2, :count], arcs[3, :count]
