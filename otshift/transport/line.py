"""Points on a line, where a convex cost is least for the plan that keeps them in order."""

import numpy as np

from otshift.arrays import EPSILON, Floats
from otshift.runtime.devices import on_host
from otshift.transport.cost import Cost
from otshift.transport.plan import Plan, integer_masses

OFF_LINE = 1e-4  # How far the sums of two columns may vary, as probabilities' do by rounding.


def solve_line(cost: Cost, a: Floats, b: Floats) -> tuple[Plan, Floats, Floats] | None:
    """Return a plan and feasible potentials, or None if the points are not on a line.

    The plan is a staircase through the sorted cost matrix. That matrix has Monge's property, so
    potentials that are tight on every step are feasible everywhere.
    """
    if (positions := _positions(cost)) is None:
        return None
    (x, y), power = positions, cost.ground.power
    by_x, by_y = x.argsort(), y.argsort()
    supply, demand = integer_masses(a, b)
    ends = np.concatenate([supply[by_x].cumsum()[:-1], demand[by_y].cumsum()])
    steps = ends.argsort(kind="stable")
    down = steps[:-1] < len(x) - 1  # Whether a step goes to the next row, or to the next column.
    place = np.append(0, down.cumsum())
    rows, columns = by_x[place], by_y[np.arange(len(place)) - place]
    masses = np.diff(ends[steps], prepend=0)

    costs = np.abs(x[rows] - y[columns]) ** power
    rises = np.diff(costs)
    f, g = np.empty(len(x)), np.empty(len(y))
    f[by_x] = np.append(0, rises[down]).cumsum()
    g[by_y] = np.append(costs[0], rises[~down]).cumsum()
    # Rounding in each cost, in each sum along the way, and in the positions themselves.
    error = (power + 4) * 2 * costs.sum() + np.abs(f).sum() + np.abs(g).sum()
    if cost.x.shape[1] > 1:
        error += 8 * power * (np.abs(x).max() + np.abs(y).max()) ** power
    labels = cost.table[0, 0] * (1 - 4 * EPSILON)
    f = cost.weight * (f - 2 * EPSILON * error) - len(costs) * np.finfo(float).tiny + labels
    moved = np.flatnonzero(masses)
    return Plan(rows[moved], columns[moved], masses[moved]), f, cost.weight * g


def _positions(cost: Cost) -> tuple[Floats, Floats] | None:
    """Return numbers whose differences are at most the distances between the points."""
    order, width = cost.ground.order, cost.x.shape[1]
    if order is None or cost.table.size > 1 or width not in (1, 2):
        return None
    x, y = (on_host(points).astype(np.float64, copy=False) for points in (cost.x, cost.y))
    if width == 1:
        return x[:, 0], y[:, 0]
    if any(np.abs(points[:, 0] + points[:, 1] - 1).max() > OFF_LINE for points in (x, y)):
        return None
    stretch = 2 ** (1 / order - 1)
    return (x[:, 0] - x[:, 1]) * stretch, (y[:, 0] - y[:, 1]) * stretch
