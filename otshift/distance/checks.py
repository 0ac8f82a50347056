"""What the OTDD asks of its options, and of two datasets together."""

from typing import Any

import numpy as np

from otshift.data.dataset import Dataset
from otshift.distance.class_costs import METHODS
from otshift.distance.metric import METRICS
from otshift.options import choice

MOST_CLASS_PAIRS = 10**8


def check_options(method: str, p: int, metric: Any, label_weight: float, has_table: bool) -> None:
    choice("method", method, METHODS)
    if not callable(metric):
        choice("metric, unless it is a function,", metric, METRICS)
    if has_table and not label_weight:
        raise ValueError("class_costs is given, but label_weight=0 would ignore it.")
    if label_weight and not has_table and method != "exact" and (p, metric) != (2, "euclidean"):
        raise ValueError(
            f'method={method!r} is defined only for p=2 and metric="euclidean". Use method="exact".'
        )


def check_datasets(a: Dataset, b: Dataset, names: tuple[str, str], needs_labels: bool) -> None:
    for dataset, name in zip((a, b), names, strict=True):
        if dataset.y is None and needs_labels:
            raise ValueError(
                f"Dataset {name!r} has no labels. Pass an (x, y) tuple, or set label_weight=0."
            )
        if dataset.y is not None and dataset.y.ndim > 1:
            raise ValueError(
                f"Dataset {name!r} has probability rows, but the OTDD needs one class for each "
                "row, such as y.argmax(axis=1)."
            )
    widths = [int(np.prod(dataset.row_shape)) for dataset in (a, b)]
    if widths[0] != widths[1]:
        raise ValueError(
            f"Dataset {names[0]!r} has {widths[0]} columns and {names[1]!r} has {widths[1]}. "
            "Both need the same features."
        )
    axes = [[length for length in dataset.row_shape if length > 1] for dataset in (a, b)]
    if min(map(len, axes)) > 1 and axes[0] != axes[1]:
        raise ValueError(
            f"The rows of {names[0]!r} have shape {a.row_shape} and those of {names[1]!r} have "
            f"{b.row_shape}, so their entries would not line up. Put the axes in the same order."
        )
    if a.columns and b.columns and a.columns != b.columns:
        left, right = next(
            pair for pair in zip(a.columns, b.columns, strict=True) if pair[0] != pair[1]
        )
        raise ValueError(
            f"Dataset {names[0]!r} has the column {left!r} where {names[1]!r} has {right!r}. "
            "Give both the same columns in the same order."
        )
    if len(a.classes) * len(b.classes) > MOST_CLASS_PAIRS:
        raise ValueError(
            f"{len(a.classes)} by {len(b.classes)} classes is past the limit of "
            f"{MOST_CLASS_PAIRS:,} pairs. Merge some classes."
        )
