"""From a dataset's rows to the tensors that a network takes."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from otshift.arrays import Floats, Integers, blocks
from otshift.data.dataset import Dataset
from otshift.data.limits import FEWER_ROWS, check_dense
from otshift.data.sampling import host_rows, stratified
from otshift.runtime.devices import Array, as_tensor, beside

SUMMARY_ROWS = 4096  # Of each domain, for its scales, its principal axes and its class shares.
BLOCK_ENTRIES = 2**22
COMPONENTS = 256


@dataclass(frozen=True)
class Sample:
    """Some rows that stand for a domain."""

    x: Tensor
    y: Integers | None
    weights: Floats

    @classmethod
    def of(cls, dataset: Dataset, seed: int) -> "Sample":
        room = min(SUMMARY_ROWS, 8 * BLOCK_ENTRIES // dataset.stored.shape[1])
        rows, weights = stratified(dataset, max(room, 4 * len(dataset.classes), 64), seed, "")
        x = as_tensor(host_rows(dataset)[rows], "cpu").double()
        return cls(x, None if dataset.y is None else dataset.y[rows], weights)

    @property
    def mean(self) -> Tensor:
        return self.x[0] + torch.tensor(self.weights) @ (self.x - self.x[0])  # Exact if constant.


class Projection(nn.Module):
    """Standardise the columns and, if there are many, keep the main directions among them."""

    PARTS = "centre", "scales", "axes"
    centre: Tensor
    scales: Tensor
    axes: Tensor

    def __init__(self, centre: Tensor, scales: Tensor, axes: Tensor) -> None:
        super().__init__()
        for name, values in zip(self.PARTS, (centre, scales, axes), strict=True):
            self.register_buffer(name, values)

    @classmethod
    def of(cls, source: Sample, target: Sample, components: int | None) -> "Projection":
        """Keep the principal axes of both domains, and the directions between the classes."""
        means = [side.mean for side in (source, target)]
        roots = [torch.tensor(side.weights / 2).sqrt()[:, None] for side in (source, target)]
        spread = torch.cat([(source.x - means[0]) * roots[0], (target.x - means[1]) * roots[1]])
        sizes = torch.linalg.vector_norm(spread, dim=0)
        sizes = sizes.maximum((means[0] - means[1]).abs() / 1000)  # Or the gap would swamp float32.
        scales = torch.where(sizes > 0, 1 / sizes, 0)
        spread, labels = (spread * scales).float(), torch.tensor(source.y)
        axes = spread.new_empty(0, 0)
        if components is not None and len(scales) > components + int(labels.max()):
            between = spread.new_zeros(int(labels.max()) + 1, len(scales))
            between.index_add_(0, labels, spread[: len(labels)] * roots[0].float())
            principal = torch.svd_lowrank(spread, min(components + 16, *spread.shape), niter=2)[2]
            axes = torch.linalg.qr(torch.cat([principal[:, :components], between[1:].T], dim=1)).Q
            spread = spread @ axes
        size = spread.square().sum(dim=0).mean().sqrt().clamp(min=1e-30)
        return cls((means[0] + means[1]) / 2, scales / size, axes.contiguous())

    @property
    def width(self) -> int:
        return self.axes.shape[1] or len(self.scales)

    def forward(self, x: Tensor) -> Tensor:
        x = ((x.flatten(1) - self.centre) * self.scales).float()
        return x @ self.axes if self.axes.numel() else x


class Inputs:
    """A dataset's rows, fetched a batch at a time. Projected rows are computed once and kept."""

    def __init__(self, dataset: Dataset, projection: Projection | None, device: str) -> None:
        self._rows: Array = dataset.stored
        self._shape, self._device = dataset.row_shape or (1,), device
        if projection is not None:
            check_dense(len(dataset), projection.width, np.float32, FEWER_ROWS)
            kept = torch.empty(len(dataset), projection.width, dtype=torch.float32, device=device)
            for part in self.blocks():
                kept[part] = projection(as_tensor(self._rows[part], device))
            self._rows, self._shape = kept, (projection.width,)

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        index = rows if isinstance(rows, slice) else beside(rows.numpy(), self._rows)
        block = as_tensor(self._rows[index], self._device)
        return block.float().reshape(-1, *self._shape)

    def blocks(self) -> list[slice]:
        count, width = self._rows.shape
        return blocks(count, int(np.clip(BLOCK_ENTRIES // 8 // width, 16, 1024)))
