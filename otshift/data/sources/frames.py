"""Data frames, Arrow tables, Parquet files and Hugging Face datasets."""

import json
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

from otshift.data.sources.source import BATCH_CELLS, Batch, Source, Whole
from otshift.data.values import IMAGES, NUMBERS, arrow_kind, is_instance, kind_of
from otshift.runtime.randomness import own_randomness

DECODED_ROWS = 64


def is_frame(data: object) -> bool:
    return (
        is_instance(data, "pandas", "DataFrame")
        or is_instance(data, "polars", "DataFrame", "LazyFrame")
        or is_instance(data, "pyarrow", "Table")
    )


def of_frame(data: Any) -> Source:
    import narwhals as nw

    frame = nw.from_native(data)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    return Whole(dict(zip(frame.columns, map(_column, frame.iter_columns()), strict=True)))


def _column(series: Any) -> Any:
    """Return a view if numpy has the type, and else Arrow's array, which keeps what is missing."""
    native = series.to_native()
    if getattr(getattr(native, "dtype", None), "isbuiltin", 0):
        return native.to_numpy()
    return series.to_arrow()


class Parquet(Source):
    in_file = True

    def __init__(self, path: Path) -> None:
        import pyarrow.parquet

        self._file = pyarrow.parquet.ParquetFile(path)
        self._schema = self._file.schema_arrow
        self.names, self.length = list(self._schema.names), self._file.metadata.num_rows
        self._indexes = (self._schema.pandas_metadata or {}).get("index_columns", [])
        written = json.loads((self._schema.metadata or {}).get(b"huggingface", "{}"))
        self._features = written.get("info", {}).get("features", {})

    def kind(self, name: Hashable) -> str:
        return arrow_kind(self._schema.field(name).type)

    def batches(self, numbers: list[Hashable], others: list[Hashable]) -> Iterator[Batch]:
        names = numbers + others
        groups = [self._file.metadata.row_group(0)] if self._file.num_row_groups else []
        cells = sum(g.column(k).num_values for g in groups for k in range(g.num_columns))
        rows = max(BATCH_CELLS * sum(g.num_rows for g in groups) // max(cells, 1), 2048)
        for batch in self._file.iter_batches(rows, columns=names):
            yield {name: batch.column(name) for name in names}

    def class_names(self, name: Hashable) -> Sequence[Hashable] | None:
        feature = self._features.get(name)
        return feature.get("names") if isinstance(feature, dict) else None

    def is_index(self, name: Hashable) -> bool:
        return name in self._indexes or super().is_index(name)


class HuggingFace(Source):
    """A `datasets.Dataset` or `IterableDataset`. Its format and transform are kept."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self._features = dataset, dataset.features or {}
        self.length = len(dataset) if hasattr(dataset, "__len__") else None
        form = getattr(dataset, "format", {"type": "stream"})
        self._transformed = form["type"] == "custom"
        self._stored = form["type"] not in ("custom", "stream")
        if self._stored:
            self.names = list(form["columns"])
            if form["output_all_columns"]:
                self.names = list(dataset.column_names)
        else:
            with own_randomness(0):
                self._first = next(self._decoded(None, 1), {})
            self.names = list(self._first)
        labels = [name for name in self.names if self.class_names(name)]
        self.label = "label" if "label" in self.names else labels[0] if len(labels) == 1 else None

    def kind(self, name: Hashable) -> str:
        if not self._stored:
            return kind_of(self._first[name])
        if is_instance(self._features[name], "datasets", "Image"):
            return IMAGES
        if self.class_names(name):
            return "categories"
        return arrow_kind(self._dataset.data.schema.field(name).type)

    def batches(self, numbers: list[Hashable], others: list[Hashable]) -> Iterator[Batch]:
        names = numbers + others
        if not self._stored or any(self._needs_decoding(name) for name in names):
            yield from self._decoded(names, DECODED_ROWS)
            return
        for table in self._dataset.select_columns(names).with_format("arrow").iter(4096):
            yield {name: table.column(name) for name in names}

    def class_names(self, name: Hashable) -> Sequence[Hashable] | None:
        return getattr(self._features.get(name), "names", None)

    def _needs_decoding(self, name: Hashable) -> bool:
        return self.kind(name) != NUMBERS and hasattr(self._features[name], "decode_example")

    def _decoded(self, names: list[Hashable] | None, rows: int) -> Iterator[Batch]:
        dataset = self._dataset if self._transformed else self._dataset.with_format(None)
        return iter((dataset.select_columns(names) if self._stored else dataset).iter(rows))
