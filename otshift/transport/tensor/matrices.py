"""The Gibbs matrix of one problem, in whichever form suits its size and its device."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from otshift.arrays import EPSILON, blocks
from otshift.runtime.devices import in_blocks
from otshift.runtime.progress import tick
from otshift.transport.tensor.gibbs import FLOOR, Gibbs, Heat, Marginals, Matrix, empty, exponential
from otshift.transport.tensor.passes import fused_marginals, softmin
from otshift.transport.tensor.tiles import ALL, TensorTiles, tile_height

KEPT_BYTES = 2**30  # A matrix of up to this size is kept, and a larger one is streamed.


def matrix_of(
    tiles: TensorTiles, a: Tensor, b: Tensor, *, keep: bool = True, symmetric: bool = False,
    cooling: bool = False,
) -> Matrix:  # fmt: skip
    """For `cooling`, which forms the matrix at each heat, the costs are kept too if they fit."""
    dtype = tiles.table.dtype
    copies = keep * KEPT_BYTES / (len(a) * len(b) * dtype.itemsize)
    if tiles.fused and not (copies >= 1 and dtype == torch.float64):
        return Fused(tiles, a, b, symmetric)
    if symmetric:
        return Triangle(tiles, a, keep=copies >= 0.55 and not a.is_cuda)
    if cooling and copies >= 2 and (kept := empty(tiles.shape, dtype, a.device)) is not None:
        in_blocks(lambda rows: kept[rows].copy_(tiles.block(rows)), len(a), tile_height(len(b), a))
        return Gibbs(kept.__getitem__, a, b, dtype)
    return Gibbs(tiles.block, a, b, dtype, keep=copies >= 1)


class Fused:
    """Never stored: each step is two passes of the Triton kernel, or one if it is `symmetric`."""

    def __init__(self, tiles: TensorTiles, a: Tensor, b: Tensor, symmetric: bool) -> None:
        self.tiles, self.transposed = tiles, tiles.transposed()
        self.a, self.b, self.dtype, self.symmetric = a, b, tiles.table.dtype, symmetric

    def step(self, g: Tensor, heat: Heat) -> tuple[Tensor, Tensor]:
        f = softmin(self.tiles, g, self.b, float(heat))
        if self.symmetric:
            return f, (f + g) / 2
        return f, softmin(self.transposed, f, self.a, float(heat))

    def returns(self, f: Tensor, g: Tensor, heat: Heat) -> Tensor:
        return (
            self.b * (2 * (g - softmin(self.transposed, f, self.a, float(heat) / 2)) / heat).exp()
        )

    def marginals(self, f: Tensor, g: Tensor, heat: float) -> Marginals:
        error = (len(f) + len(g) + 8) * EPSILON / 2
        return Marginals(*fused_marginals(self.tiles, f, g, self.a, self.b, heat), error)


class Triangle:
    """The upper half of the matrix between a side and itself, at one heat.

    Each point's cost to itself is taken out, half from its row and half from its column. No cost
    between two points is below what that leaves, so the diagonal is 1 and nothing overflows.
    """

    symmetric = True

    def __init__(self, tiles: TensorTiles, weights: Tensor, keep: bool) -> None:
        self.tiles, self.dtype, self.a, self.b = tiles, tiles.table.dtype, weights, weights
        self.own = tiles.table.diagonal()[tiles.left.classes] / 2
        self.keep, self.strips = keep, list[tuple[slice, Tensor]]()

    def step(self, g: Tensor, heat: Heat) -> tuple[Tensor, Tensor]:
        v = self._scaling(g, heat).to(self.dtype)
        f = self.own - heat * self._times(v, float(heat), lambda strip: strip).log()
        return f, (f + g) / 2

    def marginals(self, f: Tensor, g: Tensor, heat: float) -> Marginals:
        scalings = torch.stack([self._scaling(f, heat), self._scaling(g, heat)], dim=1)
        sums = scalings * self._times(scalings, heat, Tensor.double).flip(1)
        floored = math.exp(FLOOR[self.dtype] + 1) * float(scalings.sum(dim=0).prod())
        return Marginals(sums[:, 0], sums[:, 1], (len(f) + 8) * EPSILON + floored)

    def _scaling(self, potentials: Tensor, heat: Heat) -> Tensor:
        return self.a * ((potentials - self.own) / heat).exp()

    def _times(self, values: Tensor, heat: float, cast: Callable[[Tensor], Tensor]) -> Tensor:
        """Multiply by the whole matrix. A strip has its rows from their square on the diagonal."""
        total = torch.zeros_like(values, dtype=torch.float64)

        def add(rows: slice, strip: Tensor) -> None:
            across = torch.empty_like(total[rows])
            down, height = torch.zeros_like(total[rows.stop :]), len(strip)
            for part in blocks(height, tile_height(8 * strip.shape[1], strip)):
                entries = cast(strip[part])
                across[part] = entries @ values[rows.start :]
                down += entries[:, height:].T @ values[rows][part]
            total[rows] += across
            total[rows.stop :] += down

        def form(rows: slice) -> None:
            tick()
            costs = self.tiles.take(rows, slice(rows.start, None)).block(ALL)
            if self.own.any():
                costs.sub_(self.own[rows, None]).sub_(self.own[rows.start :])
            add(rows, strip := exponential(costs.clamp_(min=0), heat))
            self.strips += [(rows, strip)] * self.keep

        for rows, strip in self.strips:
            add(rows, strip)
        if not self.strips:
            count = len(values)
            in_blocks(form, count, min(tile_height(count, values), max(count // 4, 256)))
        return total
