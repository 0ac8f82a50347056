"""A lower bound in little more time than the matrix takes."""

import numpy as np

from otshift.arrays import EPSILON, Floats, Integers
from otshift.runtime.jit import vector_kernel
from otshift.transport.cost import Cost
from otshift.transport.ground import Precision
from otshift.transport.lp.annealing import annealed
from otshift.transport.lp.tiling import fits_single_precision

SAMPLE = 200


def quick_bound(cost: Cost, a: Floats, b: Floats, enough: float) -> float:
    """Try potentials of 0 and then, unless that reaches `enough`, those of a sample of the rows."""
    precision = Precision.SINGLE if fits_single_precision(cost) else Precision.DOUBLE
    tiles = cost.ground.tiles(cost.x, cost.y, precision)
    ground = tiles.between(tiles.left, tiles.right)

    def value(g: Floats) -> float:
        f, g = _transforms(ground, cost.weight, cost.table, cost.row_class, cost.column_class, g)
        rounding = (len(a) + len(b)) * EPSILON * (np.abs(f).max() + np.abs(g).max())
        return max(float(f @ a + g @ b - rounding), 0)

    if (first := value(np.zeros(len(b)))) > enough:
        return first
    random = np.random.default_rng(0)
    rows, columns = (random.permutation(len(side))[:SAMPLE] for side in (a, b))
    some = cost.weight * ground[rows] + cost.table[cost.row_class[rows]][:, cost.column_class]
    u, v = (side / side.sum() for side in (a[rows], b[columns]))
    f, _, _ = annealed(some[:, columns], u, v, first / 100 + 1e-300)
    return max(first, value((some - f[:, None]).min(axis=0)))


@vector_kernel
def _transforms(
    ground: Floats,
    weight: float,
    table: Floats,
    row_class: Integers,
    column_class: Integers,
    g: Floats,
) -> tuple[Floats, Floats]:
    """Return the c-transform of `g`, and the c-transform of that."""
    f, least = np.empty(len(ground)), np.full(len(g), 1e300)
    costs = np.empty(len(g))
    for i in range(len(f)):
        row, labels, best = ground[i], table[row_class[i]], 1e300
        for j in range(len(g)):
            costs[j] = weight * row[j] + labels[np.uint32(column_class[j])]
        for j in range(len(g)):
            best = min(best, costs[j] - g[j])
        f[i] = best
        for j in range(len(g)):
            least[j] = min(least[j], costs[j] - best)
    return f, least
