"""Covariances as factors: `Σ = trace · FᵀF`, with no more rows in `F` than needed."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf

from otshift.arrays import EPSILON, Floats, Integers
from otshift.distance.sample import BLOCK_ROWS, Sample
from otshift.runtime.threads import parallel_map

STACK_ROWS = 512  # Small classes are stacked up to this many rows, to be handled together.


class Stack(NamedTuple):
    """The factors of some classes, padded with zeros to one shape."""

    classes: Integers
    columns: Integers  # Those that vary in any of these classes.
    factors: Floats  # (classes, rows, columns)
    ranks: Integers  # No covariance has a higher rank than this.
    errors: Floats  # Bounds on the spectral norm of `FᵀF - Σ / trace`.


def stacked_factors(sample: Sample) -> list[Stack]:
    """Factor every class that is not a single point."""
    width = sample.x.shape[1]
    counts = np.bincount(sample.codes)
    varying = sample.moments.variances > 0
    heights = np.minimum(counts, varying.sum(axis=1))

    def stack(group: list[int]) -> Stack:
        classes = np.array(group)
        columns = np.flatnonzero(varying[classes].any(axis=0))
        factors = [_factor(sample, k, columns) for k in group]
        padded = np.zeros((len(group), max(map(len, factors)), len(columns)))
        for slot, factor in zip(padded, factors, strict=True):
            slot[: len(factor)] = factor
        ranks = np.minimum(counts[classes] - 1, heights[classes])
        additions = np.minimum(counts[classes], BLOCK_ROWS) + counts[classes] / BLOCK_ROWS
        errors = np.where(counts[classes] > len(columns), additions + 2 * len(columns), 0) * EPSILON
        return Stack(classes, columns, padded, ranks, errors)

    groups: list[list[int]] = []
    for k in np.argsort(-heights, kind="stable")[: np.count_nonzero(heights)].tolist():
        tallest = heights[groups[-1][0]] if groups else STACK_ROWS
        if (
            len(groups[-1]) + 1 if groups else 2
        ) * tallest > STACK_ROWS or tallest > 1.25 * heights[k] + 8:
            groups.append([])
        groups[-1].append(k)
    return parallel_map(stack, groups, float(counts @ heights) * width, "covariances")


def _factor(sample: Sample, k: int, columns: Integers) -> Floats:
    """Return the centred rows or, if there are more of them than columns, a Cholesky factor."""
    unit = np.sqrt(sample.traces[k])
    blocks = (block.take(columns, axis=1) / unit for block in sample.deviations(k))
    if len(sample.members[k][0]) <= len(columns):
        return np.concatenate(list(blocks))
    covariance = sum(block.T @ block for block in blocks)
    triangle, pivots, rank, _ = dpstrf(covariance, tol=EPSILON)
    return np.triu(triangle[:rank])[:, np.argsort(pivots)]


def accurate_factor(sample: Sample, k: int) -> Floats:
    """Return `F` with `FᵀF = Σ` by QR, which loses none of the digits that forming `Σ` does."""
    width = sample.x.shape[1]
    pending: list[Floats] = []
    for block in sample.deviations(k):
        pending.append(block)
        if sum(map(len, pending)) > max(4 * width, 4096):
            pending = [np.linalg.qr(np.concatenate(pending), mode="r")]
    factor = np.concatenate(pending)
    return factor if len(factor) <= width else np.linalg.qr(factor, mode="r")
