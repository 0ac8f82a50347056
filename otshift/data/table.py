"""A matrix whose rows and columns are classes."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from otshift.arrays import Floats
from otshift.data.labels import Classes
from otshift.display.summary import Summarised, Summary, grid

SHOWN = 12


@dataclass(frozen=True, eq=False, repr=False)
class ClassTable(Summarised):
    """A number for each pair of classes, under the labels' own names.

    `table["cat", "dog"]` is one entry, and `numpy.asarray(table)` is the matrix.

    Attributes
    ----------
    values : ndarray of shape (len(index), len(columns))
    index, columns : tuple
        The classes of the first dataset, and of the second.
    """

    values: Floats
    index: Classes
    columns: Classes

    def __post_init__(self) -> None:
        values = np.asarray(self.values, float).view()
        if values.shape != self.shape:
            raise ValueError(f"The values have shape {values.shape}, but the names {self.shape}.")
        values.flags.writeable = False
        object.__setattr__(self, "values", values)

    __iter__ = None  # Python would otherwise try `table[0]`.

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), len(self.columns)

    @property
    def T(self) -> "ClassTable":
        """The table with the two datasets exchanged."""
        return ClassTable(self.values.T, self.columns, self.index)

    def __getitem__(self, pair: tuple[Hashable, Hashable]) -> float:
        row, column = pair
        if row not in self.index or column not in self.columns:
            raise KeyError(pair)
        return float(self.values[self.index.index(row), self.columns.index(column)])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)

    def summary(self) -> Summary:
        cells = grid(self.values, self.index, self.columns, SHOWN)
        return Summary(
            (), cells, ["[{} by {} classes]".format(*self.shape)] * (max(self.shape) > SHOWN)
        )
