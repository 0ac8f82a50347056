"""A dataset: features, labels and weights, checked once."""

import copy
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import numpy as np

from otshift.arrays import Floats, Integers
from otshift.data.contents import Contents
from otshift.data.features import (
    as_features,
    check_features,
    checksum,
    normalised_weights,
)
from otshift.data.intake import Intake, name_of, naming
from otshift.data.labels import Classes, read_labels
from otshift.data.lazy import LazyRows
from otshift.data.limits import Size, check_rows
from otshift.data.names import Columns
from otshift.data.reading import Reading
from otshift.data.values import depth, length
from otshift.runtime.devices import HOST, Array, device_of

Value = TypeVar("Value")


class Dataset:
    """Rows of features with labels and weights.

    A dataset remembers its class statistics, so comparing it with many others computes them once.
    Contiguous float32 and float64 features are not copied. If they are changed in place, the next
    comparison notices and computes the statistics again.

    Parameters
    ----------
    x : array, sparse matrix, tensor or list of shape (rows, ...), container, path or None
        The features, flattened to one vector for each row. Label shift needs none. A data frame,
        a `Bunch`, a torch `Dataset` or `DataLoader`, a Hugging Face dataset or a file may bring
        labels too.
    y : array, tensor or list, optional
        A label of any hashable kind for each row or, for label shift, a row of probabilities.
    weights : array, tensor or list of shape (rows,), or a column's name, optional
        Normalised to sum to 1. A row of weight 0 is as if absent.
    classes : iterable, optional
        The names of the classes, in the order that class tables should have. They name the
        columns of probability rows. Labels are among them, or else are positions in them.
    name : str, optional
        What error messages call this dataset.
    **reading
        Such as `label`, `drop` and `embed`. `otshift.load` describes them.

    Attributes
    ----------
    x : ndarray of shape (rows, columns), or None
        A tensor, if it was given on a GPU.
    y : ndarray of shape (rows,) or (rows, classes), or None
        Each row's position in `classes`, or its probabilities.
    weights : ndarray of shape (rows,)
    classes : tuple
    name : str or None
    device : str
        Where the features, or else the labels, were given: "cpu" or such as "cuda:0".
    row_shape : tuple
        The shape of a row before it was flattened.
    columns : tuple
        The features' names, if they came in a table.
    notes : tuple of str
        What was left out or made up in reading it, such as a saved index.
    """

    def __init__(
        self,
        x: Any,
        y: Any = None,
        *,
        weights: Any = None,
        classes: Iterable[Hashable] | None = None,
        name: str | None = None,
        **reading: Any,
    ) -> None:
        self.name = name or name_of(x)
        if isinstance(weights, str | int):
            reading, weights = {**reading, "weights": weights}, None
        options = Reading.checked(reading)
        with naming(self.name):
            if not isinstance(x, Contents):
                intake = Intake(x, y, weights, options)
                options.check_used(intake.used)
                x = intake.read()
            self._fill(x, classes)
        self._freeze()

    def _fill(self, contents: Contents, classes: Iterable[Hashable] | None) -> None:
        self._x: Array = None
        self._y: np.ndarray | None = None
        self._classes: Classes = ()
        self._label_device = device_of(contents.y)
        self.row_shape: tuple[int, ...] = ()
        self.columns, self.notes, self.typed = contents.columns, contents.notes, contents.typed
        for part in (contents.x, contents.y):
            check_rows(length(part) if depth(part) or isinstance(part, range) else 0)
        if contents.x is not None:
            self._x, self.row_shape = as_features(contents.x)
            if not contents.checked:
                check_features(self._x)
        if contents.y is not None:
            classes = contents.classes if classes is None else classes
            self._y, self._classes = read_labels(contents.y, classes)
        elif classes is not None:
            raise ValueError("classes= is given, but no labels.")
        counts = [len(part) for part in (self._x, self._y) if part is not None]
        if not counts:
            raise ValueError("it has neither features nor labels.")
        if counts[0] != counts[-1]:
            raise ValueError(f"it has {counts[0]} rows of features but {counts[1]} labels.")
        self._count, given = counts[0], contents.weights
        self._weights = None if given is None else normalised_weights(given, self._count)

    def _freeze(self) -> None:
        """Make the arrays read-only, since what is remembered depends on them."""
        for array in (self._x, self._y, self._weights):
            if isinstance(array, np.ndarray):
                array.flags.writeable = False
        self._memory: dict[Hashable, Any] = {}
        self._checksum: int | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_memory": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._freeze()

    @property
    def x(self) -> Array:
        return self.remember(_dense) if isinstance(self._x, LazyRows) else self._x

    @property
    def stored(self) -> Array:
        """The features, to take a few rows at a time. Unlike `x`, this never makes a copy."""
        return self._x

    @property
    def y(self) -> np.ndarray | None:
        return self._y

    @property
    def has_probabilities(self) -> bool:
        return self._y is not None and self._y.ndim > 1

    @property
    def weights(self) -> Floats:
        if self._weights is None:
            self._weights = np.full(self._count, 1 / self._count)
            self._weights.flags.writeable = False
        return self._weights

    @property
    def classes(self) -> Classes:
        return self._classes

    @property
    def device(self) -> str:
        return self._label_device if device_of(self._x) == HOST else device_of(self._x)

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        parts = [repr(self.name)] if self.name else []
        parts.append(f"{len(self)} rows")
        parts += [] if self._x is None else [f"{self._x.shape[1]} columns"]
        parts += [] if self.y is None else [f"{len(self.classes)} classes"]
        return f"Dataset({'; '.join([', '.join(parts), *self.notes])})"

    def remember(self, compute: Callable[..., Value], *arguments: Hashable) -> Value:
        """Return `compute(self, *arguments)`, computed once for as long as the features stand."""
        memory, key = self._memory, (compute, arguments)
        if key not in memory:
            memory.setdefault(key, compute(self, *arguments))  # Of two threads, the first counts.
        return memory[key]

    def recheck(self, fallback_name: str) -> None:
        """Forget what was remembered if the features have been changed in place."""
        if self._x is not None and (latest := checksum(self._x)) != self._checksum:
            with naming(self.name or fallback_name):
                check_features(self._x)
            self._memory, self._checksum = {}, latest

    def with_features(self, x: Array, columns: Columns) -> "Dataset":
        """Return the same rows with other features, which need no checks."""
        other = copy.copy(self)
        other._x, other.columns = x, columns
        if x.shape[1] != self._x.shape[1]:
            other.row_shape = x.shape[1:]
        return other

    def labels_alone(self, name: str) -> "Dataset":
        """Return the same rows without their features, and with a name if they had none."""
        other = copy.copy(self)
        other._x, other._label_device, other.name = None, self.device, self.name or name
        return other

    def take(self, rows: Integers) -> "Dataset":
        other = copy.copy(self)
        other._x, other._y = (None if part is None else part[rows] for part in (self._x, self._y))
        other._count, other._weights = len(rows), normalised_weights(self.weights[rows], len(rows))
        return other

    def with_labels(self, y: Any, note: str) -> "Dataset":
        other = copy.copy(self)
        (other._y, other._classes), other.notes = read_labels(y, np.unique(y)), (*self.notes, note)
        return other


def size_of(dataset: Dataset, name: str) -> Size:
    """Rows of weight 0 do not count. Once anything is remembered, dense features may be too."""
    x, rows = dataset.stored, int(np.count_nonzero(dataset.weights))
    lazy = isinstance(x, LazyRows) and not dataset._memory
    columns = 0 if x is None else x.shape[1]
    return Size(dataset.name or name, rows, columns, len(dataset.classes), lazy)


def notes_of(datasets: Iterable[Dataset], names: Iterable[Hashable]) -> tuple[str, ...]:
    sides = zip(datasets, names, strict=True)
    return tuple(f"{name}: {note}." for dataset, name in sides for note in dataset.notes)


def _dense(dataset: Dataset) -> Floats:
    return dataset.stored.whole()
