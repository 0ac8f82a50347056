"""First potentials for a large problem, from a sample of its rows and columns."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from otshift.arrays import Floats, Integers
from otshift.runtime.devices import as_tensor
from otshift.transport.cost import Cost
from otshift.transport.tensor.batch import anneal, first_heat, spread
from otshift.transport.tensor.passes import softmin
from otshift.transport.tensor.tiles import ALL, TensorTiles

SAMPLE = {"cpu": (64, 512), "cuda": (1024, 2048)}  # A sixteenth of the points, within these limits.
MOST_STEPS = 40

Allowed = Callable[[float], float]  # From an upper bound to how far below it the lower may be.


class Start(NamedTuple):
    g: Tensor
    heat: float  # At which `g` is good.
    value: float  # Of the sample's problem. It tends to be too high.
    mean_cost: float


def coarse_start(
    cost: Cost, tiles: TensorTiles, a: Floats, b: Floats, coldest: float, allowed: Allowed,
    random: np.random.Generator, max_iter: int | None,
) -> Start:  # fmt: skip
    """Solve a sample's problem at a mild heat, and extend its potentials to every column."""
    device = tiles.table.device
    fewest, most = SAMPLE[device.type]
    size = min(max(min(len(a), len(b)) // 16, fewest), most)
    (rows, u), (columns, v) = (
        (as_tensor(part, device) for part in _sample(weights, classes, size, random))
        for weights, classes in ((a, cost.row_class), (b, cost.column_class))
    )
    costs = tiles.take(rows, columns).block(ALL)
    least_heat = max(coldest, 1e3 * tiles.epsilon * tiles.largest, 1e-280)
    heats = first_heat(spread(costs[None]), least_heat)
    heat, mean_cost = float(heats), float(costs.mean())
    steps = MOST_STEPS if max_iter is None else min(max_iter + 1, MOST_STEPS)
    for iterate in islice(anneal(costs[None], u[None], v[None], heats), steps):
        value, miss = torch.cat([iterate.point.value, iterate.point.miss]).tolist()
        if miss * (mean_cost - value) <= 2 * allowed(max(value, 0)):
            break
    g = softmin(tiles.take(rows, ALL).transposed(), iterate.point.f[0], u, heat)
    return Start(g, heat, value, mean_cost)


def _sample(
    weights: Floats, classes: Integers, size: int, random: np.random.Generator
) -> tuple[Integers, Floats]:
    """Return some points and their weights, which give each class that is drawn its exact share."""
    if len(weights) <= size:
        return np.arange(len(weights)), weights
    order = np.argsort(classes.astype(np.uint16), kind="stable")
    draws = (np.arange(size) + random.random(size)) / size
    points = order[np.searchsorted(np.cumsum(weights[order])[:-1], draws)]
    drawn = classes[points]
    shares = np.bincount(classes, weights)[drawn] / np.bincount(drawn)[drawn]
    return points, shares / shares.sum()
