"""How a model's training data was read, so that later rows are read alike."""

from dataclasses import dataclass
from typing import Any

from otshift.data.adapter import Adapter
from otshift.data.dataset import Dataset
from otshift.data.layout import Layout
from otshift.data.names import Columns, Indicator
from otshift.data.preparing import aligned, arranged
from otshift.data.reading import DEFAULTS, is_path


@dataclass(frozen=True)
class Schema:
    reading: dict[str, Any]  # The options that were not at their defaults.
    inputs: Columns  # The source's feature columns, before one-hot coding or embedding.
    layout: Layout

    @classmethod
    def with_data(
        cls, source: Any, target: Any, options: dict[str, Any]
    ) -> tuple["Schema", Dataset, Dataset]:
        adapter, sides = Adapter(options), {"source": source, "target": target}
        source, target = aligned(adapter.with_features(sides, unlabelled=["target"]), list(sides))
        given = {k: v for k, v in vars(adapter.reading).items() if v != getattr(DEFAULTS, k)}
        given.pop("drop_incomplete", None)  # Each later row is owed a prediction.
        inputs = adapter.first[1] if adapter.first else ()
        named = (target, "target") if target.columns and not source.columns else (source, "source")
        return cls(given, inputs, Layout.of(*named)), source, target

    def read(self, data: Any, labelled: bool, options: dict[str, Any]) -> Dataset:
        adapter = Adapter(self.reading)
        adapter.first = self.layout.name, self.inputs
        [dataset] = adapter.with_features(
            {"x": data}, unlabelled=[] if labelled else ["x"], overrides={"x": options}
        )
        return arranged(dataset, "x", self.layout)

    def facts(self) -> dict[str, Any]:
        """Return plain values. A function or a module that embeds is only noted, as True."""
        name, row_shape, columns = self.layout
        reading = dict(self.reading)
        if "embed" in reading:
            reading["embed"] = str(reading["embed"]) if is_path(reading["embed"]) else True
        return {
            "reading options": reading,
            "inputs": self.inputs,
            "source": str(name),
            "row shape": tuple(row_shape),
            "columns": columns,
            "one-hot": [k for k, column in enumerate(columns) if isinstance(column, Indicator)],
        }

    @classmethod
    def from_facts(cls, facts: dict[str, Any], embed: Any) -> "Schema":
        reading, coded = dict(facts["reading options"]), set(facts["one-hot"])
        if embed is not None:
            if "embed" not in reading:
                raise ValueError("embed= is given, but the model was fitted without it.")
            reading["embed"] = embed
        if reading.get("embed") is True:
            raise ValueError("The model's rows were embedded by code of yours. Pass it as embed=.")
        columns = tuple(Indicator(c) if k in coded else c for k, c in enumerate(facts["columns"]))
        return cls(reading, facts["inputs"], Layout(facts["source"], facts["row shape"], columns))
