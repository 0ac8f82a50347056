"""A result in words and a table, for a terminal or a notebook."""

import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import Any

LONGEST = 32


@dataclass(frozen=True)
class Summary:
    above: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()  # The first row is the header, and the first column names.
    below: Sequence[str] = ()

    def __str__(self) -> str:
        cells = [[shortened(cell) for cell in row] for row in self.table]
        widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
        lines = []
        for row in cells:
            name, *rest = (
                (cell, " " * (w - _width(cell))) for cell, w in zip(row, widths, strict=True)
            )
            lines.append("  ".join(["".join(name), *(gap + cell for cell, gap in rest)]).rstrip())
        return "\n".join([*map(printable, self.above), *lines, *map(printable, self.below)])

    def html(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            name, *rest = (escape(printable(cell)) for cell in cells)
            return f"<tr><th>{name}</th>{''.join(f'<{tag}>{cell}</{tag}>' for cell in rest)}</tr>"

        def lines(texts: Sequence[str]) -> str:
            return "".join(f"<p>{escape(printable(text))}</p>" for text in texts)

        table = ""
        if self.table:
            body = "".join(row(cells, "td") for cells in self.table[1:])
            table = f"<table><thead>{row(self.table[0], 'th')}</thead><tbody>{body}</tbody></table>"
        no_formulas = "tex2jax_ignore mathjax_ignore"  # A notebook would read $ in a name as one.
        return f'<div class="{no_formulas}">{lines(self.above)}{table}{lines(self.below)}</div>'


class Summarised:
    """Prints as its summary, and the notes on what was left out of its datasets."""

    def summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.with_notes(self.summary()))

    def _repr_html_(self) -> str:
        return self.with_notes(self.summary()).html()

    def with_notes(self, summary: Summary) -> Summary:
        return replace(summary, below=[*summary.below, *getattr(self, "notes", ())])


def grid(
    values: Any, index: Sequence[Hashable], columns: Sequence[Hashable], most: int | None
) -> list[list[str]]:
    """Return the `most` first rows and columns of a matrix, with their names, as a table."""
    rows = zip(index[:most], values, strict=False)
    body = ([str(name), *(f"{value:.4g}" for value in row[:most])] for name, row in rows)
    return [["", *map(str, columns[:most])], *body]


def as_frame(values: Any, index: Sequence[Hashable], columns: Sequence[Hashable]) -> Any:
    try:
        import pandas as pd
    except ModuleNotFoundError:
        raise ImportError("to_frame needs pandas: pip install pandas") from None
    return pd.DataFrame(values, list(index), list(columns), copy=True)


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def shortened(name: object, most: int = LONGEST) -> str:
    """Cut the middle of a long name, since names tend to differ at either end."""
    text = printable(str(name))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[most // 2 + 1 - most :]}"


def proved(lower: float, upper: float) -> str:
    """Say what an interval proves, with both ends rounded outward."""
    from decimal import ROUND_CEILING, ROUND_FLOOR, Context

    ends = (
        Context(6, way).create_decimal(end)
        for way, end in ((ROUND_FLOOR, lower), (ROUND_CEILING, upper))
    )
    return "[{:.6g}, {:.6g}]".format(*map(float, ends))


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(bool(unicodedata.combining(c)) for c in text)
