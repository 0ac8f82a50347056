"""The parts of a dataset once they are read, and the last steps that need all of its rows."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from otshift.data import categories
from otshift.data.features import as_floats
from otshift.data.labels import Classes, Coded
from otshift.data.names import Columns
from otshift.data.reading import Reading
from otshift.data.sources.source import Source
from otshift.errors import option


@dataclass
class Contents:
    """What `Dataset` checks and keeps."""

    x: Any = None
    y: Any = None
    weights: Any = None
    classes: Classes | None = None
    columns: Columns = ()
    notes: tuple[str, ...] = ()
    typed: bool = False  # Whether the labels came from a file, and their letter case is in doubt.
    checked: bool = False  # Whether the features are known to be finite and of a workable size.


def finish(
    contents: Contents, source: Source, reading: Reading, label: Hashable,
    kinds: dict[Hashable, Any], incomplete: list[int], needs_labels: bool,
) -> None:  # fmt: skip
    """Name the labels, leave out or refuse incomplete rows, and add the one-hot columns."""
    for name, values in list(kinds.items()):
        if not isinstance(values, Coded):
            continue
        kinds[name], classes = categories.cleaned(values, source, name, reading)
        rows = categories.rows_without(kinds[name])
        if name == label and len(rows) == len(values) and not needs_labels:
            del kinds[name]
            contents.notes += (f"its column {name!r} has no labels",)
            continue
        contents.classes = classes if name == label else contents.classes
        if len(rows) and not reading.drop_incomplete:
            raise _no_value(source, int(rows[0]), name)
        incomplete += rows.tolist()
    if label in kinds:
        contents.y = kinds.pop(label)
        contents.typed = source.in_file and reading.label_text == "checked"
    elif reading.drop_incomplete and contents.y is not None:
        if not isinstance(contents.y, Coded):
            contents.y = categories.joined([categories.as_part(contents.y)])
        if isinstance(contents.y, Coded):
            incomplete += categories.rows_without(contents.y).tolist()
    if incomplete:
        kept = _keep_complete(contents, incomplete)
        kinds = {name: values[kept] for name, values in kinds.items()}
    if kinds:
        x = contents.x.reshape(len(contents.x), contents.x[:1].size)
        contents.x, names = categories.one_hot(x, kinds)
        contents.columns = (*(contents.columns or range(x.shape[1])), *names)


def _keep_complete(contents: Contents, incomplete: list[int]) -> np.ndarray:
    if contents.weights is not None:
        contents.weights = as_floats(contents.weights, "weights")
    parts = {name: getattr(contents, name) for name in ("x", "y", "weights")}
    counts = {len(part) for part in parts.values() if part is not None}
    if len(counts) > 1:
        raise ValueError(f"its features, labels and weights differ in length: {sorted(counts)}.")
    kept = np.ones(counts.pop(), bool)
    kept[incomplete] = False
    if not kept.any():
        raise ValueError(
            f"every row is incomplete. Without {option('drop_incomplete', True)}, see why."
        )
    for name, part in parts.items():
        setattr(contents, name, None if part is None else part[kept])
    note = f"left out {len(kept) - kept.sum():,} of {len(kept):,} rows as incomplete"
    contents.notes += (note,)
    return kept


def _no_value(source: Source, row: int, name: Hashable) -> ValueError:
    where, text = source.cell(row, name)
    rows = f"leave such rows out with {option('drop_incomplete', True)}"
    if not text:
        return ValueError(
            f"{where} has a missing value in the column {name!r}. Fill it in, or {rows}."
        )
    return ValueError(
        f"{where} has {text!r} in the column {name!r}, which looks like no class. Mend it, {rows}, "
        f"or take it as written with {option('label_text', 'exact')}."
    )
