"""The one way in: whatever users pass for a dataset becomes a `Dataset` here."""

from typing import Any

from otshift.data.dataset import Dataset


def with_features(data: Any, name: str) -> Dataset:
    """Take a `Dataset`, an `(x, y)` pair or bare features. `name` is the argument's."""
    if not isinstance(data, Dataset):
        return Dataset(*data, name=name) if _is_pair(data) else Dataset(data, name=name)
    if data.x is None:
        raise ValueError(f"Dataset {data.name or name!r} has no features.")
    data.recheck(name)
    return data


def with_labels(data: Any, name: str) -> Dataset:
    """Take a `Dataset`, an `(x, y)` pair, bare labels or bare probability rows."""
    if not isinstance(data, Dataset):
        data = Dataset(*data, name=name) if _is_pair(data) else Dataset(None, data, name=name)
    if data.y is None:
        raise ValueError(f"Dataset {data.name or name!r} has no labels.")
    return data


def _is_pair(data: Any) -> bool:
    """Tell `(x, y)` from two rows. A list is a pair only if `x` is nested deeper than `y`."""
    if not isinstance(data, tuple | list) or len(data) != 2:
        return False
    x, y = map(_depth, data)
    return x > 0 or data[0] is None if isinstance(data, tuple) else x > y > 0


def _depth(values: Any) -> int:
    if isinstance(values, list | tuple):
        return 1 + (_depth(values[0]) if values else 0)
    return len(getattr(values, "shape", ()))
