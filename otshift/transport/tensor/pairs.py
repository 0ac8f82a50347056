"""Many small unregularised problems at once: every group of rows against every group of columns."""

from contextlib import suppress
from itertools import islice, product

import numpy as np
import torch
from torch import Tensor

from otshift.arrays import EPSILON, Floats, Integers, alike
from otshift.runtime.devices import as_tensor, in_blocks, on_host
from otshift.runtime.progress import stage
from otshift.transport.certificate import Tolerance
from otshift.transport.cost import Cost, Group
from otshift.transport.ground import Precision
from otshift.transport.tensor.batch import anneal, spread
from otshift.transport.tensor.ladder import Ladder
from otshift.transport.tensor.tiles import ALL, TILE_ENTRIES, TensorTiles

LARGEST = 1500  # Larger groups are better solved one pair at a time.
MOST_STEPS = 300
CHECK_EVERY = 10


def bound_pairs(
    cost: Cost, left: list[Group], right: list[Group], tolerance: Tolerance, most_steps: int | None
) -> Floats:
    """Return lower and upper bounds, (2, left, right). Some may be wider than `tolerance`."""
    tiles = Ladder(cost.in_tensors(), Precision.DOUBLE).tiles
    bounds = np.zeros((2, len(left), len(right)))
    bounds[1] = tiles.largest
    steps = MOST_STEPS if most_steps is None else min(most_steps, MOST_STEPS)
    most_points = int((TILE_ENTRIES[tiles.table.device.type] / 2) ** 0.5)
    sizes = [np.array([len(points) for points, _ in side]) for side in (left, right)]
    stacks = list(product(*(alike(size * (size <= LARGEST), most_points) for size in sizes)))
    show = stage("class costs", len(stacks))
    for done, (i, j) in enumerate(stacks):

        def fill(part: slice, i: Integers = i, j: Integers = j) -> None:
            groups = [left[k] for k in i[part]], [right[k] for k in j]
            bounds[:, i[part, None], j] = _bound_stack(tiles, *groups, tolerance, steps)

        with suppress(torch.OutOfMemoryError):  # Those pairs stay open, and are solved alone.
            in_blocks(fill, len(i), len(i))
        show(done + 1)
    return bounds


def _bound_stack(
    tiles: TensorTiles, left: list[Group], right: list[Group], tolerance: Tolerance, steps: int
) -> Floats:
    (rows, a), (columns, b) = (_padded(groups, tiles.table.device) for groups in (left, right))
    missed = (a * tiles.left.errors[rows]).sum(1)[:, None] + (b * tiles.right.errors[columns]).sum(
        1
    )
    costs = tiles.take(rows.flatten(), columns.flatten()).block(ALL)
    costs = costs.view(*rows.shape, *columns.shape).transpose(1, 2).flatten(0, 1)
    a, b = a.repeat_interleave(len(right), dim=0), b.repeat(len(left), 1)
    noise = 4 * sum(costs.shape[1:]) * EPSILON * costs.abs().amax(dim=(1, 2))

    lower = _dual_value(costs, a, b, torch.zeros_like(b))
    upper = _rounded_cost(costs, a, b, torch.zeros_like(costs))
    coldest = as_tensor(tolerance.gap(on_host(lower.clamp(min=0))), a.device)[:, None] / 2
    coldest = torch.maximum(coldest, 1e-4 * spread(costs) + 1e3 * noise[:, None] + 1e-280)
    for iterate in islice(anneal(costs, a, b, coldest), 0, steps, CHECK_EVERY):
        lower = torch.fmax(lower, _dual_value(costs, a, b, iterate.point.g))
        upper = torch.fmin(upper, _rounded_cost(costs, a, b, iterate.plan()))
        open_ = on_host(upper - lower) > 0.9 * tolerance.gap(on_host(upper.clamp(min=0)))
        if open_.mean() < 0.02:
            break
    upper += noise + tiles.shortfall(missed.flatten(), upper)
    return on_host(torch.stack([lower - noise, upper]).clamp(min=0).view(2, len(left), len(right)))


def _padded(groups: list[Group], device: torch.device) -> tuple[Tensor, Tensor]:
    """Make the groups one length, by repeating a point with a weight of 0."""
    length = max(len(points) for points, _ in groups)
    points = [np.resize(points, length) for points, _ in groups]
    weights = [np.append(weights, np.zeros(length - len(weights))) for _, weights in groups]
    return as_tensor(np.array(points), device), as_tensor(np.array(weights), device)


def _dual_value(costs: Tensor, a: Tensor, b: Tensor, g: Tensor) -> Tensor:
    f = (costs - (g - g.amax(dim=1, keepdim=True))[:, None]).amin(dim=2)
    return torch.linalg.vecdot(a, f) + torch.linalg.vecdot(b, (costs - f[..., None]).amin(dim=1))


def _rounded_cost(costs: Tensor, a: Tensor, b: Tensor, plan: Tensor) -> Tensor:
    """Return the cost of `plan` made feasible, as Altschuler, Weed and Rigollet (2017) do it."""
    plan *= (a / plan.sum(dim=2)).nan_to_num(1).clamp(max=1)[..., None]
    plan *= (b / plan.sum(dim=1)).nan_to_num(1).clamp(max=1)[:, None]
    supply, demand = (a - plan.sum(dim=2)).clamp(min=0), (b - plan.sum(dim=1)).clamp(min=0)
    demand /= demand.sum(dim=1, keepdim=True).clamp(min=1e-300)
    return plan.baddbmm_(supply[..., None], demand[:, None]).mul_(costs).sum(dim=2).sum(dim=1)
