"""Small problems: POT's network simplex on the whole matrix."""

import numpy as np

from otshift.arrays import EPSILON, Floats
from otshift.transport.cost import Cost
from otshift.transport.ground import Precision
from otshift.transport.plan import Plan


def solve_dense(cost: Cost, a: Floats, b: Floats) -> tuple[Plan, Floats, Floats]:
    """Return an optimal plan and feasible potentials."""
    import ot

    tiles = cost.ground.tiles(cost.x, cost.y, Precision.DOUBLE)
    matrix = cost.tile(tiles, slice(None), slice(None))
    largest = matrix.max()
    unit = largest if largest > 0 else 1.0  # POT's own tolerances assume costs near 1.
    flows, log = ot.emd(
        a, b, matrix / unit, numItermax=2**31, log=True, center_dual=False, check_marginals=False
    )
    rows, columns = np.nonzero(flows > 0)
    plan = Plan(rows, columns, flows[rows, columns])

    g = unit * (log["v"] - log["v"] @ b)
    matrix -= g + 4 * EPSILON * np.abs(g)  # The c-transform, rounded down.
    f = matrix.min(axis=1)
    f -= 4 * EPSILON * np.abs(f)
    return plan, f, g
