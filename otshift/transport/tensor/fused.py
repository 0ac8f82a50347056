"""Launching the Triton kernels, which do on a GPU what torch does tile by tile elsewhere."""

from contextlib import nullcontext
from typing import Any

import torch
import triton
from torch import Tensor

from otshift.transport.tensor import kernels
from otshift.transport.tensor.tiles import TensorTiles

LEAST, SOFTMIN, MARGINALS = kernels.LEAST, kernels.SOFTMIN, kernels.MARGINALS

PRODUCT_SHAPE = {"HEIGHT": 128, "WIDTH": 128, "num_warps": 4, "num_stages": 3}
DIFFERENCE_SHAPE = {"HEIGHT": 64, "WIDTH": 64, "num_warps": 4}


def reduce(
    tiles: TensorTiles, mode: Any, length: int, offsets: Tensor, factor: float, *extra: Tensor
) -> tuple[Tensor, Tensor]:
    """Reduce `cost - offsets` along each row, over stripes of `length` columns.

    - `LEAST` first takes off `factor * (row key ^ column key)`, for the keys in `extra`. It returns
      the least value in each stripe, and its column.
    - `SOFTMIN` returns the base-2 log-sum-exp of `factor` times the values in each stripe.
    - `MARGINALS` also takes off the rows' offsets in `extra`. It returns the sums of
      `2 ** (factor * value)` for each row in each stripe, and each column in each block of rows.
    """
    (rows, columns), left, right = tiles.shape, tiles.left, tiles.right
    shape = DIFFERENCE_SHAPE if tiles.scale is None else PRODUCT_SHAPE
    blocks, stripes = triton.cdiv(rows, shape["HEIGHT"]), triton.cdiv(columns, length)
    first = second = offsets.new_empty((rows, stripes), dtype=torch.float64)
    if mode == LEAST:
        second = torch.empty_like(first, dtype=torch.int32)
    elif mode == MARGINALS:
        second = first.new_empty((blocks, columns))
    constants = offsets.new_tensor([tiles.scale or 1, tiles.weight, factor])
    row_extra, column_extra = (*extra, offsets, offsets)[:2]
    with _on(offsets):
        kernels.reduce[(blocks * stripes,)](
            left.coordinates, left.terms, left.classes, row_extra,
            right.coordinates, right.terms, right.classes, column_extra,
            offsets, tiles.table, constants, first, second,
            rows, columns, left.coordinates.shape[1], tiles.table.shape[1], length, stripes,
            MODE=mode, ORDER=int(tiles.order or 0), POWER=tiles.power,
            LABELLED=tiles.table.numel() > 1, **shape,
        )  # fmt: skip
    return first, second


def sparse_step(
    starts: Tensor, others: Tensor, gains: Tensor, logs: Tensor, own: Tensor, other: Tensor,
    overshoot: float,
) -> None:  # fmt: skip
    """Do `_Side.rescale` in one launch."""
    with _on(own):
        kernels.sparse_step[(triton.cdiv(len(own), 16),)](
            starts, others, gains, logs, own, other, overshoot, len(own), HEIGHT=16, WIDTH=32
        )


def difference_sums(x: Tensor, y: Tensor, rows: Tensor, columns: Tensor, order: int) -> Tensor:
    """Return `sum |x[rows[k]] - y[columns[k]]| ** order` for each `k`, in float64."""
    sums = x.new_empty(len(rows), dtype=torch.float64)
    width = min(triton.next_power_of_2(x.shape[1]), 128)
    with _on(x):
        kernels.difference_sums[(triton.cdiv(len(rows), 1024 // width),)](
            x.contiguous(), y.contiguous(), rows, columns, sums, len(rows), x.shape[1],
            ORDER=order, HEIGHT=1024 // width, WIDTH=width,
        )  # fmt: skip
    return sums


def _on(tensor: Tensor) -> Any:
    """Triton launches on the current GPU, whichever holds the arguments."""
    return torch.cuda.device(tensor.device) if tensor.is_cuda else nullcontext()
