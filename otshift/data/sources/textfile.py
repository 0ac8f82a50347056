"""What CSV and JSON Lines files share: DuckDB reads them, and its errors become ours."""

import glob
import gzip
import os
import re
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any

import duckdb

from otshift.data.sources.source import BATCH_CELLS, Batch, Source
from otshift.errors import option


class TextFile(Source):
    textual = in_file = True

    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path, self._encoding = path, encoding
        self._cursor = _database(os.getpid()).cursor()
        self._gzipped, self._rewritten = path.suffix.lower() == ".gz", False
        if encoding is not None:
            self._rewrite()

    @property
    def _file(self) -> str:
        """The file and how to open it, in SQL. No part of its path is a pattern or a column."""
        compression = "gzip" if self._gzipped else "uncompressed"
        path = literal(glob.escape(str(self._path.absolute())))
        return f"{path}, compression='{compression}', hive_partitioning=false"

    @contextmanager
    def _open(self, default: str = "utf-8-sig") -> Iterator[IO[str]]:
        opener: Any = gzip.open if self._gzipped else open
        try:
            with opener(self._path, "rt", encoding=self._encoding or default) as text:
                yield text
        except UnicodeError as error:
            raise ValueError(_not_decoded(self._encoding or "UTF-8", "")) from error
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"it is not a whole gzip file ({error}).") from error

    def _rewrite(self) -> None:
        """Go on with a copy in UTF-8, with one kind of line end."""
        if self._rewritten:
            return
        copy = Path(tempfile.mkdtemp(prefix="otshift-"), "copy")
        weakref.finalize(self, shutil.rmtree, copy.parent, ignore_errors=True)
        with self._open() as text, copy.open("w", encoding="utf-8", newline="") as out:
            out.write(text.read(1).removeprefix("\ufeff"))
            shutil.copyfileobj(text, out)
        self._path, self._encoding, self._gzipped, self._rewritten = copy, None, False, True

    def _rows(self, query: str) -> list[tuple[Any, ...]]:
        with _explained():
            return self._cursor.sql(query).fetchall()

    def _stream(
        self, query: str, names: list[Hashable], skipped: int, width: int
    ) -> Iterator[Batch]:
        """Yield the query's columns under these names, without its first rows."""
        with _explained():
            rows = max(BATCH_CELLS // width, 2048)
            for batch in self._cursor.sql(query).to_arrow_reader(rows):
                if skipped < len(batch):
                    yield dict(zip(names, batch.slice(skipped).columns, strict=False))
                skipped = max(skipped - len(batch), 0)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@cache
def _database(process: int) -> duckdb.DuckDBPyConnection:
    """A connection takes longer than a small file. A forked process needs its own."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config={**offline, "python_enable_replacements": False})


@contextmanager
def _explained() -> Iterator[None]:
    """Keep the line and the cause of DuckDB's error, but not its advice, which is for SQL."""
    try:
        yield
    except (duckdb.Error, OSError) as error:
        if "Interrupt" in str(error)[:40]:
            raise KeyboardInterrupt from None
        text = str(error)
        line = re.search(r"(?:on Line:|in line) (\d+)", text)
        place = f"line {line[1]}" if line else "it"
        if re.search("Invalid unicode|not utf-8|invalid UTF-8", text, re.IGNORECASE):
            problem = _not_decoded("UTF-8", f" in {place}" if line else "")
        elif cells := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", text):
            amount = "more" if int(cells[2]) > int(cells[1]) else "fewer"
            problem = f"{place} has {amount} cells than the {cells[1]} of the header. Mend it."
        else:
            cause = re.split(r"\n(?:Possible|The search|Original Line)|\sTry ", text)[0]
            cause = re.sub(r'^.*?Error: |,? in file ".*?"', "", cause, count=2)
            cause = "A quote is not closed" if "unterminated quote" in text else cause
            problem = f"{place} cannot be read. {' '.join(cause.split())[:300].rstrip('. ')}."
        raise ValueError(problem) from error


def _not_decoded(encoding: str, detail: str) -> str:
    examples = f"{option('encoding', 'cp1252')} or {option('encoding', 'utf-16')}"
    return f"its text is not {encoding}{detail}. Name its encoding, such as {examples}."
