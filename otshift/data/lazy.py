"""Features that stay as they are stored, and become floats a few rows at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from otshift.arrays import Floats, Integers, row_blocks
from otshift.data.limits import check_dense


def dense_floats(block: Any) -> Floats:
    """Return numbers as float32 if their type fits in it exactly, and otherwise as float64."""
    dtype, sparse = float_type(block.dtype), hasattr(block, "toarray")
    if sparse or not is_dense_floats(block):
        check_dense(block.shape[0], math.prod(block.shape[1:]), dtype)
    return np.ascontiguousarray(block.toarray() if sparse else block, dtype)


def is_dense_floats(x: np.ndarray) -> bool:
    """Tell whether an array serves as features with no copy."""
    return x.flags.c_contiguous and x.dtype in (np.float32, np.float64)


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
        dtype = self[:1].dtype
        check_dense(*self.shape, dtype)
        x = np.empty(self.shape, dtype)
        for rows in row_blocks(len(self), self.width // 8):
            x[rows] = self[rows]
        x.flags.writeable = False
        return x
