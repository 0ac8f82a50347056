"""JSON Lines. DuckDB is given the types, since it would round a late 1.5 among whole numbers."""

import json
from collections.abc import Hashable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from otshift.data.reading import Reading
from otshift.data.sources.source import Batch
from otshift.data.sources.textfile import TextFile, literal
from otshift.data.values import NUMBERS, kind_of
from otshift.errors import option

HEAD_ROWS = 20


class JsonLines(TextFile):
    dialect = ("encoding",)

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path, reading.encoding)
        with self._open("utf-8") as text:
            marked = text.read(1) == "\ufeff"
        if marked:  # DuckDB takes no byte-order mark in JSON.
            self._rewrite()
        self._all_keys = not reading.features
        self._head = [row for _, row in self._objects(0, HEAD_ROWS)]
        self.names = list(dict.fromkeys(name for row in self._head for name in row))
        if not self.names:
            raise ValueError("it has no rows.")

    def kind(self, name: Hashable) -> str:
        values = [row.get(name) for row in self._head]
        texts = sum(isinstance(value, str) for value in values)
        numbers = sum(isinstance(value, int | float) for value in values)
        return NUMBERS if numbers > texts else kind_of(values)  # Such as "n/a" among numbers.

    def batches(self, numbers: list[Hashable], others: list[Hashable]) -> Iterator[Batch]:
        names = numbers + others
        shapes = {name: self._shape(name) for name in names}
        types = ", ".join(
            f"{literal(str(name))}: '{'DOUBLE' if shape or name in numbers else 'VARCHAR'}"
            f"{'[]' * len(shape)}'"
            for name, shape in shapes.items()
        )
        query = f"FROM read_json({self._file}, format='newline_delimited', columns={{{types}}})"
        width, filled = sum(int(np.prod(shape)) for shape in shapes.values()), 0
        for batch in self._stream(query, names, 0, width):
            filled += sum(len(column) - column.null_count for column in batch.values())
            yield batch
        if self._all_keys and numbers and self._may_have_more_keys(filled):
            self._refuse_late_keys(len(names))

    def spells_numbers(self, name: Hashable) -> bool:
        return not all(isinstance(row.get(name), str | None) for row in self._head)

    def cell(self, row: int, name: Hashable) -> tuple[str, str | None]:
        [(number, values)] = self._objects(row, row + 1)
        return f"line {number}", "" if values.get(name) is None else str(values[name])

    def _shape(self, name: Hashable) -> tuple[int, ...]:
        first = next((row[name] for row in self._head if row.get(name) is not None), None)
        return np.shape(first) if isinstance(first, list) and self.kind(name) == NUMBERS else ()

    def _may_have_more_keys(self, count: int) -> bool:
        """Each key has a colon, and counting those is far quicker than parsing again."""
        if self._gzipped:
            return True
        with self._path.open("rb") as file:
            while count >= 0 and (chunk := file.read(2**18)):
                count -= int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(":")))
        return count < 0

    def _refuse_late_keys(self, wanted: int) -> None:
        known = ", ".join(literal(str(name)) for name in self.names)
        for [keys] in self._rows(
            f"SELECT json_keys(json) AS keys FROM read_ndjson_objects({self._file}) WHERE "
            f"CASE WHEN len(keys) > {wanted} THEN NOT list_has_all([{known}], keys) END LIMIT 1"
        ):
            late = next(name for name in keys if name not in self.names)
            number = next(number for number, row in self._objects(0, None) if late in row)
            raise ValueError(
                f"line {number} has the key {late!r}, which the first lines lack. Say which keys "
                f"to use with {option('features')}."
            )

    def _objects(self, start: int, stop: int | None) -> Iterator[tuple[int, dict[Hashable, Any]]]:
        """Yield some rows, with their line numbers."""
        with self._open() as text:
            filled = ((number, line) for number, line in enumerate(text, 1) if line.strip())
            for number, line in islice(filled, start, stop):
                try:
                    row = json.loads(line)
                except json.JSONDecodeError:
                    row = None
                if not isinstance(row, dict):
                    raise ValueError(f"line {number} is not one JSON object, as JSON Lines needs.")
                yield number, row
