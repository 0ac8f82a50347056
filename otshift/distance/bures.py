"""The Bures cost between covariances, `tr Σ + tr Σ' - 2 tr (Σ^½ Σ' Σ^½)^½`, with error bounds.

With `Σ = FᵀF`, the last trace is the sum of the singular values of `F F'ᵀ`.
"""

from functools import cache, partial
from itertools import product

import numpy as np

from otshift.arrays import EPSILON, Floats
from otshift.distance.factors import Stack, accurate_factor
from otshift.distance.sample import Sample
from otshift.runtime.threads import parallel_map


def bures_table(a: Sample, b: Sample, left: list[Stack], right: list[Stack]) -> Floats:
    """Return the lower bound, the estimate and the upper bound for every pair: (3, k, k')."""
    fidelity = np.zeros((3, len(a.classes), len(b.classes)))

    def fill(pair: tuple[Stack, Stack]) -> None:
        fidelity[:, pair[0].classes[:, None], pair[1].classes] = _fidelities(*pair)

    rows, other_rows = (sum(s.factors[..., 0].size for s in side) for side in (left, right))
    work = rows * other_rows * (2 * a.x.shape[1] + 100)
    parallel_map(fill, list(product(left, right)), work, "class costs")
    traces = a.traces[:, None] + b.traces
    table = traces - 2 * np.outer(np.sqrt(a.traces), np.sqrt(b.traces)) * fidelity[::-1]
    cancellation = (a.x.shape[1] + 8) * EPSILON * traces
    table[0] -= cancellation
    table[2] += cancellation
    return np.maximum(table, 0)


def _fidelities(left: Stack, right: Stack) -> Floats:
    """Bound the sums of singular values from the eigenvalues of Gram matrices.

    That is twice as fast as an SVD, but a singular value near 0 keeps only half of its digits.
    """
    _, i, j = np.intersect1d(left.columns, right.columns, assume_unique=True, return_indices=True)
    u, v = left.factors.take(i, axis=2), right.factors.take(j, axis=2)
    (k, r, width), (other_k, other_r, _) = u.shape, v.shape
    products = u.reshape(k * r, width) @ v.reshape(other_k * other_r, width).T
    products = products.reshape(k, r, other_k, other_r).swapaxes(1, 2)
    gram = products @ products.mT if r <= other_r else products.mT @ products
    squares = np.linalg.eigvalsh(gram)[..., ::-1]

    # By Weyl's inequality, each square is within `error`. The factors have norm 1.
    norms = np.sqrt(np.maximum(squares.sum(axis=-1), 0))
    error = (
        left.errors[:, None]
        + right.errors
        + (width + 2 * (r + other_r) * norms) * EPSILON * (norms + width * EPSILON)
    )
    ranks = np.minimum(np.minimum(left.ranks[:, None], right.ranks), width)
    counted = np.arange(squares.shape[-1]) < ranks[..., None]
    shifted = squares + np.multiply.outer([-1, 0, 1], error)[..., None]
    sums = (np.sqrt(np.maximum(shifted, 0)) * counted).sum(axis=-1)
    sums[2] += (ranks - counted.sum(axis=-1)) * np.sqrt(error)  # Those that Cholesky dropped.
    return sums


def accurate_bures(a: Sample, b: Sample, pairs: list[tuple[int, int]]) -> Floats:
    """Return the same three numbers for some pairs, with all their digits: (3, pairs).

    The cost is the least `|F - R F'|²` over rotations `R`. As a sum of squares, it does not cancel
    when two classes nearly coincide.
    """
    factor_a, factor_b = (cache(partial(accurate_factor, sample)) for sample in (a, b))

    def bounds(pair: tuple[int, int]) -> tuple[float, float, float]:
        tall, short = sorted((factor_a(pair[0]), factor_b(pair[1])), key=len, reverse=True)
        u, _, vt = np.linalg.svd(tall @ short.T, full_matrices=False)
        cost = float(np.square(tall - (u @ vt) @ short).sum())
        norms = np.sqrt(a.traces[pair[0]]) * np.sqrt(b.traces[pair[1]])
        return max(cost - sum(tall.shape) * EPSILON * norms, 0), cost, cost

    work = len(pairs) * 20 * min(a.x.shape) ** 2 * a.x.shape[1]
    return np.array(parallel_map(bounds, pairs, work, "close classes")).T
