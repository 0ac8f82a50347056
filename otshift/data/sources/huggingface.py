"""Hugging Face datasets."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from otshift.data.sources.source import Batch, Source
from otshift.data.values import IMAGES, NUMBERS, arrow_kind, is_instance, kind_of
from otshift.runtime.randomness import own_randomness

DECODED_ROWS = 64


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
