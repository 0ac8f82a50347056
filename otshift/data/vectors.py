"""The feature columns of a source, batch by batch, as one matrix."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from otshift.data.buffer import RowBuffer
from otshift.data.embedding import Embedding
from otshift.data.features import MAGNITUDE, largest_size
from otshift.data.names import Columns, expanded, named
from otshift.data.sources.loaders import Examples
from otshift.data.sources.source import Batch, Source
from otshift.data.values import as_items, as_numbers, is_absent, is_arrow
from otshift.errors import option


class Vectors:
    def __init__(
        self,
        source: Source,
        names: list[Hashable],
        opaque: list[Hashable],
        embedding: Embedding | None,
        drop_incomplete: bool,
    ) -> None:
        """`embedding` takes each `opaque` column or, if there is none, all columns together."""
        self._source, self._names, self._opaque = source, names, opaque
        self._embedding, self._lenient = embedding, drop_incomplete
        self._together = embedding is not None and not opaque
        self._buffer, self._count = RowBuffer(source.length), 0
        self.incomplete: list[int] = []  # The rows that have a cell with no finite number.
        self.checked = False  # Whether `check_features` would find nothing more.

    def add(self, batch: Batch) -> None:
        if self._together:
            block = self._buffer.append([self._embedded_together(batch)])
        else:
            block = self._buffer.append([self._column(name, batch[name]) for name in self._names])
        self._check(block, None if self._together else self._buffer.shapes)
        self._count += len(block)

    def take(self, matrix: np.ndarray) -> None:
        """Take all rows at once, with one number from each column."""
        self._buffer.adopt(matrix)
        self._check(matrix, self._buffer.shapes)

    def finished(self) -> tuple[np.ndarray, Columns]:
        """A lone column of arrays keeps their shape, and needs no names."""
        x, shapes = self._buffer.finished(), self._buffer.shapes
        if self._together or (len(shapes) == 1 and shapes[0]):
            return x.reshape(len(x), *shapes[0]), ()
        if not any(shapes):
            return x, named(self._names)
        names = zip(self._names, shapes, strict=True)
        return x, named([part for name, shape in names for part in expanded(name, shape)])

    def _column(self, name: Hashable, values: Any) -> Any:
        if name not in self._opaque:
            try:
                return as_numbers(values)
            except ValueError as error:
                raise ValueError(f"in the column {name!r}, {error}") from error
        assert self._embedding is not None
        items = as_items(values)
        present = [k for k, v in enumerate(items) if not is_absent(v)]
        if len(present) < len(items) and not (self._lenient and present):
            absent = min(set(range(len(items))) - set(present))
            raise self._broken(self._count + absent, name, None)
        return _padded(self._embedding([items[k] for k in present]), present, len(items))

    def _embedded_together(self, batch: Batch) -> np.ndarray:
        assert self._embedding is not None
        source, names = self._source, self._names
        if isinstance(source, Examples) and len(names) > 1:  # Such as tokens and their mask.
            parts = {name: batch[name] for name in names}
            return self._embedding(parts if source.by_keyword else tuple(parts.values()))
        if len(names) == 1 and not (is_arrow(batch[names[0]]) or self._lenient):
            values = batch[names[0]]
            if source.bare or getattr(values, "ndim", 2) > 1 or isinstance(source, Examples):
                return self._embedding(values)
        buffer = RowBuffer(None)
        block = buffer.append([self._column(name, batch[name]) for name in names])
        if source.textual and not self._lenient:  # A broken cell must not pass for a missing one.
            self._check(block, buffer.shapes)
        whole = np.isfinite(block).all(axis=1) if self._lenient else np.ones(len(block), bool)
        if len(names) == 1 and buffer.shapes[0]:
            block = block.reshape(len(block), *buffer.shapes[0])
        if whole.all():
            return self._embedding(block)
        if whole.any():
            return _padded(self._embedding(block[whole]), whole.nonzero()[0], len(block))
        return _padded(self._embedding(np.zeros_like(block[:1]))[:0], [], len(block))

    def _check(self, block: np.ndarray, shapes: list[tuple[int, ...]] | None) -> None:
        if (largest := largest_size(block)) <= MAGNITUDE:
            self.checked = self.checked or largest >= 1 / MAGNITUDE
            return
        broken = ~(np.abs(block) <= np.float64(MAGNITUDE))
        rows = np.flatnonzero(broken.any(axis=1))
        if self._lenient:
            self.incomplete += (self._count + rows).tolist()
            return
        row, place = self._count + int(rows[0]), int(broken[rows[0]].argmax())
        value = block[rows[0], place]
        if shapes is None:
            raise ValueError(f"embed returned {value} for row {row}. Features must be finite.")
        ends = np.cumsum([math.prod(shape) for shape in shapes])
        raise self._broken(row, self._names[np.searchsorted(ends, place, "right")], value)

    def _broken(self, row: int, name: Hashable, value: float | None) -> ValueError:
        where, text = self._source.cell(row, name)
        rows = f"leave such rows out with {option('drop_incomplete', True)}"
        if self._source.bare:
            return ValueError(f"{where} has {value}. Features must be finite, or {rows}.")
        what = "is empty" if text == "" else f"has {value if text is None else repr(text[:60])}"
        advice = self._source.advice(text or "")
        return ValueError(
            f"{where} {what} in the column {name!r}, which needs a finite number. {advice}"
            f"{'Or else mend' if advice else 'Mend'} it, leave the column out with "
            f"{option('drop', [name])}, or {rows}."
        )


def _padded(vectors: np.ndarray, rows: Any, count: int) -> np.ndarray:
    """Return `count` rows: the vectors at these, and NaN at the rest."""
    if len(vectors) == count:
        return vectors
    padded = np.full((count, vectors.shape[1]), np.nan, vectors.dtype)
    padded[rows] = vectors
    return padded
