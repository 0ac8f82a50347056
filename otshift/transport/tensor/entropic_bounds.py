"""The proof for an entropic problem: an interval from any pair of potentials."""

import math
from typing import NamedTuple

import numpy as np
from torch import Tensor

from otshift.arrays import EPSILON, Floats
from otshift.runtime.devices import on_host
from otshift.transport.cost import Cost
from otshift.transport.plan import UNIT, Plan, north_west
from otshift.transport.tensor.gibbs import Matrix
from otshift.transport.tensor.tiles import TensorTiles


class Bounds(NamedTuple):
    lower: float
    upper: float
    rounding: float  # The part of the width that only more precise tiles would remove.


def entropic_bounds(
    cost: Cost, tiles: TensorTiles, matrix: Matrix, potentials: tuple[Tensor, Tensor], reg: float
) -> Bounds:
    """Bound `min <plan, cost> + reg * KL(plan | a b)`.

    Let `P = a b exp((f + g - tiles) / reg)`, as computed. The dual gives the lower bound
    `<a, f> + <b, g> - reg * log(sum P)`. The upper bound is for a plan of three parts:

    1. `P`, whose cost and entropy add up to the potentials weighted by its own marginals;
    2. a sparse plan between what those marginals lack, at its true cost;
    3. whatever is still out of place or unknown, at the worst cost there is.

    By the log-sum inequality, the entropy of the whole is bounded through that of the parts.
    """
    marginals = matrix.marginals(*potentials, reg)
    missed = float(matrix.a @ tiles.left.errors + matrix.b @ tiles.right.errors)
    f, g, a, b, sent, received = map(on_host, (*potentials, matrix.a, matrix.b, *marginals[:2]))
    error = marginals.error
    mass, size = float(sent.sum()), float(np.abs(f).max() + np.abs(g).max())
    if not 0 < mass < 2:
        return Bounds(0, math.inf, 0)
    # The computed entries are the exact ones for a cost that is this close to the tiles.
    noise = (
        4
        * tiles.epsilon
        * (tiles.largest + size + reg * (16 - math.log(a.min()) - math.log(b.min())))
    )
    noise += 32 * EPSILON * size
    lower = float((a * f).sum() + (b * g).sum()) - reg * (math.log(mass) + 2 * error / mass) - noise

    repair = _between(a - sent, b - received)
    repaired = float(repair.masses.sum())
    extra = repair.marginals(a, b)
    astray = float(np.abs(sent + extra[0] - a).sum() + np.abs(received + extra[1] - b).sum())
    if astray + repaired > 0.5:
        return Bounds(lower, math.inf, 0)

    def at_worst(amount: float) -> float:
        return amount * (tiles.largest + size + reg * (2 - 2 * math.log(amount)))

    upper = float((sent * f).sum() + (received * g).sum()) - reg * mass * math.log1p(-repaired)
    shortfall = tiles.shortfall(missed, upper + tiles.largest * repaired) + noise
    upper += 1.001 * float(repair.masses @ cost.arcs(*repair[:2])) + reg * entropy(repair, a, b)
    upper += at_worst(astray + 3 * error) + shortfall
    return Bounds(lower, upper, shortfall + noise + at_worst(3 * error))


def entropy(plan: Plan, a: Floats, b: Floats) -> float:
    """Bound the total mass of a plan with distinct arcs, times its divergence from `a b`."""
    rows, columns, masses = plan
    ratios = np.log(plan.weights) - np.log(a[rows]) - np.log(b[columns])
    return float((masses * (ratios + 1e-9 * (1 + np.abs(ratios)))).sum())


def _between(supply: Floats, demand: Floats) -> Plan:
    """Match the positive parts of two vectors, as far as the smaller goes."""
    supply, demand = supply.clip(0), demand.clip(0)
    total = min(supply.sum(), demand.sum())
    units = [
        (side * (UNIT * total / (side.sum() or 1))).astype(np.int64) for side in (supply, demand)
    ]
    larger, smaller = sorted(units, key=np.sum, reverse=True)
    smaller[smaller.argmax()] += larger.sum() - smaller.sum()
    plan = north_west(*units)
    return plan._replace(masses=plan.masses / UNIT)
