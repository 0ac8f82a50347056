"""Small problems: the network simplex on every arc, in one compiled call."""

import numpy as np

from otshift.arrays import EPSILON, Floats, Integers
from otshift.runtime.jit import kernel
from otshift.transport.cost import Cost
from otshift.transport.ground import Precision
from otshift.transport.lp.network_simplex import pivot, star
from otshift.transport.plan import UNIT, Plan, integer_masses

PRICING_BLOCK = 64
TINY = np.finfo(float).tiny  # Covers underflow.
PIVOTS_A_POINT = 200  # Far more than are needed. It only ends a cycle that rounding might cause.


def solve_dense(cost: Cost, a: Floats, b: Floats) -> tuple[Plan, Floats, Floats] | None:
    """Return an optimal plan and feasible potentials, or None if the pivots ran out."""
    tiles = cost.ground.tiles(cost.x, cost.y, Precision.DOUBLE)
    matrix = cost.tile(tiles, slice(None), slice(None))
    rows, columns, masses, f, g = solved(matrix, *integer_masses(a, b))
    return (Plan(rows, columns, masses), f, g) if len(masses) else None


@kernel
def solved(
    matrix: Floats, supply: Integers, demand: Integers
) -> tuple[Integers, Integers, Integers, Floats, Floats]:
    """Return the plan's rows, columns and masses, which are empty on failure, and `f` and `g`."""
    n, m = matrix.shape
    root, count = n + m, n * m
    f, g = np.empty(n), np.full(m, np.inf)
    for i in range(n):
        f[i] = np.inf
        for j in range(m):
            f[i] = min(f[i], matrix[i, j])
        for j in range(m):
            g[j] = min(g[j], matrix[i, j] - f[i])

    tails, heads = np.empty(count, np.uint32), np.empty(count, np.uint32)
    costs, reach, arc = np.empty(count), 0.0, 0
    for turn in range(m):  # By diagonals, so that a block of arcs meets many rows and columns.
        j = turn
        for i in range(n):
            tails[arc], heads[arc], costs[arc] = i, n + j, matrix[i, j] - f[i] - g[j]
            reach, arc, j = max(reach, costs[arc]), arc + 1, j + 1 if j + 1 < m else 0
    tree = star(supply, demand)
    for node in range(root):
        tree.cost[node] = reach or 1.0  # Any arc beats the way through the root.
    pivots, optimal = np.intp(0), False  # A plain 0 would compile `pivot` twice.
    slack, most, block = 64 * EPSILON * reach, PIVOTS_A_POINT * root, np.intp(PRICING_BLOCK)
    while not optimal and pivots < most:
        made, optimal = pivot(tree, n, tails, heads, costs, slack, most, pivots, block)
        pivots += made

    rows, columns, masses = (
        np.empty(root, np.intp),
        np.empty(root, np.intp),
        np.empty(root, np.intp),
    )
    arcs, middle = 0, 0.0
    for node in range(root):
        parent = np.intp(tree.parent[node])
        if optimal and parent != root and tree.flow[node] > 0:
            rows[arcs], columns[arcs] = min(node, parent), max(node, parent) - n
            masses[arcs], arcs = tree.flow[node], arcs + 1
    for j in range(m):
        g[j] += tree.potential[n + j]
        middle += g[j] * (demand[j] / UNIT)
    for j in range(m):
        g[j] -= middle  # Small potentials round least.
    for i in range(n):  # The c-transform, rounded down.
        least = np.inf
        for j in range(m):
            least = min(least, matrix[i, j] - (g[j] + 4 * EPSILON * abs(g[j])))
        f[i] = least - 4 * EPSILON * abs(least) - TINY
    return rows[:arcs], columns[:arcs], masses[:arcs], f, g
