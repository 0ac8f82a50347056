"""What every container and file looks like to the adapter."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from otshift.arrays import Floats
from otshift.data.lazy import dense_floats
from otshift.data.values import kind_of

Batch = Mapping[Hashable, Any]  # For each column: an array, a tensor, an Arrow array or a list.

BATCH_CELLS = 2**20


class Source:
    """Named columns. Opening a source is quick, and `batches` does the reading."""

    names: list[Hashable]
    label: Hashable = None  # The column that holds the labels by convention.
    features: Sequence[Hashable] | None = None  # The same for features. None is all the others.
    indexes: Sequence[Any] = ()  # The columns that are known to be an index.
    length: int | None = None
    notes: tuple[str, ...] = ()  # What was left out, for the user to see.
    weights: Any = None  # Of the rows, if the container has its own.
    in_file = False  # Then labels may have been typed by hand.
    textual = False  # Then cells are text, and may hold marks for no value.
    bare = False  # An array, whose one column has no name.
    dialect: tuple[str, ...] = ()  # The options for text files that it takes.
    header_advice = ""  # For when a column is not found.

    def kind(self, name: Hashable) -> str:
        """Return `NUMBERS`, or what else the column holds."""
        raise NotImplementedError

    def batches(self, numbers: list[Hashable], others: list[Hashable]) -> Iterator[Batch]:
        """Yield all rows of some columns: those wanted as numbers, and the rest as they are."""
        raise NotImplementedError

    def matrix(self, names: list[Hashable]) -> Floats | None:
        """Return these columns side by side, if each is one number and that beats `batches`."""
        return None

    def class_names(self, name: Hashable) -> Sequence[Hashable] | None:
        """Return the names that a column's integers stand for."""
        return None

    def is_index(self, name: Hashable) -> bool:
        """Tell whether pandas saved its index as this column."""
        if name in self.indexes or name == "" == self.names[0]:  # polars gives it no name.
            return True
        if str(name).startswith("Unnamed: "):
            before = self.names[: self.names.index(name)]
            return all(str(other).startswith("Unnamed: ") for other in before)
        return str(name).startswith("__index_level_")

    def spells_numbers(self, name: Hashable) -> bool:
        """Tell whether this column's numbers come as text."""
        return self.textual

    def cell(self, row: int, name: Hashable) -> tuple[str, str | None]:
        """Return where a row is, for a message, and the cell's text if it has any."""
        return f"row {row}", None

    def advice(self, text: str) -> str:
        """Return a sentence on the option that would make this text a number."""
        return ""


class Whole(Source):
    """Columns that are at hand, by name."""

    def __init__(
        self,
        columns: Batch,
        label: Hashable = None,
        features: Sequence[Hashable] | None = None,
        classes: Sequence[Hashable] | None = None,
    ) -> None:
        self.columns, self.names = columns, list(columns)
        self.label, self.features, self._classes = label, features, classes

    def add_labels(self, name: Hashable, labels: Any, classes: Sequence[Hashable] | None) -> None:
        self.columns, self.names = {**self.columns, name: labels}, [*self.names, name]
        self.label, self.features, self._classes = name, self.names[:-1], classes

    def kind(self, name: Hashable) -> str:
        return kind_of(self.columns[name])

    def batches(self, numbers: list[Hashable], others: list[Hashable]) -> Iterator[Batch]:
        yield {name: self.columns[name] for name in numbers + others}

    def class_names(self, name: Hashable) -> Sequence[Hashable] | None:
        return self._classes if name == self.label else None


class Bare(Whole):
    bare = True

    def __init__(self, x: Any) -> None:
        super().__init__({"x": x})


class Matrix(Whole):
    """The columns of a 2-D array, by name."""

    def __init__(self, x: Any, names: Sequence[Hashable]) -> None:
        super().__init__({name: x[:, k] for k, name in enumerate(names)})
        self._x, self._own = x, list(names)

    def matrix(self, names: list[Hashable]) -> Floats | None:
        plain = isinstance(self._x, np.ndarray) and self._x.dtype.kind in "biuf"
        return dense_floats(self._x) if plain and names == self._own else None
