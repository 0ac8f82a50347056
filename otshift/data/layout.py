"""The shape and names of a dataset's features, which two datasets must share."""

import math
from typing import NamedTuple

from otshift.data.dataset import Dataset
from otshift.data.features import Columns


class Layout(NamedTuple):
    name: str  # The dataset's.
    row_shape: tuple[int, ...]
    columns: Columns

    @classmethod
    def of(cls, dataset: Dataset, name: str) -> "Layout":
        return cls(dataset.name or name, dataset.row_shape, dataset.columns)


def check_same_layout(a: Layout, b: Layout) -> None:
    widths = [math.prod(side.row_shape) for side in (a, b)]
    if widths[0] != widths[1]:
        raise ValueError(
            f"Dataset {a.name!r} has {widths[0]} columns and {b.name!r} has {widths[1]}. "
            "Both need the same features."
        )
    axes = [[length for length in side.row_shape if length > 1] for side in (a, b)]
    if min(map(len, axes)) > 1 and axes[0] != axes[1]:
        raise ValueError(
            f"The rows of {a.name!r} have shape {a.row_shape} and those of {b.name!r} have "
            f"{b.row_shape}, so their entries would not line up. Put the axes in the same order."
        )
    these, those = (side.columns or tuple(range(widths[0])) for side in (a, b))
    named = all(isinstance(name, str) for name in these + those)  # Numbers may be mere positions.
    if these != those and (named or set(these) == set(those)):
        left, right = next(pair for pair in zip(these, those, strict=True) if pair[0] != pair[1])
        raise ValueError(
            f"Dataset {a.name!r} has the column {left!r} where {b.name!r} has {right!r}. "
            "Give both the same columns in the same order."
        )
