"""Compiled distances, for what a matrix product cannot give."""

import numpy as np

from otshift.arrays import Floats, Integers
from otshift.runtime.jit import kernel, vector_kernel


@vector_kernel
def difference_norms(x: Floats, y: Floats, rows: Integers, columns: Integers, p: int) -> Floats:
    """Return `sum |x[rows[k]] - y[columns[k]]| ** p` in float64, for `p` of 1 or 2."""
    norms = np.empty(len(rows))
    for k in range(len(rows)):
        u, v, total = x[rows[k]], y[columns[k]], 0.0
        for c in range(len(u)):
            difference = abs(np.float64(u[c]) - np.float64(v[c]))
            total += difference * difference if p == 2 else difference
        norms[k] = total
    return norms


@vector_kernel
def manhattan_tile(x: Floats, y_transposed: Floats, start: np.float32) -> Floats:
    """Return `start` plus the L1 distance from each row of `x` to each column of the other."""
    width, count = y_transposed.shape
    tile = np.empty((len(x), count), np.float32)
    for i in range(len(x)):
        out, u = tile[i], x[i]
        for j in range(count):
            out[j] = start
        for c in range(0, width - 3, 4):  # Four at a time, to store less often.
            u0, u1, u2, u3 = u[c], u[c + 1], u[c + 2], u[c + 3]
            v = y_transposed[c : c + 4]
            for j in range(count):
                out[j] += (
                    abs(u0 - v[0, j]) + abs(u1 - v[1, j]) + abs(u2 - v[2, j]) + abs(u3 - v[3, j])
                )
        for c in range(width - width % 4, width):
            u0, last = u[c], y_transposed[c]
            for j in range(count):
                out[j] += abs(u0 - last[j])
    return tile


@kernel
def submatrix(matrix: Floats, rows: Integers, columns: Integers) -> Floats:
    part = np.empty((len(rows), len(columns)), matrix.dtype)
    for i in range(len(rows)):
        row = matrix[rows[i]]
        for j in range(len(columns)):
            part[i, j] = row[np.uint32(columns[j])]
    return part
