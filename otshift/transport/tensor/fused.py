"""Triton kernels. One forms each tile of the cost in registers, and reduces it on the spot."""

from contextlib import nullcontext
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from otshift.transport.tensor.tiles import Tiles

LEAST, SOFTMIN, MARGINALS = (tl.constexpr(mode) for mode in range(3))

PRODUCT_SHAPE = {"HEIGHT": 128, "WIDTH": 128, "num_warps": 4, "num_stages": 3}
DIFFERENCE_SHAPE = {"HEIGHT": 64, "WIDTH": 64, "num_warps": 4}


def block_shape(tiles: Tiles) -> dict[str, int]:
    return DIFFERENCE_SHAPE if tiles.scale is None else PRODUCT_SHAPE


def reduce(
    tiles: Tiles, mode: Any, length: int, offsets: Tensor, factor: float, *extra: Tensor
) -> tuple[Tensor, Tensor]:
    """Reduce `cost - offsets` along each row, over stripes of `length` columns.

    - `LEAST` first takes off `factor * (row key ^ column key)`, for the keys in `extra`. It returns
      the least value in each stripe, and its column.
    - `SOFTMIN` returns the base-2 log-sum-exp of `factor` times the values in each stripe.
    - `MARGINALS` also takes off the rows' offsets in `extra`. It returns the sums of
      `2 ** (factor * value)` for each row in each stripe, and for each column in each block of rows.
    """
    (rows, columns), left, right = tiles.shape, tiles.left, tiles.right
    shape = block_shape(tiles)
    blocks, stripes = triton.cdiv(rows, shape["HEIGHT"]), triton.cdiv(columns, length)
    first = second = offsets.new_empty((rows, stripes), dtype=torch.float64)
    if mode == LEAST:
        second = torch.empty_like(first, dtype=torch.int32)
    elif mode == MARGINALS:
        second = first.new_empty((blocks, columns))
    constants = offsets.new_tensor([tiles.scale or 1, tiles.weight, factor])
    row_extra, column_extra = (*extra, offsets, offsets)[:2]
    with _on(offsets):
        _reduce[(blocks * stripes,)](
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
    """Do `Arcs.rescale` in one launch."""
    with _on(own):
        _sparse_step[(triton.cdiv(len(own), 16),)](
            starts, others, gains, logs, own, other, overshoot, len(own), HEIGHT=16, WIDTH=32
        )


def difference_sums(x: Tensor, y: Tensor, rows: Tensor, columns: Tensor, order: int) -> Tensor:
    """Return `sum |x[rows[k]] - y[columns[k]]| ** order` for each `k`, in float64."""
    sums = x.new_empty(len(rows), dtype=torch.float64)
    width = min(triton.next_power_of_2(x.shape[1]), 128)
    with _on(x):
        _difference_sums[(triton.cdiv(len(rows), 1024 // width),)](
            x.contiguous(), y.contiguous(), rows, columns, sums, len(rows), x.shape[1],
            ORDER=order, HEIGHT=1024 // width, WIDTH=width,
        )  # fmt: skip
    return sums


def _on(tensor: Tensor) -> Any:
    """Triton launches on the current GPU, whichever holds the arguments."""
    return torch.cuda.device(tensor.device) if tensor.is_cuda else nullcontext()


@triton.jit(do_not_specialize=["rows", "columns", "classes", "length", "stripes"])
def _reduce(
    left, left_terms, left_classes, row_extra,
    right, right_terms, right_classes, column_extra,
    offsets, table, constants, first, second,
    rows, columns, depth, classes, length, stripes,
    MODE: tl.constexpr, ORDER: tl.constexpr, POWER: tl.constexpr, LABELLED: tl.constexpr,
    HEIGHT: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    # Neighbouring programs share their rows, which keeps both sides in the L2 cache.
    block, stripe = tl.program_id(0) // stripes, tl.program_id(0) % stripes
    scale, weight, factor = tl.load(constants), tl.load(constants + 1), tl.load(constants + 2)
    dtype = table.dtype.element_ty
    places = block * HEIGHT + tl.arange(0, HEIGHT)
    i = tl.minimum(places, rows - 1)
    row_points = left + i.to(tl.int64) * depth
    row_terms = tl.load(left_terms + i)
    row_table = (tl.load(left_classes + i) * classes).to(tl.int32)

    least = tl.full((HEIGHT,), float("inf"), dtype)
    best = tl.zeros((HEIGHT,), tl.int32)
    top = tl.full((HEIGHT,), -1e37, dtype)
    total = tl.zeros((HEIGHT,), tl.float64)
    end = tl.minimum((stripe + 1) * length, columns)
    for start in range(stripe * length, end, WIDTH):
        inside = start + tl.arange(0, WIDTH) < end
        j = tl.minimum(start + tl.arange(0, WIDTH), end - 1)
        base = _base(row_points, right + j.to(tl.int64) * depth, depth, dtype, ORDER, HEIGHT, WIDTH)
        base = scale * base + tl.load(right_terms + j)[None, :] + row_terms[:, None]
        if POWER == 0.5:
            base = tl.sqrt(tl.maximum(base, 0))
        elif POWER == 2:
            base = tl.maximum(base, 0) * base
        if LABELLED:
            column_class = tl.load(right_classes + j).to(tl.int32)
            label = tl.load(table + (row_table[:, None] + column_class[None, :]))
        else:
            label = tl.load(table)
        offset = tl.load(offsets + j, inside, other=-float("inf"))
        values = weight * base + label - offset[None, :]

        if MODE == LEAST:
            keys = tl.load(row_extra + i)[:, None] ^ tl.load(column_extra + j)[None, :]
            low, column = tl.min(values - factor * keys.to(dtype), axis=1, return_indices=True)
            best = tl.where(low < least, start + column, best)
            least = tl.minimum(low, least)
        elif MODE == SOFTMIN:
            values *= factor
            new_top = tl.maximum(top, tl.max(values, axis=1))
            added = tl.sum(tl.exp2(values - new_top[:, None]), axis=1)
            total = total * tl.exp2(top - new_top) + added
            top = new_top
        else:
            row_offset = tl.load(row_extra + i, places < rows, other=-float("inf"))
            masses = tl.exp2(factor * (values - row_offset[:, None])).to(tl.float64)
            total += tl.sum(masses, axis=1)
            tl.store(second + block.to(tl.int64) * columns + j, tl.sum(masses, axis=0), inside)

    out = places.to(tl.int64) * stripes + stripe
    if MODE == LEAST:
        tl.store(first + out, least, places < rows)
        tl.store(second + out, best, places < rows)
    elif MODE == SOFTMIN:
        tl.store(first + out, top + tl.log2(total), places < rows)
    else:
        tl.store(first + out, total, places < rows)


@triton.jit
def _base(
    u, v, depth, dtype: tl.constexpr, ORDER: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr
):
    base = tl.zeros((HEIGHT, WIDTH), dtype)
    if ORDER == 0:
        k = tl.arange(0, 64)
        for start in range(0, depth, 64):
            across = tl.load(u[:, None] + (start + k)[None, :])
            down = tl.load(v[None, :] + (start + k)[:, None])
            base = tl.dot(across, down, base)
    else:
        for column in range(depth):
            difference = tl.load(u + column)[:, None] - tl.load(v + column)[None, :]
            base += tl.abs(difference) if ORDER == 1 else difference * difference
    return base


@triton.jit(do_not_specialize=["count"])
def _sparse_step(
    starts, others, gains, logs, own, other, overshoot, count,
    HEIGHT: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    places = tl.program_id(0) * HEIGHT + tl.arange(0, HEIGHT)
    i = tl.minimum(places, count - 1)
    begin, end = tl.load(starts + i), tl.load(starts + i + 1)
    top = tl.full((HEIGHT,), -1e37, tl.float32)
    total = tl.zeros((HEIGHT,), tl.float32)
    for start in range(0, tl.max(end - begin), WIDTH):
        arcs = begin[:, None] + start + tl.arange(0, WIDTH)[None, :]
        inside = arcs < end[:, None]
        values = tl.load(gains + arcs, inside, other=-float("inf"))
        values += tl.load(other + tl.load(others + arcs, inside, other=0))
        new_top = tl.maximum(top, tl.max(values, axis=1))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(values - new_top[:, None]), axis=1)
        top = new_top
    target = tl.load(logs + i) - top - tl.log(total)
    change = tl.clamp(target - tl.load(own + i), -1.0, 1.0)
    tl.store(own + i, target + overshoot * change, places < count)


@triton.jit(do_not_specialize=["count"])
def _difference_sums(
    x, y, rows, columns, sums, count, width,
    ORDER: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    places = tl.program_id(0).to(tl.int64) * HEIGHT + tl.arange(0, HEIGHT)
    u = x + tl.load(rows + places, places < count, other=0).to(tl.int64) * width
    v = y + tl.load(columns + places, places < count, other=0).to(tl.int64) * width
    total = tl.zeros((HEIGHT, WIDTH), tl.float64)
    for start in range(0, width, WIDTH):
        k = (start + tl.arange(0, WIDTH))[None, :]
        difference = tl.load(u[:, None] + k, k < width, other=0).to(tl.float64)
        difference -= tl.load(v[:, None] + k, k < width, other=0).to(tl.float64)
        total += tl.abs(difference) if ORDER == 1 else difference * difference
    tl.store(sums + places, tl.sum(total, axis=1), places < count)
