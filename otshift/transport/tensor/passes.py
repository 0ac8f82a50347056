"""Passes over every pair of a cost, fused or tile by tile. Potentials are in float64."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from otshift.runtime.devices import in_blocks
from otshift.runtime.progress import tick
from otshift.transport.tensor.tiles import ALL, TensorTiles, by_rows

KEY_BITS = 20
LOG2_E = 1 / math.log(2)


class Least(NamedTuple):
    transform: Tensor  # `min_j cost - g`, never too high.
    columns: Tensor  # (rows, about count)


def least(
    tiles: TensorTiles, g: Tensor, count: int, jitter: float, random: torch.Generator
) -> Least:
    """Return the c-transform of `g`, and each row's best column in each of `count` random stripes.

    Each value is first lowered by a random amount below `jitter`. Without that, rows that are alike
    would all name the same few of many equally good columns.
    """
    tick()
    rows, columns = tiles.shape
    length = stripe_length(columns, count)
    order = torch.randperm(columns, generator=random, device=g.device)
    order = torch.cat([order, order[: -columns % length]])
    row_keys, column_keys = (
        torch.randint(2**KEY_BITS, (size,), generator=random, dtype=torch.int32, device=g.device)
        for size in (rows, len(order))
    )
    tiles, factor = tiles.take(ALL, order), jitter / 2**KEY_BITS
    offsets = (g + 4 * tiles.epsilon * g.abs())[order].to(tiles.table.dtype)

    def of_block(part: slice) -> Tensor:
        values = tiles.block(part).sub_(offsets)
        if jitter:
            values.sub_(row_keys[part, None] ^ column_keys, alpha=factor)
        low, best = values.view(len(values), -1, length).min(dim=2)
        return torch.stack([low.double(), best.double()], dim=2)

    if tiles.fused:
        from otshift.transport.tensor import fused

        values, best = fused.reduce(
            tiles, fused.LEAST, length, offsets, factor, row_keys, column_keys
        )
    else:
        values, best = by_rows(of_block, rows, len(order), g).unbind(dim=2)
        best = best.long() + torch.arange(0, len(order), length, device=g.device)
    return Least(values.amin(dim=1), order[best])


def stripe_length(columns: int, count: int) -> int:
    """Return how long `count` stripes are, in whole tiles of the kernel if they are long."""
    length = -(-columns // count)
    return length if length < 1024 else -(-length // 128) * 128


def softmin(tiles: TensorTiles, g: Tensor, b: Tensor, heat: float) -> Tensor:
    """Return `-heat * log sum_j b[j] * exp((g[j] - cost[i, j]) / heat)` for each row."""
    tick()
    offsets = _offsets(tiles, g, b, heat)

    def of_block(rows: slice) -> Tensor:
        values = tiles.block(rows).sub_(offsets)
        low = values.amin(dim=1, keepdim=True)
        values.sub_(low).mul_(-LOG2_E / heat).clamp_(min=-100).exp2_()
        return low[:, 0] - heat * values.sum(dim=1).double().log()

    if not tiles.fused:
        return by_rows(of_block, *tiles.shape, g)

    from otshift.transport.tensor import fused

    logs, _ = fused.reduce(tiles, fused.SOFTMIN, _busy_length(tiles), offsets, -LOG2_E / heat)
    return -heat * (logs / LOG2_E).logsumexp(dim=1)


def fused_marginals(
    tiles: TensorTiles, f: Tensor, g: Tensor, a: Tensor, b: Tensor, heat: float
) -> tuple[Tensor, Tensor]:
    """Return both marginals of `a b exp((f + g - cost) / heat)`, from the very same entries."""
    from otshift.transport.tensor import fused

    row_offsets, offsets = _offsets(tiles, f, a, heat), _offsets(tiles, g, b, heat)
    sent, received = torch.empty_like(a), torch.zeros_like(b)

    def add(rows: slice) -> None:
        part = tiles.take(rows, ALL)
        by_row, by_column = fused.reduce(
            part, fused.MARGINALS, _busy_length(part), offsets, -LOG2_E / heat, row_offsets[rows]
        )
        sent[rows] = by_row.sum(dim=1)
        received.add_(by_column.sum(dim=0))

    in_blocks(add, len(a), 128 * max(2**26 // len(b), 1))
    return sent, received


def _offsets(tiles: TensorTiles, potentials: Tensor, weights: Tensor, heat: float) -> Tensor:
    return (potentials + heat * weights.log()).to(tiles.table.dtype)


def _busy_length(tiles: TensorTiles) -> int:
    """Return a stripe length that keeps every core of a GPU busy, however few the rows."""
    rows, columns = tiles.shape
    return -(-columns // (128 * max(16, 2**17 // rows))) * 128
