"""Stochastic ascent of the semi-dual (Genevay et al., 2016), with one potential for each column."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from otshift.runtime.devices import as_tensor
from otshift.transport.tensor.passes import softmin
from otshift.transport.tensor.tiles import ALL, TensorTiles

MOST_BATCHES = 16
FEWEST_ROWS = 16


def epochs(
    tiles: TensorTiles, a: Tensor, b: Tensor, heat: float, random: np.random.Generator
) -> Iterator[Tensor]:
    """Yield `g` after each pass through the rows in random batches.

    This is the stochastic average gradient method. It remembers what each batch last sent to each
    column, and draws one batch at a time to bring that up to date. Each step is the one that would
    make the remembered totals meet the columns' weights, so there is no learning rate.
    """
    count = min(max(len(a) // FEWEST_ROWS, 1), MOST_BATCHES)
    batches = as_tensor(random.permutation(len(a)), a.device).tensor_split(count)
    log_sent, seen = b.new_full((count, len(b)), -torch.inf), a.new_zeros(count)
    g = torch.zeros_like(b)
    while True:
        for k in random.permutation(count).tolist():
            batch, weights = tiles.take(batches[k], ALL), a[batches[k]]
            f = softmin(batch, g, b, heat)
            log_sent[k] = softmin(batch.transposed(), f, weights, heat) / -heat
            seen[k] = weights.sum()
            g = -heat * (log_sent.logsumexp(dim=0) - seen.sum().log())
        yield g
