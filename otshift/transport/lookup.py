"""A ground cost that has already been computed."""

from dataclasses import dataclass

import numpy as np

from otshift.arrays import Floats, Integers
from otshift.transport.ground import Ground, Precision, Tiles


@dataclass(frozen=True, eq=False)
class Lookup(Ground):
    """The entries of a matrix. A point is the number of its row, or of its column."""

    matrix: Floats
    order = None
    power = 1
    symmetric = False

    def points(self) -> tuple[Floats, Floats]:
        rows, columns = (np.arange(count, dtype=float)[:, None] for count in self.matrix.shape)
        return rows, columns

    def tiles(self, x: Floats, y: Floats, precision: Precision) -> Tiles:
        matrix = self.matrix
        whole = (len(x), len(y)) == matrix.shape
        if precision is Precision.SINGLE and whole and matrix.max() < 1e30:
            matrix = matrix.astype(np.float32)
            matrix *= np.float32(1 - 2**-22)  # So that no entry is rounded up.
        return Tiles.looked_up(matrix, x[:, 0].astype(np.intp), y[:, 0].astype(np.intp))

    def arcs(self, x: Floats, y: Floats, rows: Integers, columns: Integers) -> Floats:
        return self.matrix[x[rows, 0].astype(np.intp), y[columns, 0].astype(np.intp)]

    def swapped(self) -> "Lookup":
        return Lookup(np.ascontiguousarray(self.matrix.T))
