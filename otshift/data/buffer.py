"""One array that batches of columns are written into, so that features are in memory once."""

import math
from typing import Any

import numpy as np

from otshift.arrays import row_blocks
from otshift.data.features import as_numpy, is_sparse
from otshift.data.lazy import float_type
from otshift.data.limits import check_dense
from otshift.data.values import check_shapes


class RowBuffer:
    def __init__(self, expected_rows: int | None) -> None:
        self._expected, self._filled = expected_rows or 0, 0
        self._x = np.empty((0, 0), np.float32)
        self.shapes: list[tuple[int, ...]] = []  # Of a row, in each column.

    def append(self, columns: list[Any]) -> np.ndarray:
        """Write the columns side by side. Return the new rows, which are valid until next time."""
        columns = [c.toarray() if is_sparse(c) else as_numpy(c) for c in columns]
        shapes = [column.shape[1:] for column in columns]
        if shapes != self.shapes:
            for pair in zip(self.shapes, shapes, strict=False):
                check_shapes(*pair)
            self.shapes = shapes
        count, width = len(columns[0]), sum(map(math.prod, shapes))
        dtype = float_type(*{column.dtype for column in columns}, self._x.dtype)
        end = self._filled + count
        if not self._filled:
            check_dense(max(self._expected, end), width, dtype)
            self._x = np.empty((max(self._expected, end), width), dtype)
        elif dtype != self._x.dtype:
            self._x = self._x.astype(dtype)
        if end > len(self._x):  # The system moves the pages, and copies nothing.
            self._x.resize((end + end // 16, width), refcheck=False)
        new, self._filled = self._x[self._filled : end], end
        if any(shapes):
            np.concatenate([c.reshape(count, -1) for c in columns], axis=1, out=new)
            return new
        for rows in row_blocks(count, min(width, 64) * 4):  # Turn one block at a time, in cache.
            new[rows] = np.array([column[rows] for column in columns], dtype).T
        return new

    def adopt(self, x: np.ndarray) -> None:
        self._x, self._filled, self.shapes = x, len(x), [()] * x.shape[1]

    def finished(self) -> np.ndarray:
        if self._filled < len(self._x):
            self._x.resize((self._filled, self._x.shape[1]), refcheck=False)
        return self._x
