"""Users' labels as class numbers, or as probability rows, with the classes' own names."""

from collections.abc import Hashable, Iterable, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from otshift.arrays import Floats, Integers
from otshift.data.features import as_floats, as_numpy, is_missing
from otshift.data.limits import FEWER_CLASSES, check_dense

Classes = tuple[Hashable, ...]

SUM_TOLERANCE = 5e-3  # Admits probabilities that were stored in half precision.


class NotClassesError(ValueError):
    """The labels look like measurements or identifiers."""


@dataclass(eq=False)
class Coded:
    """Row `i` has the label `values[codes[i]]`. Values may repeat, be unused or be missing."""

    codes: Integers
    values: list[Any]
    _used: list[int] | None = None

    @classmethod
    def of(cls, labels: np.ndarray) -> "Coded":
        if labels.dtype.kind in "iu" and len(labels) and 0 <= labels.min() <= labels.max() < 4096:
            return cls(labels, list(range(int(labels.max()) + 1)))
        if labels.dtype.kind in "biuf":
            values, codes = np.unique(labels, return_inverse=True)
            return cls(codes, list(map(_plain, values)))
        items = labels.tolist() if labels.dtype.kind in "OUST" else list(labels)
        try:
            places = {label: k for k, label in enumerate(dict.fromkeys(items))}
        except TypeError as error:
            raise ValueError(f"labels must be hashable ({error}).") from error
        codes = np.fromiter(map(places.__getitem__, items), np.intp, len(items))
        return cls(codes, list(map(_plain, places)))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Coded":
        return Coded(self.codes[rows], self.values)

    def used(self) -> list[int]:
        """Return the places of the values that some row has."""
        if self._used is None:
            self._used = np.bincount(self.codes.astype(np.intp, copy=False)).nonzero()[0].tolist()
        return self._used

    def renamed(self, values: list[Any]) -> "Coded":
        return Coded(self.codes, values, self._used)

    def rows_with(self, places: list[int]) -> Integers:
        return np.flatnonzero(np.isin(self.codes, places) if places else [])


def is_no_label(label: Any) -> bool:
    return is_missing(label) or label in (np.inf, -np.inf)


def read_labels(y: Any, classes: Iterable[Hashable] | None) -> tuple[np.ndarray, Classes]:
    """Return each row's class number, or its row of probabilities, and the classes' names."""
    classes = in_order(classes) if isinstance(classes, Set) else classes
    names = None if classes is None else tuple(map(_plain, classes))
    if names is not None and len(set(names)) < len(names):
        raise ValueError(f"classes= names a class twice: {describe(names)}.")
    labels: Any = y if isinstance(y, Coded) else as_array(y)
    if getattr(labels, "ndim", 1) == 0:
        raise ValueError(f"the labels must be a sequence with one for each row, not {y!r}.")
    if not len(labels):
        raise ValueError("it has no rows.")
    if isinstance(labels, Coded) or labels.size == len(labels):
        codes, found = encoded(labels if isinstance(labels, Coded) else Coded.of(labels.ravel()))
        if names is not None:
            return _positions(found, names, codes)[codes], names
        _insist_on_classes(found, len(codes))
        return codes, found
    if labels.ndim != 2:
        raise ValueError(f"the labels have shape {labels.shape}, not (rows,) or (rows, classes).")
    own = tuple(map(_plain, getattr(y, "columns", range(labels.shape[1]))))
    names = own if names is None else names
    if len(set(names)) != labels.shape[1]:
        raise ValueError(f"{len(set(names))} classes name {labels.shape[1]} probability columns.")
    return probabilities(_by_name(labels, own if hasattr(y, "columns") else (), names)), names


def describe(classes: Iterable[Hashable]) -> str:
    """List the first few classes, for a message."""
    names = [repr(name) for name in classes]
    return ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")


def in_order(classes: Iterable[Hashable]) -> Classes:
    """Sort classes, by type and text if they cannot be compared."""
    names: list[Any] = sorted(classes, key=lambda name: (type(name).__name__, repr(name)))
    try:
        return tuple(sorted(names))
    except TypeError:
        return tuple(names)


def as_array(y: Any) -> np.ndarray:
    if isinstance(y, list | tuple):
        telling = y if y and isinstance(y[0], tuple) else y[:1]  # Any one tuple may hold floats.
        if not any(map(_is_row, telling)):
            return np.fromiter(y, object, len(y))  # Left to itself, numpy would turn 1 into "1".
    try:
        return as_numpy(y)
    except ValueError as error:
        raise ValueError(f"the label rows differ in length ({error}).") from error


def _is_row(item: Any) -> bool:
    """Tell a row of numbers from one label. A tuple is a label unless it holds floats."""
    if isinstance(item, tuple):
        return any(isinstance(part, float | np.floating) for part in item)
    return isinstance(item, list) or getattr(item, "ndim", 0) > 0


def _plain(label: Any) -> Hashable:
    """Unwrap a numpy or torch scalar. Times stay as they are: they might turn into integers."""
    if isinstance(label, np.floating):  # As it prints, so that 0.1 is one class in every width.
        return float(label) if label.is_integer() else float(str(label))
    unwrap = hasattr(label, "item") and not isinstance(label, np.datetime64 | np.timedelta64)
    return label.item() if unwrap else label


def encoded(labels: Coded) -> tuple[Integers, Classes]:
    """Return the classes that occur, in order, and each row's place among them."""
    values, used = labels.values, labels.used()
    for row in labels.rows_with([k for k in used if is_no_label(values[k])])[:1]:
        raise ValueError(
            f"row {row} has a missing or infinite label ({values[labels.codes[row]]})."
        )
    names = in_order(dict.fromkeys(values[k] for k in used))
    position, places = {name: k for k, name in enumerate(names)}, np.zeros(len(values), np.intp)
    places[used] = [position[values[k]] for k in used]
    return places.take(labels.codes), names


def _positions(found: Classes, names: Classes, codes: Integers) -> Integers:
    """Find each label among the names. Failing that, integer labels are themselves positions.

    Not so if a name could be taken for another position, as in `[1, 2, 3]`.
    """
    position = {name: k for k, name in enumerate(names)}
    known = np.array([label in position for label in found])
    if known.all():
        return np.array([position[label] for label in found])
    numbered = np.array([label in range(len(names)) for label in found])
    if numbered.all() and all(position.get(k, k) == k for k in range(len(names))):
        return np.array(found, np.intp)
    row = (known if known.any() or numbered.all() else numbered)[codes].argmin()
    raise ValueError(f"row {row} has the label {found[codes[row]]!r}, which is not in classes=.")


def _insist_on_classes(found: Classes, rows: int) -> None:
    count = len(found)
    floats = [label for label in found if isinstance(label, float)]
    if any(not label.is_integer() for label in floats):
        refused = count > min(20, rows / 2)
    else:
        refused = count > max(100, rows * (0.25 if floats else 0.99))
    if refused:
        raise NotClassesError(
            f"labels must be classes, but {rows} rows have {count} different ones "
            f"({describe(found)}), like a continuous target or an ID column. Bin them or, if they "
            "really are classes, list them in Python: Dataset(x, y, classes=...)."
        )


def probabilities(labels: np.ndarray) -> Floats:
    rows = as_floats(labels, "probabilities").astype(np.float64)
    sums = rows.sum(axis=1)
    valid = (np.abs(sums - 1) <= SUM_TOLERANCE) & (rows.min(axis=1) >= 0)
    if not valid.all():
        row = valid.argmin()
        raise ValueError(
            f"row {row} of the probabilities sums to {sums[row]:g} and its least entry is "
            f"{rows[row].min():g}. They must sum to 1 and not be negative; "
            "apply softmax to logits."
        )
    rounded = np.abs(sums - 1) > 1e-5
    rows[rounded] /= sums[rounded, None]
    return rows


def places_among(names: Iterable[Hashable], own: Iterable[Hashable]) -> Integers:
    """Return where each of `own` is in `names`."""
    position = {name: k for k, name in enumerate(names)}
    return np.array([position[name] for name in own])


def on_simplex(y: np.ndarray, own: Classes, classes: Classes) -> Floats:
    """Return places in `own`, or probabilities of those, as probabilities of all the `classes`."""
    check_dense(len(y), len(classes), np.float64, FEWER_CLASSES)
    points, places = np.zeros((len(y), len(classes))), places_among(classes, own)
    if y.ndim == 1:
        points[np.arange(len(y)), places[y]] = 1
    else:
        points[:, places] = y
    return points


def _by_name(rows: np.ndarray, columns: Sequence[Hashable], classes: Classes) -> np.ndarray:
    """Put the columns in the classes' order, if they are named after them."""
    if tuple(columns) == classes:
        return rows
    if set(columns) == set(classes):
        return rows[:, places_among(columns, classes)]
    if names_classes(columns, classes):
        return rows[:, places_among(map(str, columns), map(str, classes))]
    return rows


def names_classes(columns: Iterable[Hashable], classes: Classes) -> bool:
    names = sorted(map(str, columns))
    return names == sorted(map(str, classes)) and len(set(names)) == len(names)


def probabilities_over(classes: Classes, rows: Floats, columns: Iterable[Any] = ()) -> Floats:
    """Return a model's probabilities with a column for each class, by name if `columns` are theirs.

    With two classes, a single column is the probability of the second, or of the one it names.
    """
    names, wanted = [str(name) for name in columns], [str(name) for name in classes]
    if len(classes) == 2 and rows.ndim and rows.size == len(rows):
        rows = np.column_stack([1 - rows, rows])
        names = wanted[::-1] if names == wanted[:1] else wanted
    if rows.shape[1:] != (len(classes),):
        raise ValueError(
            f"the probabilities have shape {rows.shape}, but need a column for each of "
            f"{len(classes)} classes ({describe(classes)})."
        )
    rows = probabilities(_by_name(rows, names, classes))
    return rows / rows.sum(axis=1, keepdims=True)
