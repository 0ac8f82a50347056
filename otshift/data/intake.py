"""From any container or file to the parts of a dataset: open it, settle its columns, read it."""

import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from otshift.data import categories
from otshift.data.contents import Contents, finish
from otshift.data.embedding import Embedding
from otshift.data.labels import NotClassesError, as_array
from otshift.data.names import Columns, are_comparable, matched
from otshift.data.reading import DEFAULTS, DIALECT, Reading, is_path
from otshift.data.roles import Roles
from otshift.data.sources.frames import is_frame
from otshift.data.sources.huggingface import HuggingFace
from otshift.data.sources.loaders import Examples
from otshift.data.sources.opening import is_array, open_source
from otshift.data.sources.source import Source, Whole
from otshift.data.spelling import as_typed
from otshift.data.values import NUMBERS, as_numbers, length
from otshift.data.vectors import Vectors
from otshift.runtime.progress import stage
from otshift.runtime.randomness import own_randomness


class Intake:
    """One dataset that has been opened but not read, so that mistakes in options show at once."""

    def __init__(
        self,
        x: Any,
        y: Any,
        weights: Any,
        reading: Reading,
        needs_label: bool = True,
        expected: Sequence[Hashable] = (),
        labels_only: bool = False,
    ) -> None:
        """With `x` None, `y` is any container or file. Then, too, no features are read."""
        self._x, self._y, self._weights, self._reading = x, y, weights, reading
        self._labels_only, self._source = labels_only or x is None, None
        self._labels = Contents()  # Of a file that has only labels.
        self.used: set[Hashable] = set()  # The options that this dataset takes up.
        self.has_label = False  # Whether a column is known to hold the labels.
        self.inputs: Columns = ()  # The names of the feature columns, before any embedding.
        if x is None and y is not None and is_array(y) and reading.drop_incomplete:
            x, self._y = Whole({"label": as_array(y)}, "label"), None
        elif x is None:
            if y is None or is_array(y) or (is_frame(y) and not reading.named):
                return
            x, self._y = y, None
        elif y is not None:
            self._read_label_file(y)
            if not isinstance(reading.label, str) or is_array(x):
                reading = replace(reading, label=None)
        if reading == DEFAULTS and isinstance(x, np.ndarray) and x.dtype.kind in "biuf":
            return
        source = self._source = x if isinstance(x, Source) else open_source(x, reading, expected)
        roles = Roles.of(source, reading, needs_label and self._y is None)
        lacks_one = not needs_label and len(roles.features) == len(expected) - 1
        if lacks_one and isinstance(reading.label, int):  # Then a feature is at that position.
            roles = Roles.of(source, replace(reading, label=None), False)
        self._roles, self.has_label = roles, roles.label is not None
        if self._labels_only:
            roles.keep_only_labels(source, given=self._y is not None)
        elif not roles.features and not roles.one_hot:
            raise ValueError("it has no columns left for features.")
        self._opaque = roles.opaque(source, reading)
        self.used |= {*source.dialect, *roles.used}
        self.inputs = () if source.bare else tuple(roles.features)

    def _read_label_file(self, y: Any) -> None:
        if is_path(y):
            own = {name: getattr(self._reading, name) for name in (*DIALECT, "label", "label_text")}
            with naming(name_of(y), "its labels in"):
                intake = Intake(None, y, None, replace(DEFAULTS, **own), needs_label=False)
                self._labels, self.used = intake.read(), intake.used
            self._y = self._labels.y

    def align(self, like: Columns, owners: tuple[str, str]) -> None:
        """Read the feature columns in the order that the other dataset has.

        A lone column may be a matrix or a text, whose name means nothing.
        """
        own = self.inputs
        if min(len(like), len(own)) > 1 and like != own and are_comparable(like, own):
            self._roles.features = [own[k] for k in matched(own, like, owners)]

    def ignore_labels(self) -> None:
        self._y = None
        if self._source is not None:
            self._roles.label = None

    def read(self, embedding: Embedding | None = None) -> Contents:
        source, reading = self._source, self._reading
        if source is None:
            return replace(self._labels, x=self._x, y=self._y, weights=self._weights)
        if reading.embed is not None and (embedding is None or embedding.of is not reading.embed):
            embedding = Embedding(reading.embed, reading.batch_size)
        runs_users_code = embedding is not None or isinstance(source, Examples | HuggingFace)
        with own_randomness(1) if runs_users_code else nullcontext():
            contents, kinds, incomplete = self._gathered(source, embedding)
        finish(contents, source, reading, self._roles.label, kinds, incomplete, self._labels_only)
        if self._labels_only and contents.y is None:  # Then its columns are probabilities.
            names = [
                as_typed(name, "exact", "." if source.textual else None)
                for name in contents.columns
            ]
            contents = replace(
                contents, x=None, y=contents.x, classes=tuple(names) or None, columns=()
            )
        return contents

    def _gathered(
        self, source: Source, embedding: Embedding | None
    ) -> tuple[Contents, dict[Hashable, Any], list[int]]:
        """Return the features, the columns of labels and categories, and the incomplete rows."""
        roles, lenient = self._roles, self._reading.drop_incomplete
        features, weights = roles.features, [] if roles.weights is None else [roles.weights]
        label = [] if roles.label is None or self._y is not None else [roles.label]
        parts: dict[Hashable, list[Any]] = {name: [] for name in label + roles.one_hot}
        notes = *source.notes, *roles.notes, *self._labels.notes
        contents = replace(self._labels, y=self._y, weights=self._weights, notes=notes)
        if (
            isinstance(source, Whole)
            and len(features) == 1
            and not (embedding or roles.one_hot or lenient)
        ):
            lone = source.columns[features[0]]
            if source.bare or (
                getattr(lone, "ndim", 1) > 1 and source.kind(features[0]) == NUMBERS
            ):
                contents.x, features = as_numbers(lone), []  # As it is, with no copy.
        vectors = Vectors(source, features, self._opaque, embedding, lenient)
        masses = Vectors(source, weights, [], None, lenient)
        in_batches = features
        if features and embedding is None and (matrix := source.matrix(features)) is not None:
            vectors.take(matrix)
            in_batches = []
        numbers = [name for name in in_batches + weights if name not in self._opaque]
        show, count = stage("reading" if source.length else "", source.length or 0), 0
        wanted = [*numbers, *self._opaque, *parts]
        for batch in source.batches(numbers, [*self._opaque, *parts]) if wanted else ():
            if not (rows := _common_length(batch, wanted)):
                continue
            for columns, gatherer in ((in_batches, vectors), (weights, masses)):
                if columns:
                    gatherer.add(batch)
            for name, gathered in parts.items():
                gathered.append(categories.as_part(batch[name]))
            show(count := count + rows)
        if wanted and not count:
            raise ValueError("it has no rows.")
        if features:
            (contents.x, contents.columns), contents.checked = vectors.finished(), vectors.checked
        elif roles.one_hot:
            contents.x = np.zeros((count, 0), np.float32)
        if contents.weights is None:
            contents.weights = masses.finished()[0] if weights else source.weights
        kinds = {name: categories.joined(gathered) for name, gathered in parts.items()}
        return contents, kinds, vectors.incomplete + masses.incomplete


def name_of(data: Any) -> str | None:
    return os.fspath(data) if is_path(data) else None


@contextmanager
def naming(name: str | None, noun: str = "Dataset") -> Iterator[None]:
    """Say which dataset an error is about."""
    try:
        yield
    except ValueError as error:
        subject = noun if name is None else f"{noun} {name!r}"
        kind = NotClassesError if isinstance(error, NotClassesError) else ValueError
        raise kind(f"{subject}: {error}").with_traceback(error.__traceback__) from error.__cause__


def _common_length(batch: Any, names: list[Hashable]) -> int:
    lengths = {length(batch[name]): name for name in names}
    if len(lengths) > 1:
        (count, name), (other_count, other) = list(lengths.items())[:2]
        raise ValueError(f"{name!r} has {count} rows, but {other!r} has {other_count}.")
    return next(iter(lengths))
