"""The limits of size, and what each kind of call needs of memory. `docs/limits.md` states them.

The needs are on the low side, so as to refuse only what could not run.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from otshift.errors import option
from otshift.runtime.memory import spare_bytes

MOST_ROWS = 10**9
MOST_COLUMNS = 10**7
MOST_ROW_PAIRS = 10**14
MOST_CLASS_PAIRS = 10**8
MOST_PRIOR_CLASSES = 2000
MOST_DATASETS = 5000

SURE_TO_FIT = 2**26  # For fewer bytes, the system is not asked.
ROW_BYTES = 500  # What a solver keeps for each row, beside its features.

FEWER_ROWS = "Take a sample of the rows"
FEWER_CLASSES = "Merge some classes, or check that the labels are not IDs"


class Size(NamedTuple):
    name: str
    rows: int
    columns: int = 0
    classes: int = 0
    lazy: bool = False  # Whether its features are still to be made dense.


def check_rows(count: int) -> None:
    if count > MOST_ROWS:
        raise ValueError(f"its {count:,} rows are past the limit of {MOST_ROWS:,}. {FEWER_ROWS}.")
    if 16 * count > SURE_TO_FIT:
        _check_memory(16 * count, f"Keeping track of {count:,} rows", FEWER_ROWS)


def check_dense(rows: int, columns: int, dtype: Any, mend: str = "") -> None:
    """Refuse to make an array of features that would not fit."""
    if (needed := rows * columns * np.dtype(dtype).itemsize) > SURE_TO_FIT:
        mend = mend or (
            f"{FEWER_ROWS}. Features can also be reduced with {option('embed')}, or stay "
            f"memory-mapped or sparse with {option('max_samples')}"
        )
        _check_memory(needed, f"A dense array of {rows:,} rows and {columns:,} columns", mend)


def check_class_pairs(count: int, other: int) -> None:
    if count * other > MOST_CLASS_PAIRS:
        raise ValueError(
            f"{count:,} by {other:,} classes is past the limit of {MOST_CLASS_PAIRS:,} pairs. "
            f"{FEWER_CLASSES}."
        )


def check_distance(
    sides: Sequence[Size], most_rows: int | None, debiased: bool, copied: bool
) -> None:
    """Check two sides of an OTDD. If `copied`, the solver copies their features in main memory.

    Debiasing also compares each side with itself.
    """
    sample = f"Move fewer rows with {option('max_samples')}"
    moved = [min(side.rows, most_rows or side.rows) for side in sides]
    classes = [side.classes for side in sides]
    row_pair, class_pair = ([max(n)] * 2 if debiased else n for n in (moved, classes))
    _check_columns(sides)
    _check_row_pairs(row_pair, sample)
    check_class_pairs(*class_pair)
    for_rows = sum(
        rows * (ROW_BYTES + 4 * side.columns * (copied + (side.lazy or rows < side.rows)))
        for side, rows in zip(sides, moved, strict=True)
    )
    for_classes = 56 * class_pair[0] * class_pair[1] + 32 * sum(classes) * sides[0].columns
    if for_rows + for_classes > SURE_TO_FIT:
        mend = f"{sample if for_rows > for_classes else FEWER_CLASSES}, or {_fewer_columns()}"
        _check_memory(for_rows + for_classes, f"Comparing {_described(sides)}", mend)


def check_factors(entries: int) -> None:
    mend = f"Use {option('method', 'diagonal')}, or {_fewer_columns()}"
    _check_memory(8 * entries, "Keeping each class's covariance", mend)


def check_shift(points: Sequence[int], classes: int, debiased: bool) -> None:
    """Check a label shift between this many points of the simplex on each side."""
    _check_row_pairs([max(points)] * 2 if debiased else points, FEWER_ROWS)
    what = f"The label shift of {points[0]:,} and {points[1]:,} rows over {classes:,} classes"
    mend = f"{FEWER_ROWS}, merge some classes, or use hard labels on both sides"
    _check_memory(sum(points) * (ROW_BYTES + 32 * classes), what, mend)


def check_labeler(sides: Sequence[Size]) -> None:
    for side in sides:
        _check_learning(side, 24)


def check_priors(classes: int, source: Size | None = None, target: Size | None = None) -> None:
    if source and not 2 <= classes <= MOST_PRIOR_CLASSES:
        raise ValueError(
            f"Priors can be estimated for 2 to {MOST_PRIOR_CLASSES:,} classes, but Dataset "
            f"{source.name!r} has {classes:,}." + f" {FEWER_CLASSES}." * (classes > 2)
        )
    for side in filter(None, (source, target)):
        _check_learning(side._replace(classes=classes), 40)


def check_pool(sides: Sequence[Size]) -> None:
    """The permutation test holds all rows, and a split of them."""
    needed = sum(8 * side.rows * side.columns for side in sides)
    _check_memory(needed, f"Pooling {_described(sides)}", f"{FEWER_ROWS}, or {_fewer_columns()}")


def check_matrix(count: int) -> None:
    if count > MOST_DATASETS:
        raise ValueError(
            f"A matrix of {count:,} datasets is past the limit of {MOST_DATASETS:,}. Split them "
            "up, or rank them against one target."
        )


def _check_learning(side: Size, probability_bytes: int) -> None:
    _check_columns([side])
    needed = side.rows * (probability_bytes * side.classes + 4 * side.columns * side.lazy)
    mend = f"{FEWER_ROWS}, merge some classes, or {_fewer_columns()}"
    _check_memory(needed, f"Classifying {_described([side])}", mend)


def _check_columns(sides: Sequence[Size]) -> None:
    for side in sides:
        if side.columns > MOST_COLUMNS:
            raise ValueError(
                f"Dataset {side.name!r}: its {side.columns:,} columns are past the limit of "
                f"{MOST_COLUMNS:,}. Choose some, or {_fewer_columns()}."
            )


def _check_row_pairs(rows: Sequence[int], mend: str) -> None:
    if rows[0] * rows[1] > MOST_ROW_PAIRS:
        raise ValueError(
            f"{rows[0]:,} by {rows[1]:,} rows is past the limit of {MOST_ROW_PAIRS:.0e} pairs. "
            f"{mend}."
        )


def _check_memory(needed: int, what: str, mend: str) -> None:
    if needed > SURE_TO_FIT and needed > (spare := spare_bytes()):
        raise MemoryError(
            f"{what} needs at least {needed / 1e9:,.1f} GB of memory, but only "
            f"{spare / 1e9:,.1f} GB is left. {mend}."
        )


def _fewer_columns() -> str:
    return f"reduce the columns with {option('embed')}"


def _described(sides: Sequence[Size]) -> str:
    def counts(side: Size) -> str:
        named = zip(side[1:4], ("rows", "columns", "classes"), strict=True)
        return ", ".join(f"{count:,} {noun}" for count, noun in named if count)

    return " and ".join(f"{side.name!r} ({counts(side)})" for side in sides)
