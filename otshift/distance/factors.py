"""Covariances as factors: `Σ = trace · FᵀF`, with no more rows in `F` than needed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpstrf

from otshift.arrays import EPSILON, Floats, Integers, alike
from otshift.data.limits import check_factors
from otshift.distance.sample import BLOCK_ROWS, Sample
from otshift.runtime.devices import Array, namespace, on_host
from otshift.runtime.threads import parallel_map

STACK_ROWS = 512  # Small classes are stacked up to this many rows, to be handled together.
NEARLY_FULL = 0.8  # From this many rows for each column, a square triangle is the quicker factor.


@dataclass(frozen=True, eq=False)
class Stack:
    """The factors of some classes, padded with zeros to one shape."""

    classes: Integers
    columns: Integers  # Those that vary in any of these classes.
    factors: Floats  # (classes, rows, columns)
    ranks: Integers  # No covariance has a higher rank than this.
    errors: Floats  # Bounds on the Frobenius norm of `FᵀF - Σ / trace`.
    triangle: Floats | None  # For a lone Cholesky factor: the same, padded to a square.

    @cached_property
    def norms(self) -> Floats:
        """The Frobenius norm of each `FᵀF`."""
        grams = self.factors @ self.factors.mT if self.triangle is None else self.covariance[None]
        return np.sqrt(np.square(grams).sum(axis=(1, 2)))

    @cached_property
    def covariance(self) -> Floats:
        """A lone class's `FᵀF`, with a last row and column of zeros for the constant columns."""
        return np.pad(self.factors[0].T @ self.factors[0], (0, 1))


def stacked_factors(sample: Sample) -> list[Stack]:
    """Factor every class that is not a single point."""
    counts = np.bincount(sample.codes)
    widths = np.count_nonzero(sample.moments.variances, axis=1)
    heights = np.minimum(counts, widths)
    check_factors(int(heights @ widths))
    work = float(counts @ heights) * sample.x.shape[1]
    groups = alike(heights, STACK_ROWS)
    return parallel_map(lambda group: _stack(sample, group), groups, work, "covariances")


def _stack(sample: Sample, classes: Integers) -> Stack:
    varying = sample.moments.variances[classes] > 0
    columns = np.flatnonzero(varying.any(axis=0))
    width = len(columns)
    counts = np.array([len(sample.members[k][0]) for k in classes])
    ranks = np.minimum(counts - 1, varying.sum(axis=1))
    tall = counts > NEARLY_FULL * width
    # Sums within and over blocks, the factorisation, and the pivots that it drops.
    errors = tall * (np.minimum(counts, BLOCK_ROWS) + counts / BLOCK_ROWS + 3 * width) * EPSILON / 2

    factors = np.zeros((len(classes), width if tall.any() else counts.max(), width))
    for k, factor, is_tall in zip(classes, factors, tall, strict=True):
        blocks = sample.deviations(k, columns, np.sqrt(sample.traces[k]))
        if not is_tall:
            np.concatenate(list(blocks), out=factor[: len(sample.members[k][0])])
            continue
        triangle, pivots, rank, _ = dpstrf(sum(block.T @ block for block in blocks), tol=EPSILON)
        if width > STACK_ROWS // 2 and len(classes) == 1:
            factor[:rank] = np.triu(triangle[:rank])
            return Stack(classes, columns[pivots - 1], factors[:, :rank], ranks, errors, factor)
        factor[:rank, pivots - 1] = np.triu(triangle[:rank])
    return Stack(classes, columns, factors, ranks, errors, None)


def accurate_factor(sample: Sample, k: int) -> Floats:
    """Return `F` with `FᵀF = Σ` by QR, which loses none of the digits that forming `Σ` does."""
    columns = np.flatnonzero(sample.moments.variances[k])
    pending: list[Array] = []
    for block in sample.deviations(k, columns, 1):
        pending.append(block)
        if sum(map(len, pending)) > max(4 * len(columns), 4096):
            pending = [_shortened(pending)]
    rows = _shortened(pending)
    factor = np.zeros((len(rows), sample.x.shape[1]))
    factor[:, columns] = on_host(rows)
    return factor


def _shortened(blocks: list[Array]) -> Array:
    """Return no more rows than columns, with the same `FᵀF` as the blocks together."""
    xp = namespace(blocks[0])
    rows = xp.concatenate(blocks)
    if len(rows) <= rows.shape[1]:
        return rows
    triangle = xp.linalg.qr(rows, mode="r")
    return triangle if xp is np else triangle.R
