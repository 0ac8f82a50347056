"""Parquet files."""

import json
import math
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pyarrow.parquet import ParquetFile

from otshift.arrays import Floats, blocks
from otshift.data.lazy import float_type
from otshift.data.limits import check_dense
from otshift.data.sources.source import BATCH_CELLS, Batch, Source
from otshift.data.values import arrow_kind, is_plain_number
from otshift.runtime.threads import parallel_map

STRIPE_COLUMNS = 32  # Each column that is being read holds two pages of about 1 MB.
TILE_CELLS = 2**17
STREAMING = {"pre_buffer": False, "buffer_size": 2**16}


class Parquet(Source):
    in_file = True

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, ParquetFile(path, **STREAMING)
        schema = self._file.schema_arrow
        self.names, self.length = list(schema.names), self._file.metadata.num_rows
        self._small = self._file.metadata.num_rows * len(self.names) <= 4 * BATCH_CELLS
        self._types = dict(zip(self.names, schema.types, strict=True))
        if len(self._types) < len(self.names):
            twice = next(name for name in self.names if self.names.count(name) > 1)
            raise ValueError(f"two columns are named {twice!r}. Rename one.")
        self._kinds = {dtype: arrow_kind(dtype) for dtype in set(self._types.values())}
        self.indexes = (schema.pandas_metadata or {}).get("index_columns", [])
        written = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        self._features = written.get("info", {}).get("features", {})

    def kind(self, name: Hashable) -> str:
        return self._kinds[self._types[name]]

    def batches(self, numbers: list[Hashable], others: list[Hashable]) -> Iterator[Batch]:
        names = numbers + others
        file = self._reader(read_dictionary=others)
        for batch in file.iter_batches(self._batch_rows(names), columns=names):
            yield {name: batch.column(name) for name in names}

    def matrix(self, names: list[Hashable]) -> Floats | None:
        """Each thread decodes a stripe of columns, and turns it into rows one tile at a time."""
        types = {self._types[name] for name in names}
        if not all(map(is_plain_number, types)) or "halffloat" in map(str, types):
            return None
        dtype = float_type(*(np.dtype(own.to_pandas_dtype()) for own in types))
        check_dense(self.length or 0, len(names), dtype)
        x = np.empty((self.length or 0, len(names)), dtype)

        def read(stripe: slice) -> None:
            own, start = names[stripe], 0
            rows = max(TILE_CELLS // len(own), 2048) + 16  # Powers of 2 collide in cache.
            for tile in self._reader().iter_batches(rows, columns=own, use_threads=self._small):
                columns = tile.select(own).to_tensor(null_to_nan=True, row_major=False)
                x[start : start + len(tile), stripe] = columns
                start += len(tile)

        width = len(names) if self._small else min(math.ceil(len(names) / 2), STRIPE_COLUMNS)
        parallel_map(read, blocks(len(names), width), 100 * x.size, "reading")
        return x

    def class_names(self, name: Hashable) -> Sequence[Hashable] | None:
        feature = self._features.get(name)
        return feature.get("names") if isinstance(feature, dict) else None

    def _reader(self, **options: Any) -> Any:
        """Each thread needs its own, but for a small file that would double the time."""
        if self._small:
            return self._file
        return ParquetFile(self._path, metadata=self._file.metadata, **STREAMING, **options)

    def _batch_rows(self, names: list[Hashable]) -> int:
        metadata, cells = self._file.metadata, len(names)
        if metadata.num_rows and any(hasattr(self._types[name], "value_type") for name in names):
            first = metadata.row_group(0)
            values = sum(first.column(k).num_values for k in range(first.num_columns))
            cells = max(cells, values // max(first.num_rows, 1))
        return max(BATCH_CELLS // cells, 256)
