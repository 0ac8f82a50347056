"""CSV and TSV. DuckDB finds the separator and the header, but types no column and skips no row."""

import csv
import re
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from otshift.data.names import key
from otshift.data.reading import DIALECT, Reading
from otshift.data.sources.source import Batch
from otshift.data.sources.textfile import TextFile, literal
from otshift.data.values import NUMBERS, TEXT
from otshift.errors import option

HEAD_ROWS = 30
NUMERIC = re.compile(r"[-−+.,]*\d[-+\d.,e ']*|true|false")
SPACED = re.compile(r"([-+]?[\d.]+(e[-+]\d+)? )+\S+")
FIXED = "comment='', quote='\"', max_line_size=4000000, buffer_size=4200000"


class Delimited(TextFile):
    dialect = DIALECT

    def __init__(self, path: Path, reading: Reading, expected: Sequence[Hashable]) -> None:
        """`expected` are names that the header is likely to have."""
        super().__init__(path, reading.encoding)
        self._reading, self._expected = reading, {key(n) for n in expected if isinstance(n, str)}
        self._given = "" if reading.sep is None else f", delim={literal(reading.sep)}"
        self._given += "" if reading.skip is None else f", skip={reading.skip:d}"
        try:
            regular = self._sniff("")
        except ValueError:
            regular = False
        if not regular and reading.sep is None and reading.decimal == ",":
            self._given += ", delim=';'"  # Decimal commas can pass for separators.
        if not regular:  # Short rows are then padded, and their empty cells are reported as such.
            self._rewrite()
            self._sniff(", null_padding=true, parallel=false")
        if not self._head:
            raise ValueError("it has no rows.")
        if self._width == 1 and reading.sep is None and SPACED.fullmatch(self._head[-1][0]):
            raise ValueError(f"it seems to have spaces between cells. Pass {option('sep', ' ')}.")
        self._name_columns()
        self.header_advice = (
            f" If that is not its header, pass {option('sep')} or {option('skip')}."
        )
        if self._width == 1:
            self.header_advice += " Or else a quote is not closed."

    def _sniff(self, leniency: str) -> bool:
        """Find the dialect and the first rows. Return whether they look like the whole table."""
        file = self._file.removesuffix(", hive_partitioning=false")
        [(self._sep, escape, self._skip, self._has_header, width)] = self._rows(
            "SELECT Delimiter, Escape, SkipRows, HasHeader, len(Columns) FROM sniff_csv("
            f"{file}, {FIXED}, auto_type_candidates=['DOUBLE', 'VARCHAR']{self._given}{leniency})"
        )
        self._escape = "\\" if escape == "\\" else '"'
        cells = ", ".join(f"c{k}" for k in range(width))
        columns = ", ".join(f"c{k}: 'VARCHAR'" for k in range(width))
        self._from = (
            f"FROM read_csv({self._file}, {FIXED}, auto_detect=false, header=false, "
            f"delim={literal(self._sep)}, escape='{self._escape}', skip={self._skip}, "
            f"columns={{{columns}}}{leniency}) WHERE CASE WHEN coalesce({cells}) >= '!' THEN true "
            f"ELSE trim(concat({cells})) <> '' END"  # Blank rows are no rows.
        )
        head = self._rows(f"{self._from} LIMIT {HEAD_ROWS}")
        self._head = [[(cell or "").strip() for cell in row] for row in head]
        self._width = width
        if self._skip and self._reading.skip is None:
            return self._named_row() is not None or (self._has_header and not self._expected)
        return width > 1

    def _named_row(self) -> int | None:
        """Return the header, by its names. A spreadsheet pads a title to look like any row."""
        for k, row in enumerate(self._head):
            if self._expected & set(map(key, row)):
                return k
            if all(row):
                break
        return None

    def _header_row(self) -> int | None:
        """Return the header's place. A row that could as well be data is never taken for it."""
        named, stated = self._named_row(), self._reading.header
        if stated is not None or named is not None:
            return None if stated is False else named or 0
        first = [cell for cell in self._head[0] if NUMERIC.fullmatch(cell.lower())]
        if first and first == list(map(str, range(len(first)))):  # As pandas names them.
            whole = all(cell.isdecimal() for row in self._head for cell in row)
            if not self._head[0][0] or len(first) > (5 if whole else 2):
                self.notes += ("took its first line, which counts from 0, for a header",)
                return 0
            if first == self._head[0]:
                raise _header_in_doubt()
        if not self._has_header:
            return None
        below = any(NUMERIC.fullmatch(cell.lower()) for row in self._head[1:] for cell in row)
        labelled = isinstance(self._reading.label, str)  # That it is not found is the better error.
        if (first or not below) and not labelled:
            raise _header_in_doubt()
        return 0

    def _name_columns(self) -> None:
        header = self._header_row()
        self._above = 0 if header is None else header + 1
        self._head, titles = self._head[self._above :], self._head[header or 0]
        titles = [titles[0].removeprefix("# "), *titles[1:]]  # As numpy.savetxt writes a header.
        self._places: dict[Hashable, int] = {}
        for k, title in enumerate(titles):
            name = (
                k
                if header is None
                else title or f"Unnamed: {k}" + ".0" * (f"Unnamed: {k}" in titles)
            )
            if self._places.setdefault(name, k) != k:
                raise ValueError(f"two columns are named {name!r}. Rename one.")
        # A separator at the end of each line makes a column with no name and no values.
        start = next(k for k, title in enumerate(titles) if title)
        self._empty = [
            k
            for k, title in enumerate(titles)
            if not (title or ((k < start or header is None) and any(row[k] for row in self._head)))
        ]
        self.names = [name for name, k in self._places.items() if k not in self._empty]
        if header is None and self._reading.header is None:
            self.notes += ("found no header",)
        if (self._skip and self._reading.skip is None) or header:
            self.notes += ("skipped the lines above the header",)

    def kind(self, name: Hashable) -> str:
        cells = [cell for cell in self._cells(name) if cell]
        numbers = sum(bool(NUMERIC.fullmatch(cell)) for cell in cells)
        return NUMBERS if 2 * numbers >= len(cells) else TEXT

    def batches(self, numbers: list[Hashable], others: list[Hashable]) -> Iterator[Batch]:
        parts = [*map(self._as_number, numbers), *(f"c{self._places[name]}" for name in others)]
        parts += [f"nullif(trim(c{k}), '')" for k in self._empty]
        names, row = [*numbers, *others, *((k,) for k in self._empty)], 0
        query = f"SELECT {', '.join(parts)} {self._from}"
        for batch in self._stream(query, names, self._above, self._width):
            for k in self._empty:
                if len(stray := batch[k,].is_valid().to_numpy(False).nonzero()[0]):
                    line, _ = self._record(row + stray[0])
                    raise ValueError(
                        f"{line} has a value in column {k + 1}, which has no name. Mend that line "
                        "or, if rows start with their names, start the header with a separator."
                    )
            row += len(batch[names[0]])
            yield batch

    def cell(self, row: int, name: Hashable) -> tuple[str, str | None]:
        line, cells = self._record(row)
        return line, "".join(cells[self._places[name] :][:1]).strip() if cells else None

    def advice(self, text: str) -> str:
        if re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", text) and self._reading.decimal == ".":
            grouped = re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text)
            other = f", and otherwise {option('thousands', ',')}" if grouped else ""
            return f"If the comma is a decimal mark, pass {option('decimal', ',')}{other}. "
        if grouped := re.fullmatch(r"[-+]?\d{1,3}([^\w])\d{3}(?:\1\d{3})*(?:([.,])\d*)?", text):
            mark = f" and {option('decimal', grouped[2])}" if grouped[2] == "," else ""
            return f"If it has groups of digits, pass {option('thousands', grouped[1])}{mark}. "
        return ""

    def _cells(self, name: Hashable) -> list[str]:
        return [row[self._places[name]].lower() for row in self._head]

    def _as_number(self, name: Hashable) -> str:
        """Return SQL for a column's numbers, with NULL for anything else."""
        cell, decimal = f"c{self._places[name]}", self._reading.decimal
        if {"true", "false"} & set(self._cells(name)):
            return f"CASE lower(trim({cell})) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END::DOUBLE"
        if any(text.startswith("−") for text in self._cells(name)):  # The typesetter's minus.
            cell = f"replace({cell}, '−', '-')"
        if mark := self._reading.thousands:
            grouped = rf" *[-+]?\d{{1,3}}(\x{{{ord(mark):x}}}\d{{3}})+([{decimal}]\d*)? *"
            plain = f"replace({cell}, {literal(mark)}, '')"
            cell = f"if(regexp_full_match({cell}, '{grouped}'), {plain}, {cell})"
        if decimal == ",":  # A point then makes no number, since it may mark thousands.
            cell = f"replace(replace({cell}, '.', '?'), ',', '.')"
        return f"try_cast({cell} AS DOUBLE)"

    def _record(self, row: int) -> tuple[str, list[str]]:
        """Return a row's line and cells. DuckDB does not say which line a row came from."""
        with self._open() as text:
            escape = self._escape if self._escape != '"' else None
            reader = csv.reader(
                islice(text, self._skip, None), delimiter=self._sep, escapechar=escape
            )
            filled = (cells for cells in reader if "".join(cells).strip(" "))
            try:
                cells = next(islice(filled, self._above + row, None))
            except (csv.Error, StopIteration, UnicodeError):
                return f"data row {row + 1}", []
            return f"line {self._skip + reader.line_num}", cells


def _header_in_doubt() -> ValueError:
    choices = f"{option('header', True)} or {option('header', False)}"
    return ValueError(f"its first line could be a header or a row. Say which with {choices}.")
