"""The shape and names of a dataset's features, which two datasets must share."""

import math
from typing import NamedTuple

from otshift.data.dataset import Dataset
from otshift.data.names import Columns


class Layout(NamedTuple):
    name: str  # The dataset's.
    row_shape: tuple[int, ...]
    columns: Columns

    @classmethod
    def of(cls, dataset: Dataset, name: str) -> "Layout":
        return cls(dataset.name or name, dataset.row_shape, dataset.columns)

    @property
    def width(self) -> int:
        return math.prod(self.row_shape)


def check_same_layout(a: Layout, b: Layout) -> None:
    if a.width != b.width:
        raise ValueError(
            f"Dataset {a.name!r} has {a.width} columns and {b.name!r} has {b.width}. "
            "Both need the same features."
        )
    axes = [[length for length in side.row_shape if length > 1] for side in (a, b)]
    if min(map(len, axes)) > 1 and axes[0] != axes[1]:
        raise ValueError(
            f"The rows of {a.name!r} have shape {a.row_shape} and those of {b.name!r} have "
            f"{b.row_shape}, so their entries would not line up. Put the axes in the same order."
        )
