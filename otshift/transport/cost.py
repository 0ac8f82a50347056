"""The cost of a transport problem. Solvers ask it for tiles and arcs, and never for the matrix."""

from dataclasses import dataclass, replace

import numpy as np

from otshift.arrays import Floats, Integers, blocks
from otshift.runtime.devices import Array, as_tensor, beside, is_tensor, on_host
from otshift.runtime.threads import parallel_map
from otshift.transport.ground import Euclidean, Ground, Tiles

Group = tuple[Integers, Floats]  # Some points of one side, and their weights.


@dataclass(frozen=True, eq=False)
class Cost:
    """`weight * ground(x[i], y[j]) + table[row_class[i], column_class[j]]`, never negative.

    The points `x` and `y` are tensors if they are on a GPU. All else is in numpy.
    """

    ground: Ground
    x: Array
    y: Array
    weight: float
    table: Floats
    row_class: Integers
    column_class: Integers

    @classmethod
    def between(cls, ground: Ground, x: Array, y: Array, weight: float = 1) -> "Cost":
        """Return the ground cost alone, with no class term."""
        one_class = (np.zeros(len(points), np.intp) for points in (x, y))
        return cls(ground, x, y, float(weight), np.zeros((1, 1)), *one_class)

    @classmethod
    def zero(cls, rows: int, columns: int) -> "Cost":
        """Return the cost between points with no coordinates, to which a table can be added."""
        return cls.between(Euclidean(2), np.zeros((rows, 0)), np.zeros((columns, 0)))

    @classmethod
    def of_matrix(cls, matrix: Floats) -> "Cost":
        """Return a cost that is all table: each point is a class of its own."""
        rows, columns = map(np.arange, matrix.shape)
        return replace(
            cls.zero(len(rows), len(columns)), table=matrix, row_class=rows, column_class=columns
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.x), len(self.y)

    def in_numpy(self) -> "Cost":
        return replace(self, x=on_host(self.x), y=on_host(self.y)) if is_tensor(self.x) else self

    def in_tensors(self) -> "Cost":
        if is_tensor(self.x):
            return self
        x = as_tensor(self.x, "cpu")
        return replace(self, x=x, y=x if self.y is self.x else as_tensor(self.y, "cpu"))

    def transposed(self) -> "Cost":
        table = np.ascontiguousarray(self.table.T)
        classes = self.column_class, self.row_class
        return Cost(self.ground.swapped(), self.y, self.x, self.weight, table, *classes)

    def take(self, rows: Integers, columns: Integers) -> "Cost":
        return replace(
            self,
            x=self.x[beside(rows, self.x)],
            y=self.y[beside(columns, self.y)],
            row_class=self.row_class[rows],
            column_class=self.column_class[columns],
        )

    def arcs(self, rows: Integers, columns: Integers) -> Floats:
        """Return the cost of each pair `(rows[k], columns[k])` in float64."""
        if not len(rows):
            return np.zeros(0)
        if is_tensor(self.x):
            from otshift.transport.tensor.arcs import arc_costs

            return on_host(arc_costs(self, beside(rows, self.x), beside(columns, self.x)))

        def ground(part: slice) -> Floats:
            return self.ground.arcs(self.x, self.y, rows[part], columns[part])

        width = self.x.shape[1] + 16
        parts = parallel_map(ground, blocks(len(rows), 2**23 // width), 8 * len(rows) * width)
        labels = self.table[self.row_class[rows], self.column_class[columns]]
        return self.weight * np.concatenate(parts) + labels

    def tile(self, tiles: Tiles, rows: Integers | slice, columns: Integers | slice) -> Floats:
        """Return part of the matrix in float64, from `tiles` of this cost's ground."""
        ground = tiles.between(tiles.left[rows], tiles.right[columns])
        matrix = np.multiply(ground, self.weight, dtype=np.float64)
        row_class, column_class = self.row_class[rows], self.column_class[columns]
        if len(row_class) > len(column_class):  # Gather the short side first, to keep it small.
            matrix += self.table.take(column_class, axis=1)[row_class]
        else:
            matrix += self.table[row_class].take(column_class, axis=1)
        return matrix
