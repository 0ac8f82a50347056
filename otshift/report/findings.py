"""The results of one command together, as text and as JSON."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from otshift.data.dataset import Dataset
from otshift.display.summary import printable

if TYPE_CHECKING:
    from otshift.analysis.matrix import DistanceMatrix
    from otshift.analysis.permutation import PermutationResult
    from otshift.analysis.ranking import Ranking
    from otshift.distance.result import OTDDResult
    from otshift.shift.priors.result import PriorEstimate
    from otshift.shift.result import LabelShiftResult


@dataclass(frozen=True, eq=False)
class Findings:
    command: ClassVar[str]
    settings: dict[str, Any]  # The options that change the numbers.

    def values(self) -> list[tuple[str, float | None]]:
        """Return the numbers that can have a limit. One that is within rounding of 0 is 0."""
        return []

    def as_json(self) -> dict[str, Any]:
        return {"options": self.settings}


@dataclass(frozen=True, eq=False)
class TwoSides(Findings):
    a: Dataset
    b: Dataset

    def as_json(self) -> dict[str, Any]:
        return {**super().as_json(), "datasets": [_facts(side) for side in (self.a, self.b)]}

    def __str__(self) -> str:
        return "\n".join(printable(f"{side.name}: {described(side)}") for side in (self.a, self.b))


@dataclass(frozen=True, eq=False)
class Comparison(TwoSides):
    command = "compare"
    otdd: "OTDDResult"
    shift: "LabelShiftResult | None"
    no_shift: str  # Why there is none.
    test: "PermutationResult | None"

    def values(self) -> list[tuple[str, float | None]]:
        shift = None if self.shift is None else self.shift.shift
        return [("OTDD", self.otdd.distance if self.otdd.lower else 0), ("label shift", shift)]

    def as_json(self) -> dict[str, Any]:
        otdd, shift, test = self.otdd, self.shift, self.test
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
            **(
                {}
                if test is None
                else {"pvalue": test.pvalue, "same_population": test.same_population}
            ),
            **super().as_json(),
        }

    def __str__(self) -> str:
        shift = printable(f"No label shift: {self.no_shift}")
        shift = shift if self.shift is None else str(self.shift.summary())
        test = [] if self.test is None else [self.test.summary()]
        return "\n\n".join(map(str, [super().__str__(), self.otdd.summary(), *test, shift]))


@dataclass(frozen=True, eq=False)
class Priors(TwoSides):
    command = "priors"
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
            "assumption_holds": estimate.assumption_holds,
            "method": estimate.method,
            **super().as_json(),
        }

    def __str__(self) -> str:
        return f"{super().__str__()}\n\n{self.estimate.summary()}"


@dataclass(frozen=True, eq=False)
class Ranked(Findings):
    command = "rank"
    target: str
    ranking: "Ranking"

    def as_json(self) -> dict[str, Any]:
        ranking = self.ranking
        rows = zip(ranking.names, ranking.lower.tolist(), ranking.upper.tolist(), strict=True)
        return {
            "measure": self.settings["measure"],
            "target": self.target,
            "ranking": [{"name": k, "distance": up, "interval": [low, up]} for k, low, up in rows],
            "beyond": ranking.beyond,
            "notes": ranking.notes,
            **super().as_json(),
        }

    def __str__(self) -> str:
        return str(self.ranking.with_notes(self.ranking.summary(most=None)))


@dataclass(frozen=True, eq=False)
class AllPairs(Findings):
    command = "matrix"
    matrix: "DistanceMatrix"

    def as_json(self) -> dict[str, Any]:
        return {
            "measure": self.settings["measure"],
            "names": self.matrix.names,
            "matrix": self.matrix.upper.tolist(),
            "lower": self.matrix.lower.tolist(),
            "notes": self.matrix.notes,
            **super().as_json(),
        }

    def __str__(self) -> str:
        return str(self.matrix.with_notes(self.matrix.summary(most=None)))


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


def _name(label: Hashable) -> Hashable:
    return label if isinstance(label, str | int | float) else str(label)
