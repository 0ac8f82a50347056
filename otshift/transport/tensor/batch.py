"""Dense problems, many at once: geomloss anneals them, and the ascent goes on from there."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from otshift.transport.tensor.ascent import SETTLED, Iterate, cool, evaluate
from otshift.transport.tensor.gibbs import Gibbs

FIRST_HEAT = 1 / 4  # Of the spread of the costs. geomloss gets there in `FIRST_STEPS`.
WARM = 1 / 12  # From this share of it, there is no need to anneal.
FIRST_STEPS = 2


class Stage(NamedTuple):
    """An iterate, with what makes its plan."""

    matrix: Gibbs
    point: Iterate
    heat: Tensor

    def plan(self) -> Tensor:
        return self.matrix.plan(self.point.f, self.point.g, self.heat)


def spread(costs: Tensor) -> Tensor:
    """Return how much the costs vary, beyond what rows and columns add alone: (batch, 1)."""
    rows, columns = (max(length // 64, 1) for length in costs.shape[-2:])
    sample = costs[..., ::rows, ::columns].double()
    sample = sample - sample.mean(dim=-1, keepdim=True)
    sample -= sample.mean(dim=-2, keepdim=True)
    return sample.abs().mean(dim=(-2, -1))[..., None]


def first_heat(spread: Tensor, coldest: Tensor | float) -> Tensor:
    """Return the heat to start from, which is `coldest` unless that is cold for the spread."""
    return torch.where(coldest < spread * WARM, spread * FIRST_HEAT, coldest)


def _from_geomloss(costs: Tensor, a: Tensor, b: Tensor, heat: Tensor) -> Tensor:
    """Return geomloss's column potentials for costs of shape (batch, n, m)."""
    from geomloss.ot import solve_batch

    scaled = costs / heat.to(costs.dtype)[..., None]
    a, b = a.to(costs.dtype), b.to(costs.dtype)
    result = solve_batch(scaled, reg=1.0, a=a, b=b, max_iter=FIRST_STEPS)
    return heat * result.potential_b


def anneal(
    costs: Tensor, a: Tensor, b: Tensor, coldest: Tensor, symmetric: bool = False,
    hint: Tensor | None = None,
) -> Iterator[Stage]:  # fmt: skip
    """Cool each problem to its heat in `coldest`, and then yield ever better iterates there.

    If the potentials in `hint` are nearly right, there is no need to cool.
    """
    matrix = Gibbs(lambda rows: costs[..., rows, :], a, b, costs.dtype, symmetric=symmetric)
    if hint is not None and not evaluate(matrix, hint, coldest).miss.max() < SETTLED:
        hint = None
    if symmetric:
        g, heat = torch.zeros_like(b), coldest
    elif ((heat := first_heat(spread(costs), coldest)) > coldest).any():
        g = _from_geomloss(costs, a, b, heat)
    else:
        g = (a[:, None].to(costs.dtype) @ costs)[:, 0].double()
    return (Stage(matrix, point, coldest) for point in cool(matrix, g, heat, coldest, hint))
