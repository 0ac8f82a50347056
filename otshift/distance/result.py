"""What `solve_otdd` returns."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from otshift.arrays import Floats, Integers
from otshift.data.dataset import Dataset, notes_of
from otshift.data.table import ClassTable
from otshift.display.summary import Summarised, Summary, proved
from otshift.distance.comparison import Comparison, Outcome
from otshift.distance.metric import Geometry
from otshift.distance.row_scores import counterparts, misfits
from otshift.distance.sample import Sample
from otshift.distance.side import Side
from otshift.runtime.devices import beside, on_host
from otshift.transport.cost import Cost
from otshift.transport.entropic_plan import (
    AnyPlan,
    between_classes,
    for_users,
    row_costs,
    some_arcs,
)
from otshift.transport.plan import Plan

SHOWN = 10


class ClassMove(NamedTuple):
    label: Hashable  # A class of `a`.
    mostly_to: Hashable  # The class of `b` that takes most of it.
    part: float  # How much of it that is.
    cost: float  # The mean class cost of its rows under the plan.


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
    row_shares : ndarray of shape (len(a),)
        Each row's share of the plan's cost. They sum to 1, or are all 0 at a distance of 0.
    label_error_scores : ndarray of shape (len(a),)
        From 0 to 1, with `b` trusted. Above 0.5, a row is nearer to another class of `b` than to
        those that its label is sent to. NaN for a row of weight 0.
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
    _cost: Cost
    _space: Geometry
    _label_factor: float | None  # From a mean class cost to its share of the plan's cost.

    @classmethod
    def of(cls, a: Dataset, b: Dataset, comparison: Comparison, outcome: Outcome) -> "OTDDResult":
        solution, table, cost = outcome
        lower, upper = comparison.tolerance.interval(solution.lower, solution.upper)
        left, right = Side.of(a, "a", comparison.a), Side.of(b, "b", comparison.b)
        f = left.on_all_rows(solution.f, -solution.g.max())  # Feasible, as no cost is negative.
        classes = left.moved.classes, right.moved.classes
        total = upper**comparison.tolerance.power or np.inf
        return cls(
            distance=upper,
            lower=lower,
            upper=upper,
            class_costs=None if table is None else ClassTable(table.value, *classes),
            potentials=(f, right.on_all_rows(solution.g, -f.max())),
            notes=notes_of((a, b), (left.name, right.name)),
            _sides=(left, right),
            _plan=solution.plan,
            _cost=cost,
            _space=comparison.space,
            _label_factor=comparison.label_weight / total
            if isinstance(solution.plan, Plan)
            else None,
        )

    @cached_property
    def plan(self) -> Any:
        a, b = self._sides
        return for_users(self._plan, a.moved.rows, b.moved.rows, (len(a.dataset), len(b.dataset)))

    @cached_property
    def class_flow(self) -> ClassTable | None:
        if any(side.dataset.y is None for side in self._sides):
            return None
        a, b = (side.moved for side in self._sides)
        return ClassTable(between_classes(self._plan, a.codes, b.codes), a.classes, b.classes)

    @cached_property
    def row_shares(self) -> Floats:
        a, _ = self._unchanged_sides()
        costs = row_costs(self._plan, self._cost) * (self.lower > 0)
        return a.on_all_rows(costs / (costs.sum() or 1), 0)

    @cached_property
    def label_error_scores(self) -> Floats:
        a, b = self._unchanged_sides()
        if self.class_flow is None or len(b.moved.classes) < 2:
            raise ValueError("Label errors need labels on both sides, and two classes in b.")
        costs = None if self.class_costs is None else self.class_costs.values
        marks, every = counterparts(self.class_flow, costs), Sample.streamed(a.dataset)
        scores = np.full(len(a.dataset), np.nan)
        rows = a.dataset.stored, every.rows, every.codes
        scores[every.rows] = misfits(*rows, b.moved, self._space, marks)
        return scores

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
        return self._sides[0].moved.rows.copy(), self._sides[1].moved.rows.copy()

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

        a, b = (side.moved for side in self._unchanged_sides())
        i, j = some_arcs(self._plan, arcs)
        ends = on_host(a.x[beside(i, a.x)]), on_host(b.x[beside(j, b.x)])
        labels = [a.classes[k] for k in a.codes[i]], [b.classes[k] for k in b.codes[j]]
        names = self._sides[0].name, self._sides[1].name
        return charts.moves(ends, ([], []) if self.class_flow is None else labels, names, ax)

    def summary(self) -> Summary:
        """Return what the result prints as: the value, and the classes that cost most to move."""
        above = [f"OTDD {self.distance:.6g}, proved to lie in {proved(self.lower, self.upper)}"]
        if self.lower and self.label_share is not None:
            above.append(
                f"Of its cost, {self.feature_share:.0%} is features "
                f"and {self.label_share:.0%} is labels."
            )
        above += [
            f"Sampled: {len(side.moved.rows):,} of the {len(side.dataset):,} rows of "
            f"{side.name!r} were moved."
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
        a, b = (side.moved for side in self._sides)
        return [
            ClassMove(a.classes[k], b.classes[to[k]], float(flow[k, to[k]]), float(costs[k]))
            for k in np.argsort(-costs, kind="stable")
        ]

    def _unchanged_sides(self) -> tuple[Side, Side]:
        for side in self._sides:
            side.check_unchanged()
        return self._sides

    def _plot(self, table: ClassTable | None, title: str, unit: str, ax: Any) -> Any:
        from otshift.display import charts

        if table is None:
            raise ValueError("This result has no such table, since labels played no part.")
        names = self._sides[0].name, self._sides[1].name
        return charts.heat_map(table.values, (table.index, table.columns), names, title, unit, ax)
