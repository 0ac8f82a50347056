"""A column of labels or of categories: gathered from batches, named, and coded as one-hot."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from otshift.data.labels import Classes, Coded, as_array, encoded, is_no_label
from otshift.data.limits import check_dense
from otshift.data.names import Indicator, key
from otshift.data.reading import Reading
from otshift.data.sources.source import Source
from otshift.data.spelling import as_typed, check_case, is_no_value
from otshift.data.values import NUMBERS, arrow_kind, as_numbers, is_arrow
from otshift.errors import option

Part = Coded | np.ndarray  # An array may also be rows of probabilities.


def as_part(values: Any) -> Part:
    """Return one batch's values, in memory of their own, so that the batch can be freed."""
    if not is_arrow(values):
        return np.array(as_array(values))
    values = values.combine_chunks() if hasattr(values, "chunks") else values
    are_rows = hasattr(values.type, "value_type")
    if arrow_kind(values.type) == NUMBERS and (are_rows or not values.null_count):
        return np.array(as_numbers(values))
    encoding = values if hasattr(values, "dictionary") else values.dictionary_encode()
    names, places = encoding.dictionary.to_pylist(), encoding.indices
    if places.null_count:
        places = places.cast("int64").fill_null(len(names))
    return Coded(places.to_numpy().astype(np.intp), [*names, None])


def joined(parts: list[Part]) -> Part:
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if len(arrays) == len(parts):
        whole = np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
        return Coded.of(whole.ravel()) if whole.size == len(whole) else whole
    coded = [part if isinstance(part, Coded) else Coded.of(part.ravel()) for part in parts]
    if len(coded) == 1:
        return coded[0]
    starts = np.cumsum([0] + [len(part.values) for part in coded]).tolist()
    codes = [part.codes + start for part, start in zip(coded, starts, strict=False)]
    return Coded(np.concatenate(codes), [value for part in coded for value in part.values])


def cleaned(
    labels: Coded, source: Source, column: Hashable, reading: Reading
) -> tuple[Coded, Classes | None]:
    """Return labels under their classes' names, with None for no label, and any list of classes."""
    values, used = labels.values, labels.used()
    if (names := source.class_names(column)) is not None:
        classes, found = _distinct(names), [values[k] for k in used]
        if all(value in classes for value in found):
            return labels, classes
        if all(value is None or value in range(-1, len(classes)) for value in found):
            by_place: dict[Any, Hashable] = dict(enumerate(classes))  # -1 marks no label.
            return labels.renamed([by_place.get(value) for value in values]), classes
    if source.in_file:
        decimal = reading.decimal if source.spells_numbers(column) else None
        typed = {text: as_typed(text, reading.label_text, decimal) for text in set(values)}
        if source.textual and reading.label_text != "exact":
            spelled = set(typed.values())
            for text, label in typed.items():
                if is_no_value(label, spelled) or _is_header(labels, text, source, column):
                    typed[text] = None
        values = [typed[text] for text in values]
        if reading.label_text == "checked":
            check_case((values[k] for k in used), f"its column {column!r} has")
    return labels.renamed(values), None


def _is_header(labels: Coded, text: Any, source: Source, column: Hashable) -> bool:
    """Tell a repeated header from a class that is named like its column, as "spam" may be."""
    if text is None or key(text) != key(column):
        return False
    rows = labels.rows_with([k for k, value in enumerate(labels.values) if value == text])
    others = [name for name in source.names if name != column][-1:]
    cells = (source.cell(int(row), name)[1] == name for row in rows[:1] for name in others)
    return any(cells) if others else len(rows) < len(labels) / 100


def rows_without(labels: Coded) -> np.ndarray:
    return labels.rows_with([k for k in labels.used() if is_no_label(labels.values[k])])


def one_hot(x: np.ndarray, columns: dict[Hashable, Coded]) -> tuple[np.ndarray, list[Indicator]]:
    """Return the features with a column of 0 and 1 added for each category, and those names."""
    coded = {column: encoded(values) for column, values in columns.items()}
    names = [Indicator.of(column, v) for column, (_, found) in coded.items() for v in found]
    start = x.shape[1]
    mend = f"Leave IDs and other columns of many categories out with {option('drop')}"
    check_dense(len(x), start + len(names), x.dtype, mend)
    wider = np.zeros((len(x), start + len(names)), x.dtype)
    wider[:, :start] = x
    for codes, categories in coded.values():
        wider[np.arange(len(x)), start + codes] = 1
        start += len(categories)
    return wider, names


def _distinct(names: Sequence[Hashable]) -> Classes:
    """Tell apart classes that share a name, as ImageNet's two cranes do."""
    counts = Counter(names)
    return tuple(name if counts[name] == 1 else f"{name} ({k})" for k, name in enumerate(names))
