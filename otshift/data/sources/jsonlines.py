"""JSON Lines: one object on each line."""

import json
import re
from collections.abc import Hashable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from otshift.data.sources.source import Batch
from otshift.data.sources.textfile import TextFile, path_literal
from otshift.data.values import NUMBERS, TEXT

FIXED = "format='newline_delimited', map_inference_threshold=-1, field_appearance_threshold=0"


class JsonLines(TextFile):
    dialect = ("encoding",)

    def __init__(self, path: Path, encoding: str | None) -> None:
        super().__init__(path, encoding)
        try:
            self._types = self._described()
        except ValueError:
            self._rewrite()
            self._types = self._described()
        self.names = list(self._types)

    def _described(self) -> dict[Hashable, str]:
        rows = self._rows(f"DESCRIBE FROM read_json({self._file}, {FIXED}, sample_size=100)")
        if [row[:2] for row in rows] == [("json", "JSON")]:
            raise ValueError("it has no rows, or its lines are not JSON objects.")
        return {row[0]: row[1] for row in rows}

    def kind(self, name: Hashable) -> str:
        dtype = self._types[name]
        if re.fullmatch(r"(U?BIGINT|HUGEINT|DOUBLE|BOOLEAN|JSON|\"?NULL\"?)(\[\])*", dtype):
            return NUMBERS
        return TEXT if dtype == "VARCHAR" else f"values of type {dtype.lower()}"

    def batches(self, numbers: list[Hashable], others: list[Hashable]) -> Iterator[Batch]:
        """A first file of one line sets the types.

        Left to itself, DuckDB rounds a late fraction in a column of whole numbers. Given a list of
        columns, it ignores a late key.
        """
        example: dict[Hashable, Any] = dict.fromkeys(self.names) | dict.fromkeys(others, "text")
        for name in numbers + others:
            depth = self._types[name].count("[]") if self.kind(name) == NUMBERS else 0
            if depth or (name in numbers and self._types[name] != "JSON"):
                example[name] = json.loads("[" * depth + "0.5" + "]" * depth)
        types = Path(self._scratch.name, "types")
        types.write_text(json.dumps(example))
        parts = [
            f"try_cast(#{k} AS DOUBLE)" if name in numbers and example[name] is None else f"#{k}"
            for k, name in enumerate(self.names, 1)
        ]
        files = f"[{path_literal(types)}, {path_literal(self._path)}]"
        table = f"read_json({files}, {FIXED}, maximum_sample_files=1, hive_partitioning=false)"
        width = sum(256 if "[" in dtype else 1 for dtype in self._types.values())
        return self._stream(f"SELECT {', '.join(parts)} FROM {table}", self.names, 1, width)

    def cell(self, row: int, name: Hashable) -> tuple[str, str | None]:
        with self._open() as text:
            filled = ((number, line) for number, line in enumerate(text, 1) if line.strip())
            number, line = next(islice(filled, row, None))
        value = (json.loads(line) or {}).get(name)
        return f"line {number}", "" if value is None else str(value)
