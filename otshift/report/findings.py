"""The results of one command together, as text and as JSON."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from otshift.data import preparing
from otshift.data.adapter import check_spelling
from otshift.data.dataset import Dataset
from otshift.display.summary import printable
from otshift.shift.cloud import united

if TYPE_CHECKING:
    from otshift.distance.result import OTDDResult
    from otshift.shift.priors.result import PriorEstimate
    from otshift.shift.result import LabelShiftResult


@dataclass(frozen=True, eq=False)
class Findings:
    a: Dataset
    b: Dataset

    def values(self) -> list[tuple[str, float | None]]:
        """Return the headline numbers, by name. One that is within rounding of 0 is 0."""
        raise NotImplementedError

    def as_json(self) -> dict[str, Any]:
        return {"datasets": [_facts(side) for side in (self.a, self.b)]}

    def __str__(self) -> str:
        return "\n".join(printable(f"{side.name}: {described(side)}") for side in (self.a, self.b))


@dataclass(frozen=True, eq=False)
class Comparison(Findings):
    otdd: "OTDDResult"
    shift: "LabelShiftResult | None"
    no_shift: str  # Why there is none.
    settings: dict[str, Any]

    @classmethod
    def of(
        cls,
        a: Dataset,
        b: Dataset,
        clusters: int | bool,
        seed: int,
        settings: dict[str, Any],
        standardized: bool,
    ) -> "Comparison":
        from otshift.distance.solve import solve_otdd
        from otshift.shift.solve import solve_label_shift

        check_spelling(a, b)
        no_shift = _why_no_shift(a, b)
        shift = None if no_shift else solve_label_shift(a, b)
        a, b = preparing.pseudo_labelled([a, b], clusters, seed)
        otdd = solve_otdd(a, b, **settings)
        return cls(a, b, otdd, shift, no_shift, {**settings, "standardize": standardized})

    def values(self) -> list[tuple[str, float | None]]:
        shift = None if self.shift is None else self.shift.shift
        return [("OTDD", self.otdd.distance if self.otdd.lower else 0), ("label shift", shift)]

    def as_json(self) -> dict[str, Any]:
        otdd, shift = self.otdd, self.shift
        shares = [] if shift is None else zip(shift.classes, *shift.shares, strict=True)
        return {
            "otdd": otdd.distance,
            "otdd_interval": [otdd.lower, otdd.upper],
            "feature_share": otdd.feature_share,
            "label_share": otdd.label_share,
            "sampled": otdd.sampled,
            "label_shift": None if shift is None else round(shift.shift, 12),
            "setting": None if shift is None else shift.setting,
            "shares": [{"class": _name(k), "a": a, "b": b} for k, a, b in shares],
            "moves": [
                {"class": _name(k), "mostly_to": _name(to), "part": part, "class_cost": cost}
                for k, to, part, cost in otdd.class_moves()
            ],
            "options": self.settings,
            **super().as_json(),
        }

    def __str__(self) -> str:
        shift = printable(f"No label shift: {self.no_shift}")
        shift = shift if self.shift is None else str(self.shift.summary())
        return f"{super().__str__()}\n\n{self.otdd.summary()}\n\n{shift}"


@dataclass(frozen=True, eq=False)
class Priors(Findings):
    estimate: "PriorEstimate"

    def values(self) -> list[tuple[str, float | None]]:
        return [("label shift", self.estimate.shift)]

    def as_json(self) -> dict[str, Any]:
        estimate = self.estimate
        arrays = ("priors", "interval", "sample_interval", "source_priors", "weights")
        return {
            "classes": list(map(_name, estimate.classes)),
            **{name: getattr(estimate, name).tolist() for name in arrays},
            "label_shift": estimate.shift,
            "pvalue": None if math.isnan(estimate.pvalue) else float(estimate.pvalue),
            "assumption_holds": None
            if math.isnan(estimate.pvalue)
            else bool(estimate.assumption_holds),
            "method": estimate.method,
            **super().as_json(),
        }

    def __str__(self) -> str:
        return f"{super().__str__()}\n\n{self.estimate.summary()}"


def described(dataset: Dataset) -> str:
    facts = _facts(dataset)
    counts = [
        f"{facts[many]:,} {one if facts[many] == 1 else many}"
        for one, many in (("row", "rows"), ("feature", "features"), ("class", "classes"))
        if facts[many]
    ]
    return "; ".join([", ".join(counts), *dataset.notes])


def _facts(dataset: Dataset) -> dict[str, Any]:
    return {
        "name": dataset.name,
        "rows": len(dataset),
        "features": dataset.stored.shape[1],
        "classes": len(dataset.classes),
        "notes": list(dataset.notes),
    }


def _why_no_shift(a: Dataset, b: Dataset) -> str:
    """The OTDD needs no common labels, so it is given even where the label shift cannot be."""
    for side in (a, b):
        if side.y is None:
            return f"{side.name!r} has no labels of its own."
    try:
        united(a.classes, b.classes, (a.name or "a", b.name or "b"))
    except ValueError as error:
        return str(error).partition(" Convert")[0]
    return ""


def _name(label: Hashable) -> Hashable:
    return label if isinstance(label, str | int | float) else str(label)
