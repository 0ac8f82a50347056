"""A dataset: features, labels and weights, checked once."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from otshift.arrays import Floats
from otshift.data.features import (
    as_features,
    checked_features,
    checksum,
    column_names,
    normalised_weights,
)
from otshift.data.labels import Classes, read_labels
from otshift.runtime.devices import HOST, Array, device_of

Value = TypeVar("Value")


class Dataset:
    """Rows of features with labels and weights.

    A dataset remembers its class statistics, so comparing it with many others computes them once.
    Contiguous float32 and float64 features are not copied. If they are changed in place, the next
    comparison notices and computes the statistics again.

    Parameters
    ----------
    x : array, tensor or list of shape (rows, ...), or None
        The features, flattened to one vector for each row. Label shift needs none.
    y : array, tensor or list, optional
        A label of any hashable kind for each row or, for label shift, a row of probabilities.
    weights : array, tensor or list of shape (rows,), optional
        Normalised to sum to 1. A row of weight 0 is as if absent.
    classes : iterable, optional
        The names of the classes, in the order that class tables should have. They name the
        columns of probability rows. Labels are among them, or else are positions in them.
    name : str, optional
        What error messages call this dataset.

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
        The features' names, if they came in a data frame.
    """

    def __init__(
        self,
        x: Any,
        y: Any = None,
        *,
        weights: Any = None,
        classes: Iterable[Hashable] | None = None,
        name: str | None = None,
    ) -> None:
        self.name = name
        self._x: Array = None
        self._y: np.ndarray | None = None
        self._classes: Classes = ()
        self.row_shape: tuple[int, ...] = ()
        self.columns = column_names(x)
        self._label_device = device_of(y)
        with _naming(name):
            if x is not None:
                features = as_features(x)
                self._x, self.row_shape = checked_features(features), tuple(features.shape[1:])
            if y is not None:
                self._y, self._classes = read_labels(y, classes)
            elif classes is not None:
                raise ValueError("classes= is given, but no labels.")
            counts = [len(part) for part in (self._x, self._y) if part is not None]
            if not counts:
                raise ValueError("it has neither features nor labels.")
            if counts[0] != counts[-1]:
                raise ValueError(f"it has {counts[0]} rows of features but {counts[1]} labels.")
            self._weights = normalised_weights(weights, counts[0])
        self._freeze()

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
        return self._x

    @property
    def y(self) -> np.ndarray | None:
        return self._y

    @property
    def weights(self) -> Floats:
        return self._weights

    @property
    def classes(self) -> Classes:
        return self._classes

    @property
    def device(self) -> str:
        return self._label_device if device_of(self._x) == HOST else device_of(self._x)

    def __len__(self) -> int:
        return len(self.weights)

    def __repr__(self) -> str:
        parts = [repr(self.name)] if self.name else []
        parts.append(f"{len(self)} rows")
        parts += [] if self.x is None else [f"{self.x.shape[1]} columns"]
        parts += [] if self.y is None else [f"{len(self.classes)} classes"]
        return f"Dataset({', '.join(parts)})"

    def remember(self, compute: Callable[..., Value], *arguments: Hashable) -> Value:
        """Return `compute(self, *arguments)`, computed once for as long as the features stand."""
        memory, key = self._memory, (compute, arguments)
        if key not in memory:
            memory[key] = compute(self, *arguments)
        return memory[key]

    def recheck(self, fallback_name: str) -> None:
        """Forget what was remembered if the features have been changed in place."""
        if self.x is not None and (latest := checksum(self.x)) != self._checksum:
            with _naming(self.name or fallback_name):
                checked_features(self.x)
            self._memory, self._checksum = {}, latest


@contextmanager
def _naming(name: str | None) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        subject = "Dataset" if name is None else f"Dataset {name!r}"
        raise ValueError(f"{subject}: {error}") from error.__cause__
