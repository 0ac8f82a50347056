"""Data frames of pandas and polars, and Arrow tables."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from otshift.arrays import Floats, blocks
from otshift.data.lazy import float_type
from otshift.data.sources.source import BATCH_CELLS, Batch, Source
from otshift.data.values import NUMBERS, is_instance, kind_of

PANDAS_ONLY = "interval", "period", "Sparse"  # Types that Arrow would misread.


def is_frame(data: object) -> bool:
    return (
        is_instance(data, "pandas", "DataFrame")
        or is_instance(data, "polars", "DataFrame", "LazyFrame")
        or is_instance(data, "pyarrow", "Table")
    )


class Frame(Source):
    def __init__(self, data: Any) -> None:
        import narwhals as nw

        frame = nw.from_native(data)
        self._frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
        self.names, self.length = list(self._frame.columns), len(self._frame)
        metadata = (
            getattr(data.schema, "pandas_metadata", None) if hasattr(data, "to_batches") else {}
        )
        self.indexes = (metadata or {}).get("index_columns", [])
        self._columns: dict[Hashable, Any] = {}
        # pandas keeps columns of numpy's numbers in blocks, and is slow to hand out one by one.
        types = zip(self.names, data.dtypes, strict=True) if hasattr(data, "iloc") else ()
        self._in_blocks = {
            name: (place, dtype)
            for place, (name, dtype) in enumerate(types)
            if isinstance(dtype, np.dtype) and dtype.kind in "biuf"
        }

    def kind(self, name: Hashable) -> str:
        return NUMBERS if name in self._in_blocks else kind_of(self._column(name))

    def batches(self, numbers: list[Hashable], others: list[Hashable]) -> Iterator[Batch]:
        yield {name: self._column(name) for name in numbers + others}

    def matrix(self, names: list[Hashable]) -> Floats | None:
        if not self._in_blocks.keys() >= set(names):
            return None
        places, types = zip(*map(self._in_blocks.__getitem__, names), strict=True)
        x = np.empty((len(self._frame), len(names)), float_type(*set(types)))
        columns = np.array(places)
        for rows in blocks(len(x), 4 * BATCH_CELLS // len(names)):
            x[rows] = self._frame.to_native().iloc[rows].take(columns, axis=1).to_numpy(x.dtype)
        return x

    def _column(self, name: Any) -> Any:
        """Return a view if numpy has the type, and else Arrow's array, which keeps the missing."""
        if name not in self._columns:
            series = self._frame.get_column(name)
            native = series.to_native()
            dtype = getattr(native, "dtype", None)
            inner = getattr(getattr(dtype, "categories", None), "dtype", dtype)
            plain = getattr(dtype, "isbuiltin", 0) or str(inner).startswith(PANDAS_ONLY)
            self._columns[name] = native.to_numpy() if plain else series.to_arrow()
        return self._columns[name]
