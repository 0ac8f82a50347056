"""The one way in: whatever users pass for a dataset becomes a `Dataset` here."""

from typing import Any

from otshift.data.dataset import Dataset

UNLABELLED = "For a target without labels, use otshift.estimate_priors(source, target)."


def with_features(data: Any, name: str) -> Dataset:
    """Take a `Dataset`, an `(x, y)` pair or bare features. `name` is the argument's."""
    given = isinstance(data, Dataset)
    if not given:
        data = Dataset(*data, name=name) if _is_pair(data) else Dataset(data, name=name)
    if data.x is None:
        raise ValueError(f"Dataset {data.name or name!r} has no features.")
    if given:
        data.recheck(name)
    return data


def with_labels(data: Any, name: str) -> Dataset:
    """Take a `Dataset`, an `(x, y)` pair, bare labels or bare probability rows."""
    if _is_pair(data):
        data = Dataset(*data, name=name)
    elif not isinstance(data, Dataset):
        try:
            data = Dataset(None, data, name=name)
        except ValueError as error:
            if _depth(data) < 2 and "must be classes" not in str(error):
                raise
            raise ValueError(f"{error} Are these features? {UNLABELLED}") from error.__cause__
    if data.y is None:
        raise ValueError(f"Dataset {data.name or name!r} has no labels. {UNLABELLED}")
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
