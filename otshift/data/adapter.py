"""The one way in: whatever users pass for a dataset becomes a `Dataset` here."""

import math
from collections.abc import Hashable, Mapping, Sequence, Sized
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from otshift.data.dataset import Dataset
from otshift.data.embedding import Embedding
from otshift.data.intake import Intake, name_of, naming
from otshift.data.labels import NotClassesError
from otshift.data.lazy import is_dense_floats
from otshift.data.limits import Size
from otshift.data.names import Columns, find
from otshift.data.reading import DEFAULTS, Reading, is_path
from otshift.data.sources.opening import SUFFIXES, is_array
from otshift.data.sources.source import Bare, Matrix, Source
from otshift.data.sources.stored import mapped
from otshift.data.spelling import check_case
from otshift.data.values import depth, length
from otshift.errors import option

UNLABELLED = "For a target without labels, use otshift.estimate_priors(source, target)."


def load(path: Any, label: Hashable = None, **options: Any) -> Dataset:
    """Read a file or a folder of images into a `Dataset`.

    Files are CSV, TSV and JSON Lines (also gzipped), Parquet, `.npz` and `.npy`. Nothing is ever
    unpickled. Every function that takes datasets takes paths too, and these options, from `label`
    to `header`. A column is given by its name, in any letter case, or by its position.

    Parameters
    ----------
    path : str or path
    label : column, optional
        The labels. An `.npz` file's default is `y`, and a folder's is the folder of each image.
    weights : column, optional
    features : list of columns, optional
        By default, all columns that have no other role, except an index that pandas saved.
    drop : list of columns, optional
        Columns to leave out.
    one_hot : list of columns, optional
        Categories, each of which becomes a feature that is 0 or 1.
    drop_incomplete : bool
        Whether to leave out rows with an empty or broken cell. By default they are an error.
    label_text : {"checked", "lower", "exact"}
        By default, a file's labels lose stray spaces, and it is an error if two differ only in
        letter case or a final point, or if one looks like no class, as "NA" does. "lower" merges
        such twins. "exact" takes every label as written.
    embed : function, torch module or str, optional
        Turns batches of rows, texts or images into vectors. A string names a Hugging Face model.
    batch_size : int
        The rows that `embed` gets at a time.
    sep, decimal, thousands : str, optional
        A text file's separator, which is otherwise found, and the marks in its numbers.
    encoding : str, optional
        Of a text file that is not UTF-8.
    skip : int, optional
        The lines above the header, which are otherwise found.
    header : bool, optional
        Whether the first row names the columns, which is otherwise found.
    classes, name
        As for `Dataset`.

    Raises
    ------
    ValueError
        If the file is broken or ambiguous. The message names the place, and the option to pass.

    Returns
    -------
    Dataset
        Its `notes` say what was left out.
    """
    return Dataset(path, label=label, **options)


class Adapter:
    """Reads the datasets of one call alike: the same options, and columns in the same order."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.reading = reading = Reading.checked(options)
        self._embedding = (
            None if reading.embed is None else Embedding(reading.embed, reading.batch_size)
        )
        self.first: tuple[str, Columns] | None = None  # A dataset's name and feature columns.

    def with_features(
        self,
        sides: Mapping[str, Any],
        *,
        optional_labels: Sequence[str] = (),
        unlabelled: Sequence[str] = (),
        align: bool = True,
        overrides: Mapping[str, Mapping[str, Any]] = {},
    ) -> list[Dataset]:
        """Return a dataset for each argument, by its name. All are opened before any is read.

        The arguments in `optional_labels` may lack the `label` column, and that of the `unlabelled`
        is not even read. `overrides` are options for one argument alone.
        """
        opened, used, later = [], set[Hashable](), self.first is not None
        for argument, data in sides.items():
            x, y = data if _is_pair(data) else (data, None)
            name = data.name or argument if isinstance(data, Dataset) else name_of(x) or argument
            if (x.stored if isinstance(x, Dataset) else x) is None:
                raise ValueError(f"Dataset {name!r} has no features.")
            own = overrides.get(argument)
            reading = Reading.checked({**vars(self.reading), **own}) if own else self.reading
            with naming(name):
                intake = self._opened(
                    x, y, reading, argument not in (*optional_labels, *unlabelled)
                )
                if intake is not None and argument in unlabelled:
                    intake.ignore_labels()
                if own and intake is not None:
                    Reading.checked(own).check_used(intake.used)
            if intake is not None:
                used |= intake.used
                if align and self.first is not None:
                    intake.align(self.first[1], (self.first[0], name))
            if self.first is None:  # A dataset's columns are no longer those of its file.
                self.first = name, () if intake is None else intake.inputs
            opened.append((x, intake, name))
        if not later:
            self.reading.check_used(used)
        return [self._read(*side) for side in opened]

    def with_labels(self, sides: Mapping[str, Any]) -> list[Dataset]:
        """Return each argument's labels or probability rows. No features are read."""
        if self._embedding is not None:
            raise ValueError(f"{option('embed')} would be ignored, since features play no part.")
        datasets, used = [], set[Hashable]()
        for argument, data in sides.items():
            if not isinstance(data, Dataset):
                data = self._labels(data, argument, used)
            if data.y is None:
                raise ValueError(f"Dataset {data.name or argument!r} has no labels. {UNLABELLED}")
            datasets.append(data)
        self.reading.check_used(used)
        check_spelling(*datasets)
        return datasets

    def _opened(self, x: Any, y: Any, reading: Reading, needs_label: bool) -> Intake | None:
        """Return None for a `Dataset` that the options leave as it is."""
        if not isinstance(x, Dataset):
            return Intake(x, y, None, reading, needs_label, self.first[1] if self.first else ())
        if any(find(name, x.columns) is not None for name in reading.one_hot):
            raise ValueError("it is already read. Give one_hot= to Dataset or load instead.")
        drop = tuple(name for name in reading.drop if find(name, x.columns) is not None)
        own = replace(
            DEFAULTS, drop=drop, features=reading.features if x.columns else (), embed=reading.embed
        )
        if own == DEFAULTS:
            return None
        rows = x.x.reshape(len(x), *x.row_shape) if len(x.row_shape) > 1 else x.stored
        source: Source = Matrix(x.x, x.columns) if x.columns else Bare(rows)
        return Intake(source, None, None, own)

    def _read(self, x: Any, intake: Intake | None, name: str) -> Dataset:
        if intake is None:
            x.recheck(name)
            return x
        with naming(name):
            contents = intake.read(self._embedding)
        dataset = Dataset(contents, name=name)
        return (
            x.with_features(dataset.stored, dataset.columns) if isinstance(x, Dataset) else dataset
        )

    def _for_values(self) -> Reading:
        return replace(DEFAULTS, drop_incomplete=self.reading.drop_incomplete)

    def _labels(self, data: Any, argument: str, used: set[Hashable]) -> Dataset:
        x, labels = data if _is_pair(data) else (None, data)
        name = name_of(labels) or argument
        if labels is None and x is not None:
            raise ValueError(f"Dataset {name!r} has no labels. {UNLABELLED}")
        with naming(name):
            weighted = self.reading.weights is not None and not is_array(x)
            own = self.reading if x is None or is_path(labels) or weighted else self._for_values()
            intake = Intake(x if weighted else None, labels, None, own, labels_only=True)
            contents = intake.read()
        try:
            dataset = Dataset(contents, name=name)
        except ValueError as error:
            like_features = depth(contents.y) > 1 or isinstance(error, NotClassesError)
            if x is not None or intake.has_label or not like_features:
                raise
            mend = "" if is_array(data) else f" Name the labels with {option('label')}."
            raise ValueError(f"{error} Are these features?{mend} {UNLABELLED}") from error.__cause__
        used |= intake.used
        count = length(x) if depth(x) else len(dataset)
        dropped = self.reading.drop_incomplete and dataset.notes and len(dataset) < count
        if count != len(dataset) and not dropped:
            raise ValueError(
                f"Dataset {name!r}: it has {count} rows of features but {len(dataset)} labels."
            )
        return dataset


def foreseen(sides: Mapping[str, Any], options: Mapping[str, Any]) -> list[Size]:
    """Return the sizes of arrays and of large `.npy` files, whose reading alone could take long.

    Anything else counts as empty, and so does everything if options could change its shape.
    """
    plain = all(value is None for value in options.values())
    sizes = []
    for argument, data in sides.items():
        x = data[0] if _is_pair(data) else data
        name, x = name_of(x) or argument, mapped(Path(x).expanduser()) if is_path(x) else x
        if plain and isinstance(x, np.ndarray) and x.ndim and x.dtype.kind in "biuf":
            sizes.append(Size(name, len(x), math.prod(x.shape[1:]), lazy=not is_dense_floats(x)))
        else:
            sizes.append(Size(name, 0))
    return sizes


def check_spelling(*datasets: Dataset) -> None:
    """Refuse labels from files that would match but for their letter case."""
    for a, b in combinations({(side.classes, side.typed): side for side in datasets}.values(), 2):
        if a.typed or b.typed:
            alone = {*a.classes} ^ {*b.classes}
            names = [name for name in a.classes + b.classes if name in alone]
            check_case(names, "Labels are matched by name, but the two datasets have")


def _is_pair(data: Any) -> bool:
    """Tell `(x, y)` from two rows. A list is a pair only if `x` is nested deeper than `y`."""
    if not isinstance(data, tuple | list) or len(data) != 2:
        return False
    x, y = map(depth, data)
    if isinstance(data, list):
        return x > y > 0
    if is_path(data[0]):
        return y > 0 or Path(data[0]).suffix.lower() in SUFFIXES  # Or else two labels.
    return x > 0 or data[0] is None or (isinstance(data[0], Sized) and not _is_one_value(data[0]))


def _is_one_value(value: Any) -> bool:
    return isinstance(value, bytes) or getattr(value, "shape", None) == ()
