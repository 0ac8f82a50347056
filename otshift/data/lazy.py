"""Features that stay as they are stored, and become floats a few rows at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from otshift.arrays import Floats, Integers, row_blocks


def dense_floats(block: Any) -> Floats:
    """Return numbers as float32 if their type fits in it exactly, and otherwise as float64."""
    block = block.toarray() if hasattr(block, "toarray") else block
    return np.ascontiguousarray(block, float_type(block.dtype))


def float_type(*dtypes: np.dtype[Any]) -> type[np.floating[Any]]:
    return np.float32 if all(np.can_cast(dtype, np.float32) for dtype in dtypes) else np.float64


@dataclass(frozen=True, eq=False)
class LazyRows:
    """`convert(stored[rows])`, for a memory-mapped file, a sparse matrix or other features."""

    stored: Any
    width: int
    convert: Callable[[Any], Floats] = dense_floats
    rows: Integers | None = None

    def __len__(self) -> int:
        return self.stored.shape[0] if self.rows is None else len(self.rows)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def size(self) -> int:
        return len(self) * self.width

    def __getitem__(self, rows: Integers | slice) -> Floats:
        block = self.convert(self.stored[rows if self.rows is None else self.rows[rows]])
        return block.reshape(len(block), self.width)

    def whole(self) -> Floats:
        try:
            x = np.empty(self.shape, self[:1].dtype)
        except MemoryError:
            raise MemoryError(
                f"{len(self):,} rows of {self.width:,} columns do not fit in memory as a dense "
                "array. Reduce the columns with embed=, or the rows with max_samples=."
            ) from None
        for rows in row_blocks(len(self), self.width // 8):
            x[rows] = self[rows]
        x.flags.writeable = False
        return x
