"""Triton kernels. `reduce` forms each tile of the cost in registers, and reduces it on the spot."""

import triton
import triton.language as tl

LEAST, SOFTMIN, MARGINALS = (tl.constexpr(mode) for mode in range(3))


@triton.jit(do_not_specialize=["rows", "columns", "classes", "length", "stripes"])
def reduce(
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
def sparse_step(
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
def difference_sums(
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
