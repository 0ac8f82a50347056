"""Labels as people type them into files: stray spaces, letter case, and marks for no value."""

import re
import unicodedata
from collections.abc import Container, Hashable, Iterable, Sequence
from typing import Any

from otshift.errors import option

NO_VALUE = re.compile(r"n/?a|nan|null|<na>|\\n|\?|-+|#n/a|#[a-z/0]+[!?]|(grand )?totals?")
NUMBER = re.compile(r"0|[-+]?[1-9]\d*|-?(0|[1-9]\d*)\.(\d*[1-9]|0+|\d{6,}e[-+]\d\d)", re.ASCII)
TRUTH = {"true": True, "false": False}


def as_typed(text: Any, label_text: str, decimal: str | None = ".") -> Hashable:
    """Return the label that a cell means: a number or a truth value only if nothing is lost.

    `decimal` is None for a format in which text is never a number.
    """
    if not isinstance(text, str):
        return text
    if label_text != "exact":
        text = " ".join(unicodedata.normalize("NFC", text).split())
    if decimal and NUMBER.fullmatch(number := text.replace(decimal, ".")):
        whole, _, fraction = number.partition(".")
        if not fraction.strip("0"):
            return int(whole)
        return int(value) if (value := float(number)).is_integer() else value
    if decimal and label_text != "exact" and text.lower() in TRUTH:
        return TRUTH[text.lower()]
    return (_simplified(text) if label_text == "lower" else text) or None


def is_no_value(label: Hashable, labels: Container[Hashable]) -> bool:
    """Tell a mark for a missing value, a spreadsheet's error or a total."""
    if not isinstance(label, str) or (label == "-" and "+" in labels):
        return False
    return bool(NO_VALUE.fullmatch(label.lower()))


def check_case(labels: Iterable[Hashable], subject: str) -> None:
    """Refuse labels that differ only in how they were typed, and may be one class or several."""
    spellings: dict[str, list[Hashable]] = {}
    for label in dict.fromkeys(labels):
        if isinstance(label, str):
            spellings.setdefault(_simplified(label), []).append(label)
    twins: Sequence[Hashable] = next((s for s in spellings.values() if len(s) > 1), ())
    if twins:
        raise ValueError(
            f"{subject} {' and '.join(map(repr, twins))}, which look like one class. Make "
            f"them one with {option('label_text', 'lower')}, or keep them apart with "
            f"{option('label_text', 'exact')}."
        )


def _simplified(text: str) -> str:
    """Drop letter case, the width of letters, and a final point or padding."""
    return unicodedata.normalize("NFKC", text).lower().rstrip(". \0") or text
