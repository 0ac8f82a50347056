"""What `solve_otdd` returns."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from otshift.arrays import Floats, Integers
from otshift.data.dataset import Dataset
from otshift.data.labels import Classes
from otshift.data.table import ClassTable
from otshift.display.summary import Summarised, Summary, proved
from otshift.distance.sample import Sample
from otshift.runtime.devices import Array, beside, on_host
from otshift.transport.entropic_plan import AnyPlan, between_classes, for_users, some_arcs

SHOWN = 10


class ClassMove(NamedTuple):
    label: Hashable  # A class of `a`.
    mostly_to: Hashable  # The class of `b` that takes most of it.
    part: float  # How much of it that is.
    cost: float  # The mean class cost of its rows under the plan.


class Side(NamedTuple):
    """What a result keeps of one dataset. The arrays are of the rows that were moved."""

    name: str
    length: int
    sampled: bool
    labelled: bool
    rows: Integers
    x: Array
    codes: Integers
    classes: Classes

    @classmethod
    def of(cls, dataset: Dataset, sample: Sample, name: str) -> "Side":
        sampled = len(sample.rows) < np.count_nonzero(dataset.weights)
        moved = sample.rows, sample.x, sample.codes, sample.classes
        return cls(name, len(dataset), bool(sampled), dataset.y is not None, *moved)


@dataclass(frozen=True, eq=False, repr=False)
class OTDDResult(Summarised):
    """The distance between two datasets, its proof, and how their rows and classes are matched.

    Attributes
    ----------
    distance : float
        The same as `upper`.
    lower, upper : float
        Proved bounds on the true distance.
    feature_share, label_share : float or None
        The parts of the plan's cost that are due to the features, and to the class costs. They sum
        to 1, or are both 0 at a distance of 0. None with `reg`.
    sampled : bool
        Whether `max_samples` left any rows out.
    rows : (ndarray, ndarray)
        The rows of `a`, and of `b`, that were moved.
    class_costs : ClassTable or None
        The cost between each class of `a` and each of `b`, before `label_weight`. None if
        `label_weight` is 0.
    class_flow : ClassTable or None
        The share of all mass that goes from each class of `a` to each of `b`. None without labels.
    plan : scipy.sparse.csr_array of shape (len(a), len(b))
        The mass that goes from each row of `a` to each of `b`. It costs at most `upper ** p`.
        With `reg`, every pair has mass, and it is a SciPy linear operator with `toarray` and `sum`.
    potentials : (ndarray, ndarray)
        `f` for the rows of `a` and `g` for those of `b`. `f[i] + g[j]` never exceeds the cost
        between the two rows, and the two weighted means add up to at least `lower ** p`.
        With `reg`, they are the entropic potentials between `a` and `b`, before any debiasing.
    notes : tuple of str
        What was left out in reading the datasets.
    """

    distance: float
    lower: float
    upper: float
    class_costs: ClassTable | None
    potentials: tuple[Floats, Floats]
    notes: tuple[str, ...]
    _sides: tuple[Side, Side]
    _plan: AnyPlan
    _label_factor: float | None  # From a mean class cost to its share of the plan's cost.

    @cached_property
    def plan(self) -> Any:
        a, b = self._sides
        return for_users(self._plan, a.rows, b.rows, (a.length, b.length))

    @cached_property
    def class_flow(self) -> ClassTable | None:
        a, b = self._sides
        if not (a.labelled and b.labelled):
            return None
        return ClassTable(between_classes(self._plan, a.codes, b.codes), a.classes, b.classes)

    @property
    def label_share(self) -> float | None:
        if self._label_factor is None:
            return None
        if self.class_costs is None or self.class_flow is None or not self.lower:
            return 0.0
        return min(
            self._label_factor * float(np.vdot(self.class_flow.values, self.class_costs.values)),
            1.0,
        )

    @property
    def feature_share(self) -> float | None:
        return None if self.label_share is None else 1 - self.label_share if self.lower else 0.0

    @property
    def sampled(self) -> bool:
        return any(side.sampled for side in self._sides)

    @property
    def rows(self) -> tuple[Integers, Integers]:
        return self._sides[0].rows.copy(), self._sides[1].rows.copy()

    def __float__(self) -> float:
        return self.distance

    def plot_class_costs(self, ax: Any = None) -> Any:
        """Draw `class_costs` as a heat map, on `ax` or on a new figure. Return the axes."""
        return self._plot(self.class_costs, "Cost between classes", "", ax)

    def plot_class_flow(self, ax: Any = None) -> Any:
        """Draw `class_flow` as a heat map, on `ax` or on a new figure. Return the axes."""
        return self._plot(self.class_flow, "Where each class moves", "%", ax)

    def plot_plan(self, ax: Any = None, *, arcs: int = 300) -> Any:
        """Draw `arcs` moves, chosen by mass, on two principal components. Return the axes."""
        from otshift.display import charts

        a, b = self._sides
        i, j = some_arcs(self._plan, arcs)
        ends = on_host(a.x[beside(i, a.x)]), on_host(b.x[beside(j, b.x)])
        labels = [a.classes[k] for k in a.codes[i]], [b.classes[k] for k in b.codes[j]]
        return charts.moves(
            ends, labels if a.labelled and b.labelled else ([], []), (a.name, b.name), ax
        )

    def summary(self) -> Summary:
        """Return what the result prints as: the value, and the classes that cost most to move."""
        above = [f"OTDD {self.distance:.6g}, proved to lie in {proved(self.lower, self.upper)}"]
        if self.lower and self.label_share is not None:
            above.append(
                f"Of its cost, {self.feature_share:.0%} is features "
                f"and {self.label_share:.0%} is labels."
            )
        above += [
            f"Sampled: {len(side.rows):,} of the {side.length:,} rows of {side.name!r} were moved."
            for side in self._sides
            if side.sampled
        ]
        moves = self.class_moves()
        table = [["class", "moves mostly to", "that part", "class cost"]] if moves else []
        table += [
            [str(k), str(to), f"{part:.0%}", f"{cost:.4g}"] for k, to, part, cost in moves[:SHOWN]
        ]
        more = [f"[the {SHOWN} of {len(moves):,} classes that move furthest]"] * (
            len(moves) > SHOWN
        )
        return Summary(above, table, more)

    def class_moves(self) -> list[ClassMove]:
        """Return where each class of `a` goes, with the highest mean class cost first."""
        if self.class_flow is None or self.class_costs is None:
            return []
        flow = self.class_flow.values / self.class_flow.values.sum(axis=1, keepdims=True)
        costs, to = np.vecdot(flow, self.class_costs.values), flow.argmax(axis=1)
        a, b = self._sides
        return [
            ClassMove(a.classes[k], b.classes[to[k]], float(flow[k, to[k]]), float(costs[k]))
            for k in np.argsort(-costs, kind="stable")
        ]

    def _plot(self, table: ClassTable | None, title: str, unit: str, ax: Any) -> Any:
        from otshift.display import charts

        if table is None:
            raise ValueError("This result has no such table, since labels played no part.")
        names = self._sides[0].name, self._sides[1].name
        return charts.heat_map(table.values, (table.index, table.columns), names, title, unit, ax)
