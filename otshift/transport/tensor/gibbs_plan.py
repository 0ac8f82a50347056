"""The plan that a column potential stands for. Every pair has mass, so it is formed when used."""

from functools import cached_property

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator
from torch import Tensor

from otshift.arrays import Floats, Integers
from otshift.runtime.devices import as_tensor, in_blocks, on_host, plain_precision
from otshift.transport.tensor.tiles import ALL, TensorTiles, by_rows, tile_height


class GibbsPlan(LinearOperator):  # type: ignore[misc]
    """`a b exp((f + g - cost) / reg)`, rounded so that its marginals are `a` and `b`."""

    def __init__(self, tiles: TensorTiles, g: Floats, a: Floats, b: Floats, reg: float) -> None:
        super().__init__(np.float64, tiles.shape)
        self.tiles, self.reg = tiles, reg
        self.a, self.b, self.logs = map(self._tensor, (a, b, g / reg + np.log(b)))

    def __getitem__(self, rows: Integers) -> Floats:
        return on_host(self._rows(as_tensor(rows, self.a.device)))

    def _matmat(self, values: Floats) -> Floats:
        right, (n, m) = self._tensor(values), self.shape
        return on_host(by_rows(lambda rows: self._rows(rows) @ right, n, 4 * m, right))

    def _rmatmat(self, values: Floats) -> Floats:
        left, (n, m) = self._tensor(values), self.shape
        total = left.new_zeros((m, left.shape[1]))
        in_blocks(lambda rows: total.addmm_(self._rows(rows).T, left[rows]), n, self._height)
        return on_host(total)

    @property
    def _height(self) -> int:
        return tile_height(4 * self.shape[1], self.a)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return as_tensor(np.array(values, np.float64), self.tiles.table.device)

    def _rows(self, rows: Tensor | slice) -> Tensor:
        kept, supply, demand = self._repair
        return self._unrounded(rows).mul_(kept).addr_(supply[rows], demand)

    def _unrounded(self, rows: Tensor | slice) -> Tensor:
        with plain_precision():
            costs = self.tiles.take(rows, ALL).block(ALL).double()
        return costs.div_(-self.reg).add_(self.logs).softmax(dim=1).mul_(self.a[rows, None])

    @cached_property
    def _repair(self) -> tuple[Tensor, Tensor, Tensor]:
        """Scale down the columns that get too much, and share out what that frees."""
        (n, m), received = self.shape, torch.zeros_like(self.b)
        in_blocks(lambda rows: received.add_(self._unrounded(rows).sum(dim=0)), n, self._height)
        kept = (self.b / received).clamp_(max=1)
        supply = by_rows(lambda rows: self._unrounded(rows) @ (1 - kept), n, 4 * m, kept)
        demand = (self.b - received).clamp_(min=0)
        return kept, supply, demand / demand.sum().clamp(min=1e-300)
