"""A cost prepared for passes in torch: tiles that never exceed it, and how far below they are."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from otshift.runtime.devices import in_blocks

# How many entries a tile has. On the CPU it should stay in cache; on a GPU, fill the chip.
TILE_ENTRIES = {"cpu": 2**22, "cuda": 2**27}
ALL = slice(None)


def by_rows(work: Callable[[slice], Tensor], count: int, width: int, like: Tensor) -> Tensor:
    """Join what `work` returns for each block of `count` rows that are `width` entries long."""
    parts = in_blocks(work, count, tile_height(width, like))
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def tile_height(width: int, like: Tensor) -> int:
    entries = TILE_ENTRIES[like.device.type]
    return max(entries // max(width, 1), min(256, 8 * entries // max(width, 1)), 1)


class Points(NamedTuple):
    """One side of a cost."""

    coordinates: Tensor
    terms: Tensor  # What each point adds to the base by itself.
    classes: Tensor
    errors: Tensor  # How far its term was lowered to cover rounding, in float64.

    def take(self, index: Tensor | slice) -> "Points":
        return Points(*(part[index] for part in self))


@dataclass(frozen=True, eq=False)
class TensorTiles:
    """`weight * (terms + terms + base) ** power + table[classes]`, where the base is one of:

    - `scale * left @ right.T`, if there is a `scale`;
    - `sum |left - right| ** order`, if there is an `order`;
    - `function(left, right)`.
    """

    left: Points
    right: Points
    table: Tensor
    weight: float
    power: float
    largest: float  # No cost exceeds this.
    shrink: float  # The share of each cost that was taken off to cover rounding.
    fused: bool = False  # Whether passes go through the Triton kernel.
    scale: float | None = None
    order: float | None = None
    function: Callable[[Tensor, Tensor], Tensor] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.left.terms), len(self.right.terms)

    @property
    def epsilon(self) -> float:
        return torch.finfo(self.table.dtype).eps

    def take(self, rows: Tensor | slice, columns: Tensor | slice) -> "TensorTiles":
        return replace(self, left=self.left.take(rows), right=self.right.take(columns))

    def transposed(self) -> "TensorTiles":
        function = self.function
        swapped = None if function is None else partial(_swapped, function)
        table = self.table.T.contiguous()
        return replace(self, left=self.right, right=self.left, table=table, function=swapped)

    def block(self, rows: slice) -> Tensor:
        """Return some whole rows of the matrix."""
        left, right = self.left.take(rows), self.right
        base = self._base(left.coordinates, right.coordinates)
        torch.add(right.terms, base, alpha=self.scale or 1, out=base).add_(left.terms[:, None])
        if self.power != 1:
            base.clamp_(min=0).pow_(self.power)
        table = self.table
        if table.numel() > 1 and len(table) < len(base):  # Gather the short side first.
            table = table.index_select(1, right.classes).index_select(0, left.classes)
        elif table.numel() > 1:
            table = table.index_select(0, left.classes).index_select(1, right.classes)
        return torch.add(table, base, alpha=self.weight, out=base)

    def shortfall(self, missed: Any, value: Any) -> Any:
        """Bound what these tiles leave out of the cost of a plan that they price at `value`.

        `missed` is the sum of both sides' weighted mean `errors`.
        """
        error = 2 * missed
        if self.power <= 1:
            ground = self.weight * error**self.power  # By Jensen's inequality.
        else:
            steepest = self.power * (self.largest / self.weight) ** (1 - 1 / self.power)
            ground = self.weight * steepest * error
        return ground + 2.5 * self.shrink * abs(value)

    def _base(self, u: Tensor, v: Tensor) -> Tensor:
        if self.function is not None:
            return self.function(u, v)
        if self.order is not None:
            return torch.cdist(u, v, self.order, "donot_use_mm_for_euclid_dist").pow_(self.order)
        if u.dtype == torch.float16:  # Only small blocks come here. Passes use the fused kernel.
            return (u.double() @ v.double().T).float()
        return product(u, v)


def product(u: Tensor, v: Tensor) -> Tensor:
    """Return `u @ v.T`. As a convolution it goes to oneDNN, twice as fast as MKL on AMD cores."""
    if u.device.type != "cpu" or u.dtype != torch.float32 or min(*u.shape, len(v)) < 64:
        return u @ v.T
    image = u.contiguous()[None, None].permute(0, 3, 1, 2)
    return torch.conv2d(image, v.contiguous()[:, :, None, None])[0, :, 0].T.contiguous()


def _swapped(function: Callable[[Tensor, Tensor], Tensor], u: Tensor, v: Tensor) -> Tensor:
    return function(v, u).T.contiguous()
