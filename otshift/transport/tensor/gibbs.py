"""The matrix `exp((f + g - cost) / heat)` that Sinkhorn's method scales, kept or streamed."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from otshift.arrays import EPSILON, blocks
from otshift.runtime.devices import in_blocks
from otshift.runtime.progress import tick
from otshift.transport.tensor.passes import LOG2_E
from otshift.transport.tensor.tiles import tile_height

# In units of the heat: how far `g` may move before the matrix is formed again, and the floor under
# its exponents, which keeps products clear of slow subnormal numbers.
REACH = {torch.float32: 12, torch.float64: 100}
FLOOR = {torch.float32: -55, torch.float64: -450}

Heat = Tensor | float  # One for all, or of shape (..., 1) for a batch.


class Marginals(NamedTuple):
    sent: Tensor
    received: Tensor
    error: float  # Bounds the summed error of each.


class Matrix(Protocol):
    """What the ascent and the proof ask of a problem. Weights and potentials are in float64."""

    a: Tensor
    b: Tensor
    dtype: torch.dtype  # Of the entries.

    def step(self, g: Tensor, heat: Heat) -> tuple[Tensor, Tensor]:
        """Return the `f` that meets the rows' weights, and the next `g`."""

    def marginals(self, f: Tensor, g: Tensor, heat: float) -> Marginals:
        """Return those of one problem's plan, from the very same entries, added up in float64."""


class Gibbs:
    """One problem, or a batch along leading axes. `costs(rows)` returns those rows, to be read.

    In a batch, a problem is padded by repeating a point with a weight of 0. If the problem is
    `symmetric`, a step averages the two potentials, which converges in a few steps at any heat.
    """

    def __init__(
        self, costs: Callable[[slice], Tensor], a: Tensor, b: Tensor, dtype: torch.dtype,
        keep: bool = True, symmetric: bool = False,
    ) -> None:  # fmt: skip
        self.costs, self.a, self.b, self.dtype, self.symmetric = costs, a, b, dtype, symmetric
        self.kept = empty((*a.shape, b.shape[-1]), dtype, a.device) if keep else None
        self.height = tile_height(b.numel(), a)
        # The matrix is that of these potentials, and its rows' largest entries are 1.
        self.f, self.g = torch.empty_like(a), b
        self.heat: Heat | None = None

    def step(self, g: Tensor, heat: Heat) -> tuple[Tensor, Tensor]:
        v = self._column_scaling(g, heat).to(self.dtype)
        sent, received = torch.empty_like(self.a), torch.zeros_like(self.b)

        def visit(rows: slice, matrix: Tensor) -> None:
            sent[..., rows] = _times(v, matrix.mT).clamp_(min=torch.finfo(self.dtype).tiny)
            if not self.symmetric:
                received.add_(_times((self.a[..., rows] / sent[..., rows]).to(self.dtype), matrix))

        self._sweep(visit, heat)
        f = self.f - heat * sent.log()
        return f, (f + g) / 2 if self.symmetric else self.g - heat * received.log()

    def marginals(self, f: Tensor, g: Tensor, heat: float) -> Marginals:
        v = self._column_scaling(g, heat)
        sent, received, u = torch.empty_like(self.a), torch.zeros_like(v), torch.empty_like(f)

        def visit(rows: slice, matrix: Tensor) -> None:
            u[rows] = self.a[rows] * ((f[rows] - self.f[rows]) / heat).exp()
            to_columns = torch.zeros_like(v)
            for part in blocks(len(matrix), self.height // 8):
                entries = matrix[part].double()
                sent[rows][part] = entries @ v
                to_columns.addmv_(entries.T, u[rows][part])
            received.add_(to_columns)

        self._sweep(visit, heat, self.height)
        floored = math.exp(FLOOR[self.dtype] + 1) * float(u.sum() * v.sum())
        return Marginals(sent * u, received * v, (len(u) + len(v) + 8) * EPSILON / 2 + floored)

    def returns(self, f: Tensor, g: Tensor, heat: Heat) -> Tensor:
        """Return how much of each column's weight a step to the rows and back brings home."""
        v, total = self._column_scaling(g, heat), torch.zeros_like(g)

        def visit(rows: slice, matrix: Tensor) -> None:
            u = ((f - self.f)[..., rows] / heat).exp()
            total.add_(_times(self.a[..., rows] * u**2, matrix.double().square()))

        self._sweep(visit, heat, self.height)
        return total * v * ((g - self.g) / heat).exp()

    def plan(self, f: Tensor, g: Tensor, heat: Heat) -> Tensor:
        """Return the whole plan of a kept matrix, for the potentials of the latest step."""
        assert self.kept is not None
        v = self.b * ((g - self.g) / heat).exp()
        u = self.a * ((f - self.f) / heat).exp()
        return (self.kept * v.to(self.dtype)[..., None, :]).mul_(u.to(self.dtype)[..., None])

    def _column_scaling(self, g: Tensor, heat: Heat) -> Tensor:
        if heat is self.heat:
            moved = (g - self.g) / heat
            if moved.abs().max() < REACH[self.dtype]:
                return self.b * moved.exp()
        self.g, self.heat = g.to(self.dtype).double(), None
        return self.b * ((g - self.g) / heat).clamp(-REACH[self.dtype], REACH[self.dtype]).exp()

    def _sweep(self, visit: Callable[[slice, Tensor], None], heat: Heat, size: int = 0) -> None:
        """Show `visit` the matrix, forming it block by block unless it is at hand."""
        count, kept = self.a.shape[-1], self.kept
        if self.heat is not None and kept is not None:
            in_blocks(lambda rows: visit(rows, kept[..., rows, :]), count, size or count)
            return
        g = self.g.to(self.dtype)[..., None, :]

        def form(rows: slice) -> None:
            tick()
            values = torch.sub(
                self.costs(rows), g, out=None if kept is None else kept[..., rows, :]
            )
            low = values.amin(dim=-1, keepdim=True)
            self.f[..., rows] = low[..., 0]
            visit(rows, exponential(values.sub_(low), heat))

        in_blocks(form, count, self.height)
        self.heat = None if kept is None else heat


def exponential(costs: Tensor, heat: Heat) -> Tensor:
    """Overwrite `costs` with `exp(-costs / heat)`, floored. Base 2 is three times as fast."""
    factor = -LOG2_E / heat
    factor = factor.to(costs.dtype)[..., None] if isinstance(factor, Tensor) else factor
    return costs.mul_(factor).clamp_(min=FLOOR[costs.dtype] * LOG2_E).exp2_()


def empty(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor | None:
    """Return a new tensor, or None if the GPU has no room for it."""
    if device.type == "cpu":  # numpy asks for huge pages, which are six times quicker to touch.
        return torch.from_numpy(np.empty(shape, f"f{dtype.itemsize}"))
    try:
        return torch.empty(shape, dtype=dtype, device=device)
    except torch.OutOfMemoryError:
        return None


def _times(vector: Tensor, matrix: Tensor) -> Tensor:
    return (vector[..., None, :] @ matrix)[..., 0, :]
