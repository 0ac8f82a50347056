"""Columns by name: finding the ones that options name, and matching those of two datasets."""

import math
import unicodedata
from collections.abc import Hashable, Iterable, Sequence

from otshift.errors import option

Columns = tuple[Hashable, ...]


class Indicator(str):
    """The name of a one-hot column. A dataset that lacks it has zeros there."""

    __slots__ = ()

    @classmethod
    def of(cls, column: Hashable, category: Hashable) -> "Indicator":
        whole = isinstance(category, bool | float) and float(category).is_integer()
        return cls(f"{key(column)}={int(category) if whole else category}")  # type: ignore[call-overload]

    @property
    def column(self) -> str:
        return self.partition("=")[0]


def key(name: Hashable) -> str:
    """Return what is the same however a name was typed."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def named(names: Iterable[Hashable]) -> Columns:
    """Return the names, unless they are only 0, 1, 2 and so on."""
    names = tuple(names)
    return () if names == tuple(range(len(names))) else names


def find(wanted: Hashable, names: Sequence[Hashable]) -> Hashable:
    """Return the column of that name, in any letter case, or at that position. Or else None."""
    if wanted in names:
        return names[names.index(wanted)]
    spelling = key(wanted)
    alike = [name for name in names if key(name) == spelling]
    if len(alike) > 1:
        raise ValueError(f"{wanted!r} could be the column {alike[0]!r} or {alike[1]!r}.")
    if alike or isinstance(wanted, str) or not hasattr(wanted, "__index__"):
        return alike[0] if alike else None
    position = wanted.__index__()
    most = 0 if any(str(name).isdecimal() for name in names) else len(names)
    return names[position] if -len(names) <= position < most else None


def matched(columns: Columns, like: Columns, owners: tuple[str, str]) -> list[int]:
    """Return the place in `columns` of each of `like`, or -1 for a one-hot column that it lacks.

    `owners` name the datasets of `like` and of `columns`. Any other unmatched column is an error.
    """
    exact = {name: k for k, name in enumerate(columns)}
    taken = set(like)
    loose = {key(name): k for name, k in exact.items() if name not in taken}
    places = [exact[name] if name in exact else loose.pop(key(name), -1) for name in like]
    for name, k in zip(like, places, strict=True):
        if k >= 0 and isinstance(name, Indicator) and name != columns[k]:
            raise ValueError(
                f"{owners[0]!r} has {name!r} and {owners[1]!r} has {columns[k]!r}. Spell them "
                f"alike or, for files, pass {option('label_text', 'lower')}."
            )
    found = set(places)
    alone = (
        _unmatched([name for name, k in zip(like, places, strict=True) if k < 0], columns),
        _unmatched([name for k, name in enumerate(columns) if k not in found], like),
    )
    if any(alone):
        lacking = " and ".join(
            f"only {owner!r} has {describe_columns(names)}"
            for owner, names in zip(owners, alone, strict=True)
            if names
        )
        names = [*alone[0], *alone[1]]
        mend = option("drop", names) if len(names) <= 5 else option("drop")
        raise ValueError(
            f"Both need the same features, but {lacking}. Rename, or leave out with {mend}."
        )
    return places


def are_comparable(these: Columns, those: Columns) -> bool:
    """Tell whether two sets of columns are to be matched by name. Numbers may be mere positions."""
    in_words = all(isinstance(name, str) for name in these + those)
    return in_words or set(map(key, these)) == set(map(key, those))


def common_order(*sides: Columns) -> tuple[int, ...]:
    """Return the places of aligned columns in an order that no side's own order affects.

    It is empty if they are in that order already, or are not all matched by name.
    """
    keys, *others = (list(map(key, columns)) for columns in sides)
    if any(other != keys for other in others):
        return ()
    ranks = [(len(text), text, str(name)) for text, name in zip(keys, sides[0], strict=True)]
    order = sorted(range(len(ranks)), key=ranks.__getitem__)  # "x9" comes before "x10".
    return () if order == sorted(order) else tuple(order)


def describe_columns(names: Sequence[Hashable], most: int = 5) -> str:
    listed = ", ".join(repr(name)[:60] for name in names[:most])
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return f"the column{'s' * (len(names) > 1)} {listed}{more}"


def expanded(name: Hashable, row_shape: tuple[int, ...]) -> list[Hashable]:
    """Name the features that a column of numbers or of vectors becomes."""
    return [f"{name}[{k}]" for k in range(math.prod(row_shape))] if row_shape else [name]


def without_indicators(columns: Columns) -> Columns:
    return tuple(name for name in columns if not isinstance(name, Indicator))


def _unmatched(names: list[Hashable], others: Columns) -> list[Hashable]:
    """The other side may lack a category, but not the column that it is of."""
    coded = {name.column for name in others if isinstance(name, Indicator)}
    lacking = [
        name.column if isinstance(name, Indicator) else name
        for name in names
        if not (isinstance(name, Indicator) and name.column in coded)
    ]
    return list(dict.fromkeys(lacking))
