"""An argument that holds many datasets."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from otshift.data.dataset import Dataset
from otshift.data.intake import name_of
from otshift.data.reading import is_path
from otshift.data.sources.frames import is_frame


def by_name(datasets: Any, argument: str) -> dict[Hashable, Any]:
    """Name a list's datasets as they name themselves or, unless all do and differ, by position."""
    if type(datasets).__name__.endswith("GroupBy"):
        raise ValueError(
            f"{argument} is a grouped frame. Pass dict(iter(groups)), and leave the column that "
            "it is grouped by out with drop=."
        )
    shapes = [getattr(part, "ndim", 0) for part in datasets] if type(datasets) is tuple else []
    pair = len(shapes) == 2 and shapes[0] > shapes[1] == 1
    lone = pair or is_path(datasets) or is_frame(datasets) or hasattr(datasets, "shape")
    if lone or not isinstance(datasets, Iterable):
        raise ValueError(f"{argument} must be a list of datasets, or a dict of them by name.")
    if not isinstance(datasets, Mapping):
        listed = list(datasets)
        names = [data.name if isinstance(data, Dataset) else name_of(data) for data in listed]
        own = None not in names and len(set(names)) == len(names)
        datasets = dict(zip(names if own else range(len(listed)), listed, strict=True))
    if not datasets:
        raise ValueError(f"{argument} is empty.")
    if len(set(map(str, datasets))) < len(datasets):
        raise ValueError(f"Two names in {argument} are spelled alike.")
    return dict(datasets)
