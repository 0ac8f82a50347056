"""The proof: an interval around the least cost, and how narrow it has to be."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from otshift.arrays import EPSILON, Floats
from otshift.errors import ConvergenceError
from otshift.transport.cost import Cost
from otshift.transport.ground import rounding
from otshift.transport.plan import FIT, Plan, fitted

# The absolute part of every tolerance, relative to the spread of the data.
RESOLUTION = 1e-6


@dataclass(frozen=True)
class Tolerance:
    """`upper - lower <= relative * upper + absolute`, on the value `cost ** (1 / power)`."""

    relative: float
    absolute: float
    power: float = 1
    share: float = 1  # The part of that width that this step of the work may use.
    reserved: float = 0  # What other errors add to the width. They get at most half of it.
    ceiling: float = math.inf  # A cost that is proved to be above this needs no upper bound.

    def gap(self, upper: float | Floats) -> Any:
        """Return how far below the cost `upper` a lower bound may be."""
        least = np.maximum(upper ** (1 / self.power) * (1 - self.relative) - self.absolute, 0)
        gap = self.share * np.maximum(upper - least**self.power, self.absolute**self.power)
        return np.maximum(gap - self.reserved, gap / 2) if self.reserved else gap

    def part(self, share: float) -> "Tolerance":
        return replace(self, share=self.share * share)

    def before_weight(self, weight: float) -> "Tolerance":
        """Return the tolerance for a cost that will be multiplied by `weight`."""
        return replace(self, absolute=self.absolute / weight ** (1 / self.power), ceiling=math.inf)

    def interval(self, lower: float, upper: float) -> tuple[float, float]:
        """Turn bounds on the cost into bounds on the value, and insist that they are close."""
        beyond = lower > self.ceiling
        lower = max(lower, 0.0) ** (1 / self.power) * (1 - 2 * EPSILON)
        if beyond:
            return float(lower), math.inf
        upper = max(upper, 0.0) ** (1 / self.power) * (1 + 2 * EPSILON)
        if not abs(upper - lower) <= self.relative * upper + self.absolute < math.inf:
            raise ConvergenceError(float(lower), float(upper), self.relative)
        return float(min(lower, upper)), float(upper)  # A user's metric may round either way.


@dataclass(frozen=True, eq=False)
class Solution:
    """A feasible plan of cost `upper`, and potentials `f[i] + g[j] <= cost` of value `lower`."""

    plan: Any  # A `Plan`. With `reg`, an `EntropicPlan`, and the potentials need not be feasible.
    f: Floats
    g: Floats
    lower: float
    upper: float

    def closes(self, tolerance: Tolerance) -> bool:
        return self.upper - max(self.lower, 0) <= tolerance.gap(max(self.upper, 0))


def certify(cost: Cost, a: Floats, b: Floats, plan: Plan, f: Floats, g: Floats) -> Solution:
    """Turn a solver's plan and feasible potentials into bounds, each rounded outward.

    numpy adds pairwise, so a sum of any length loses less than 32 epsilons.
    """
    plan = plan._replace(masses=plan.weights)
    if (misfit := plan.misfit(a, b)) > FIT:
        plan = fitted(plan, a, b)
        misfit = plan.misfit(a, b, only_short=True)
    costs = plan.masses * cost.arcs(plan.rows, plan.columns)
    upper = float(costs.sum()) * (1 + rounding(cost.x) + 64 * EPSILON + 2 * misfit)
    terms = np.concatenate([f * a, g * b])
    lower = math.fsum(terms.tolist()) - 4 * EPSILON * float(np.abs(terms).sum())
    return Solution(plan, f, g, max(lower, 0.0), upper)  # No cost is negative.
