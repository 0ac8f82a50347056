"""The options that say how data is read. Every function that takes datasets takes them."""

import codecs
from collections.abc import Hashable, Iterable, Mapping, Set
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from otshift.errors import option
from otshift.options import choice, flag, positive

LABEL_TEXT = ("checked", "lower", "exact")
COLUMN_LISTS = ("features", "drop", "one_hot")
DIALECT = ("sep", "decimal", "thousands", "encoding", "skip", "header")


@dataclass(frozen=True)
class Reading:
    """`otshift.load` describes each field."""

    label: Hashable = None
    weights: Hashable = None
    features: tuple[Hashable, ...] = ()
    drop: tuple[Hashable, ...] = ()
    one_hot: tuple[Hashable, ...] = ()
    drop_incomplete: bool = False
    label_text: str = "checked"
    embed: Any = None
    batch_size: int = 64
    sep: str | None = None
    decimal: str = "."
    thousands: str | None = None
    encoding: str | None = None
    skip: int | None = None
    header: bool | None = None

    @classmethod
    def checked(cls, options: Mapping[str, Any]) -> "Reading":
        if not options:
            return DEFAULTS
        if unknown := sorted(set(options) - {field.name for field in fields(cls)}):
            raise TypeError(f"got an unexpected keyword argument {unknown[0]!r}")
        given = {name: value for name, value in options.items() if value is not None}
        given |= {name: _names(given.get(name, ())) for name in COLUMN_LISTS}
        reading = cls(**given)
        reading._check()
        return reading

    @property
    def named(self) -> list[Hashable]:
        """Every column that the options name."""
        names = self.label, self.weights, *self.features, *self.drop, *self.one_hot
        return [name for name in names if name is not None]

    def check_used(self, used: Set[Hashable]) -> None:
        """Refuse an option that no dataset has taken up, since it is likely to be a mistake."""
        for name in ("label", "weights", *COLUMN_LISTS):
            given = getattr(self, name)
            for column in given if name in COLUMN_LISTS else [given]:
                if column is not None and (name, column) not in used:
                    spelled = option(name, [column] if name in COLUMN_LISTS else column)
                    raise ValueError(f"{spelled} names no column.")
        for name in DIALECT:
            if getattr(self, name) != getattr(DEFAULTS, name) and name not in used:
                raise ValueError(
                    f"{option(name)} is given, but no dataset is a file that takes it."
                )

    def _check(self) -> None:
        for name, column in (("label", self.label), ("weights", self.weights)):
            if not isinstance(column, str | Real | tuple | None):
                raise ValueError(
                    f"{name}= takes the name or position of one column. "
                    "Give values as Dataset(x, y, weights=...)."
                )
        flag("drop_incomplete", self.drop_incomplete)
        flag("header", self.header or False)
        choice("label_text", self.label_text, LABEL_TEXT)
        choice("decimal", self.decimal, (".", ","))
        positive("batch_size", self.batch_size)
        positive("skip", self.skip or None)
        if self.embed is None and self.batch_size != DEFAULTS.batch_size:
            raise ValueError(f"{option('batch_size')} is given, but no {option('embed')}.")
        if not (self.embed is None or callable(self.embed) or is_path(self.embed)):
            raise ValueError(
                f"embed must be a function, a torch module or a model's name, not {self.embed!r}."
            )
        for name, mark in (("sep", self.sep), ("thousands", self.thousands)):
            if mark is not None and not (isinstance(mark, str) and len(mark) == 1):
                raise ValueError(f"{option(name)} takes one character, not {mark!r}.")
        if self.thousands == self.decimal:
            raise ValueError(f"{option('thousands')} and {option('decimal')} must differ.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except (LookupError, TypeError):
            raise ValueError(f"{option('encoding', self.encoding)} is not an encoding.") from None


DEFAULTS = Reading()


def is_path(value: object) -> bool:
    return isinstance(value, str) or hasattr(value, "__fspath__")


def _names(names: Any) -> tuple[Hashable, ...]:
    return tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
