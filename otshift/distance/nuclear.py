"""The sum of a small matrix's singular values, without finding them.

LAPACK spends half of its time on the eigenvalues of a tridiagonal matrix. Their roots add up to
`2/π ∫ tr T (T + t²)⁻¹ dt`, which the trapezoid rule in `log t` gives from a few dozen recurrences.
"""

import numpy as np

from otshift.arrays import EPSILON, Floats, Integers
from otshift.runtime.jit import vector_kernel, vector_part

STEP = 0.5  # The rule's relative error is then below 4 exp(-π² / STEP), about 1e-8.
NODES = np.exp(-18 + STEP * np.arange(64))
TAILS = 2e-6  # What lies beyond the last node, for a trace of 1.


@vector_part
def nuclear_norm(matrix: Floats) -> tuple[float, float]:
    """Return the sum, and a bound on its error."""
    gram = matrix @ matrix.T if matrix.shape[0] <= matrix.shape[1] else matrix.T @ matrix
    size, trace = len(gram), 0.0
    for i in range(size):
        trace += gram[i, i]
    if trace < 1e-280:
        return 0.0, size * 1e-140
    gram /= trace
    shift = 4 * (matrix.shape[0] + matrix.shape[1]) * EPSILON  # No eigenvalue is off by more.
    diagonal, squares = _tridiagonal(gram)

    # The pivots of `T + t²`, and their derivatives, give the trace of its inverse.
    inverses, slopes, traces = np.zeros(len(NODES)), np.zeros(len(NODES)), np.zeros(len(NODES))
    for i in range(size):
        for k in range(len(NODES)):
            carried = squares[i] * inverses[k]
            inverses[k] = 1 / (diagonal[i] + shift + NODES[k] ** 2 - carried)
            slopes[k] = (1 + carried * slopes[k]) * inverses[k]
            traces[k] += 1 - NODES[k] ** 2 * slopes[k]
    total = 0.0
    for k in range(len(NODES)):
        total += 2 / np.pi * STEP * NODES[k] * traces[k]
    return total * np.sqrt(trace), (2 * size * np.sqrt(shift) + TAILS) * np.sqrt(trace)


@vector_part
def _tridiagonal(gram: Floats) -> tuple[Floats, Floats]:
    """Reduce it by Householder reflections. Return the diagonal, and the squares before each."""
    size = len(gram)
    diagonal, squares, image = np.empty(size), np.zeros(size + 1), np.empty(size)
    for k in range(size - 1, -1, -1):
        v, square = gram[k], 0.0
        for j in range(k):
            square += v[j] * v[j]
        diagonal[k], squares[k] = v[k], square
        if k < 2 or square < 1e-200:
            continue
        length = np.copysign(np.sqrt(square), v[k - 1])
        v[k - 1] += length
        scale, along = 1 / (length * v[k - 1]), 0.0
        for i in range(k):
            row, total = gram[i], 0.0
            for j in range(k):
                total += row[j] * v[j]
            image[i] = scale * total
            along += image[i] * v[i]
        for j in range(k):
            image[j] -= scale * along / 2 * v[j]
        for i in range(k):
            row, first, second = gram[i], v[i], image[i]
            for j in range(k):
                row[j] -= first * image[j] + second * v[j]
    return diagonal, squares


@vector_kernel
def block_norms(
    squared: Floats, starts: Integers, other_starts: Integers, a: Floats, b: Floats
) -> Floats:
    """For each block of squared distances: its mean, the norm of its `F F'ᵀ`, and the error."""
    table = np.zeros((3, len(starts) - 1, len(other_starts) - 1))
    for k in range(table.shape[1]):
        for m in range(table.shape[2]):
            start, stop = other_starts[m], other_starts[m + 1]
            u, v = a[starts[k] : starts[k + 1]], b[start:stop]
            block, to_columns = np.empty((len(u), len(v))), np.zeros(len(v))
            for i in range(len(u)):
                row, to_row = squared[starts[k] + i][start:stop], 0.0
                for j in range(len(v)):
                    to_row += row[j] * v[j]
                for j in range(len(v)):
                    block[i, j] = row[j] - to_row
                    to_columns[j] += u[i] * block[i, j]
                table[0, k, m] += u[i] * to_row
            roots = np.sqrt(v)
            for i in range(len(u)):
                scale = np.sqrt(u[i]) / 2
                for j in range(len(v)):
                    block[i, j] = (block[i, j] - to_columns[j]) * scale * roots[j]
            table[1, k, m], table[2, k, m] = nuclear_norm(block)
    return table
