"""Dense problems, many at once: geomloss anneals them, and the ascent goes on until they converge."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from otshift.transport.tensor.ascent import Iterate, ascend
from otshift.transport.tensor.gibbs import Gibbs

FIRST_HEAT = 1 / 4  # Of the spread of the costs. geomloss gets there in `FIRST_STEPS`.
FIRST_STEPS = 2
COOLING = 3
SETTLED = (
    0.02  # A stage ends when the columns miss their weights by this much, or by `STAGE_STEPS`.
)
STAGE_STEPS = 30


class Stage(NamedTuple):
    """An iterate, with what makes its plan."""

    matrix: Gibbs
    point: Iterate
    heat: Tensor

    def plan(self) -> Tensor:
        return self.matrix.plan(self.point.f, self.point.g, self.heat)


def spread(costs: Tensor) -> Tensor:
    """Return how much the costs vary, beyond what rows and columns add by themselves: (batch, 1)."""
    rows, columns = (max(length // 64, 1) for length in costs.shape[-2:])
    sample = costs[..., ::rows, ::columns].double()
    sample = sample - sample.mean(dim=-1, keepdim=True)
    sample -= sample.mean(dim=-2, keepdim=True)
    return sample.abs().mean(dim=(-2, -1))[..., None]


def first_potentials(costs: Tensor, a: Tensor, b: Tensor, heat: Tensor) -> tuple[Tensor, Tensor]:
    """Return geomloss's potentials for costs of shape (batch, n, m). It tests no convergence."""
    from geomloss.ot import solve_batch

    scaled = costs / heat.to(costs.dtype)[..., None]
    a, b = a.to(costs.dtype), b.to(costs.dtype)
    result = solve_batch(scaled, reg=1.0, a=a, b=b, max_iter=FIRST_STEPS)
    return heat * result.potential_a, heat * result.potential_b


def anneal(
    costs: Tensor, a: Tensor, b: Tensor, coldest: Tensor, symmetric: bool = False
) -> Iterator[Stage]:
    """Cool each problem to its heat in `coldest`, and then yield ever better iterates there."""
    matrix = Gibbs(lambda rows: costs[..., rows, :], a, b, costs.dtype, symmetric=symmetric)
    heat, g = coldest, torch.zeros_like(b)
    if not symmetric:
        heat = torch.maximum(FIRST_HEAT * spread(costs), coldest)
        g = first_potentials(costs, a, b, heat)[1]
    while (heat > coldest).any():
        g = settle(ascend(matrix, g, heat)).next_g
        heat = torch.maximum(heat / COOLING, coldest)
    return (Stage(matrix, point, heat) for point in ascend(matrix, g, heat))


def settle(points: Iterator[Iterate]) -> Iterate:
    """Return an iterate that is close enough to cool from."""
    for point in islice(points, STAGE_STEPS):
        if point.miss.max() < SETTLED:
            break
    return point
