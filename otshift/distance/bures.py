"""The Bures cost between covariances, `tr Σ + tr Σ' - 2 tr (Σ^½ Σ' Σ^½)^½`, with error bounds.

With `Σ = FᵀF`, the last trace is the sum of the singular values of `F F'ᵀ`.
"""

from functools import cache, partial
from itertools import combinations, product

import numpy as np

from otshift.arrays import EPSILON, Floats, Integers
from otshift.distance.factors import STACK_ROWS, Stack, accurate_factor
from otshift.distance.factors import stacked_factors as stacked_factors
from otshift.distance.sample import BLOCK_ROWS, Sample
from otshift.runtime.devices import is_tensor
from otshift.runtime.lapack import congruence, eigenvalues
from otshift.runtime.threads import parallel_map


def bures_table(a: Sample, b: Sample, left: list[Stack], right: list[Stack]) -> Floats:
    """Return the lower bound, the estimate and the upper bound for every pair: (3, k, k')."""
    fidelity = np.zeros((2, len(a.classes), len(b.classes)))

    def fill(pair: tuple[Stack, Stack]) -> None:
        fidelity[:, pair[0].classes[:, None], pair[1].classes] = _fidelities(*pair)

    rows, other_rows = (sum(s.factors[..., 0].size for s in side) for side in (left, right))
    work = rows * other_rows * (2 * a.x.shape[1] + 100)
    pairs = list(product(left, right))
    if a is b:  # Half of the table is enough, and a lone class is at 0 from itself.
        pairs = [*combinations(left, 2), *((s, s) for s in left if len(s.classes) > 1)]
    parallel_map(fill, pairs, work, "class costs")
    if a is b:
        fidelity = np.where(fidelity.any(axis=0), fidelity, fidelity.swapaxes(1, 2))
    traces = a.traces[:, None] + b.traces
    cross, error = 2 * np.outer(np.sqrt(a.traces), np.sqrt(b.traces)) * fidelity
    error += (a.x.shape[1] + BLOCK_ROWS) * EPSILON * traces
    cost = traces - cross
    return np.maximum([cost - error, cost, cost + error], 0)


def _fidelities(left: Stack, right: Stack) -> Floats:
    """Return the sums of singular values, and bounds on their errors: (2, k, k').

    Their squares are the eigenvalues of `F Σ' Fᵀ`. That is twice as fast as an SVD, but a singular
    value near 0 keeps only half of its digits.
    """
    if (len(right.columns), right.triangle is None) < (len(left.columns), left.triangle is None):
        return _fidelities(right, left).swapaxes(1, 2)
    _, i, j = np.intersect1d(left.columns, right.columns, assume_unique=True, return_indices=True)
    height, other_height = left.factors.shape[1], right.factors.shape[1]
    if left.triangle is not None and other_height > max(STACK_ROWS // 2, len(right.columns) / 2):
        places = np.full(len(left.columns), -1)
        places[i] = j
        sandwich = congruence(left.triangle, right.covariance[places].take(places, axis=1))
        squares = eigenvalues(sandwich, height)[None, None]
        error = other_height * left.norms[:, None] + 2 * len(left.columns) * right.norms
    else:
        squares = _gram_eigenvalues(left.factors.take(i, axis=2), right.factors.take(j, axis=2))
        total = np.maximum(squares.sum(axis=-1), 0)
        error = 2 * len(i) * (np.sqrt(total) + len(i) * EPSILON) + max(height, other_height) * total
    error = error + squares.shape[-1] * np.linalg.norm(squares, axis=-1)  # The eigensolver's.
    error = (
        error * EPSILON / 2
        + left.errors[:, None] * right.norms
        + left.norms[:, None] * right.errors
    )
    ranks = np.minimum(np.minimum(left.ranks[:, None], right.ranks), len(i))
    return _sum_of_roots(squares[..., ::-1], ranks, error)


def _gram_eigenvalues(u: Floats, v: Floats) -> Floats:
    """Return the squared singular values of `u[k] @ v[k'].T` for every pair, ascending."""
    (count, height, width), (other_count, other_height, _) = u.shape, v.shape
    products = u.reshape(count * height, width) @ v.reshape(other_count * other_height, width).T
    products = products.reshape(count, height, other_count, other_height).swapaxes(1, 2)
    grams = products @ products.mT if height <= other_height else products.mT @ products
    if count == other_count == 1 and min(height, other_height) > 64:
        return eigenvalues(grams[0, 0], grams.shape[-1])[None, None]
    return np.linalg.eigvalsh(grams)


def _sum_of_roots(squares: Floats, ranks: Integers, error: Floats) -> Floats:
    """Add up the roots of descending `squares`, of which only the first `ranks` can be positive.

    By the Hoffman-Wielandt inequality, their errors have a 2-norm of at most `error`. The first `t`
    roots are then off by at most `error · |1 / roots|` in all, and the other `s` by `s^¾ √error`.
    That holds for every `t`.
    """
    taken = np.arange(1, squares.shape[-1] + 1)
    others = ranks[..., None] - taken
    squares = np.maximum(squares, 0) * (others >= 0)
    error = error[..., None]
    first = error * np.sqrt(np.cumsum(1 / np.maximum(squares, 1e-200), axis=-1))
    bounds = first + np.maximum(others, 0) ** 0.75 * np.sqrt(error)
    bound = np.minimum(bounds.min(axis=-1), ranks**0.75 * np.sqrt(error[..., 0]))
    return np.array([np.sqrt(squares).sum(axis=-1), bound])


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

    if is_tensor(a.x):  # The threads below get only numpy's part of the work.
        for i, j in pairs:
            factor_a(i), factor_b(j)
    work = len(pairs) * 20 * min(a.x.shape) ** 2 * a.x.shape[1]
    return np.array(parallel_map(bounds, pairs, work, "close classes")).T
