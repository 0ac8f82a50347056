"""From two samples to a proved cost: class costs first, then the transport problem between rows."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from otshift.arrays import Floats
from otshift.distance.class_costs import ClassCosts, by_transport, from_moments
from otshift.distance.metric import Geometry
from otshift.distance.sample import Sample, moment_bound
from otshift.options import SolverOptions
from otshift.runtime.devices import is_tensor
from otshift.transport.certificate import RESOLUTION, Solution, Tolerance
from otshift.transport.cost import Cost
from otshift.transport.duplicates import same_cloud
from otshift.transport.engine import solve
from otshift.transport.entropic_plan import between_classes

CLASS_SHARE = 0.3  # Of the tolerance, for the class costs.
MOST_ATTEMPTS = 3
ROUGH = 0.02  # The tolerance of a solve that only screens.
TABULATED_PAIRS = range(2**16, 2**24)  # Fewer are not worth a matrix, and more fill the memory.


class Outcome(NamedTuple):
    solution: Solution  # Its bounds include the error of the class costs.
    table: ClassCosts | None
    cost: Cost


@dataclass(frozen=True, eq=False)
class Comparison:
    """The problem between rows is solved with each class cost at its lower bound."""

    a: Sample
    b: Sample
    populations: tuple[Sample, Sample]  # Whose moments count. With `max_samples`, all rows.
    space: Geometry
    method: str
    given: ClassCosts | None
    feature_weight: float
    label_weight: float
    tolerance: Tolerance
    options: SolverOptions

    def solved(self, reg: float | None, debias: bool) -> Outcome:
        return self.unregularised() if reg is None else self.entropic(reg, debias)

    def bound_from_moments(self) -> float:
        """Bound the squared Euclidean cost from below, with no pass over the pairs of rows.

        The features cost at least what the columns' means and spreads differ by, and the labels at
        least what each class pays to reach its nearest.
        """
        cost, table = self._cost(0, 1, self._for_classes(CLASS_SHARE))
        bound = self.feature_weight * moment_bound(self.a, self.b)
        if table is None:
            return bound
        a, b = (np.bincount(side.codes, side.weights) for side in (self.a, self.b))
        cheapest = cost.table.min(axis=1)
        labels = a @ cheapest + b @ (cost.table - cheapest[:, None]).min(axis=0)
        return bound + float(labels) * (1 - 1e-9)

    def bound_from_rows(self) -> float:
        """Bound the cost from below, roughly. It may stop once that is above the ceiling."""
        cost, _ = self._cost(0, 1, self._for_classes(CLASS_SHARE))
        if is_tensor(cost.x) or math.prod(cost.shape) not in TABULATED_PAIRS:
            rough, options = replace(self.tolerance, relative=ROUGH), self.options.without_entropy()
            return solve(cost, *self._weights, rough, options).lower

        from otshift.transport.lp.screening import quick_bound

        return quick_bound(cost, *self._weights, self.tolerance.ceiling)

    def unregularised(self) -> Outcome:
        cost, table = self._cost(0, 1, self._for_classes(CLASS_SHARE))
        share = 0.99 - (0 if table is None else self._share_used(table))
        solution = solve(cost, *self._weights, self.tolerance.part(share), self.options)
        most = replace(solution, upper=solution.upper + self._most_excess((0, 1), table))
        if table is None or (self.method != "exact" and most.closes(self.tolerance.part(0.99))):
            return Outcome(most, table, cost)
        flow = between_classes(solution.plan, self.a.codes, self.b.codes)
        excess = self.label_weight * np.vdot(flow, table.upper - table.lower)
        return Outcome(replace(solution, upper=solution.upper + excess), table, cost)

    def entropic(self, reg: float, debias: bool) -> Outcome:
        from otshift.transport.divergence import Within, solve_entropic

        labelled = self.label_weight > 0
        codes = self.a.codes * labelled, self.b.codes * labelled
        same = self.given is None and same_cloud(self.space.x, self.space.y, codes, self._weights)
        if same and debias:  # Exactly 0, which no difference of three rounded terms could prove.
            for_plan = replace(self.tolerance, absolute=self.tolerance.absolute / RESOLUTION / 30)
            solution, table, cost = replace(self, tolerance=for_plan).entropic(reg, debias=False)
            return Outcome(replace(solution, lower=0.0, upper=0.0), table, cost)

        pairs = [(0, 1), (0, 0), (1, 1)] if debias or same else [(0, 1)]
        # Transport costs come out as wide as they may be, but Bures costs are mostly far narrower.
        for_classes = self._for_classes(CLASS_SHARE / (10 if self.method == "exact" else 2))
        for _ in range(MOST_ATTEMPTS):
            costs, tables = zip(*(self._cost(*pair, for_classes) for pair in pairs), strict=True)
            above, *below = (self._most_excess(*term) for term in zip(pairs, tables, strict=True))
            beneath = sum(below) / 2 if debias else 0
            for_rows = replace(self.tolerance.part(0.99), reserved=above + beneath)
            within = Within(*costs[1:]) if costs[1:] else None
            solution = solve_entropic(
                costs[0], *self._weights, for_rows, reg, self.options, within, debias
            )
            solution = replace(
                solution, lower=solution.lower - beneath, upper=solution.upper + above
            )
            # A difference can be far smaller than the class costs, which then need more digits.
            allowed = float(self.tolerance.gap(max(solution.upper, 0)))
            if solution.closes(self.tolerance) or for_rows.reserved <= 0.49 * allowed:
                break
            for_classes = Tolerance(0, allowed / (16 * self.label_weight))
        return Outcome(solution, tables[0], costs[0])

    @property
    def _weights(self) -> tuple[Floats, Floats]:
        return self.a.weights, self.b.weights

    def _for_classes(self, share: float) -> Tolerance:
        """The absolute part counts once for each pair, so it gets less than its share."""
        return self.tolerance.before_weight(4 * self.label_weight or 1).part(share)

    def _cost(self, i: int, j: int, for_classes: Tolerance) -> tuple[Cost, ClassCosts | None]:
        """Return the cost from side `i` to side `j`, and its class costs."""
        space, samples, points = self.space, (self.a, self.b), (self.space.x, self.space.y)
        features = Cost.between(space.ground, points[i], points[j], space.factor)
        if self.feature_weight:
            cost = replace(features, weight=self.feature_weight * space.factor)
        else:  # With no columns, the rows of a class are identical, and the engine merges them.
            cost = Cost.zero(*features.shape)
        if not self.label_weight:
            return cost, None

        a, b = samples[i], samples[j]
        if self.given is not None:
            table = self.given
        elif self.method == "exact":
            table = by_transport(a, b, features, for_classes, self.options.without_entropy())
        else:
            table = from_moments(self.method, self.populations[i], self.populations[j], for_classes)
        labels = self.label_weight * table.lower
        return replace(cost, table=labels, row_class=a.codes, column_class=b.codes), table

    def _share_used(self, table: ClassCosts) -> float:
        """Return the most of the tolerance that the class costs' error can take up, in any plan."""
        allowed = self.tolerance.gap(self.label_weight * table.upper)
        errors = self.label_weight * (table.upper - table.lower)
        return float((errors / np.maximum(allowed, errors / 0.9 + 1e-300)).max())

    def _most_excess(self, pair: tuple[int, int], table: ClassCosts | None) -> float:
        """Return the most that the class costs' error can add to the cost of any plan."""
        if table is None:
            return 0
        rows = (self.a, self.b)[pair[0]]
        errors = (table.upper - table.lower).max(axis=1)
        return self.label_weight * float(rows.weights @ errors[rows.codes])
