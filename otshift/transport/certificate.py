"""The proof: an interval around the least cost, and how narrow it has to be."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from otshift.arrays import EPSILON, Floats
from otshift.errors import ConvergenceError
from otshift.transport.cost import Cost
from otshift.transport.ground import rounding
from otshift.transport.plan import Plan

# The absolute part of every tolerance, relative to the spread of the data.
RESOLUTION = 1e-6


@dataclass(frozen=True)
class Tolerance:
    """`upper - lower <= relative * upper + absolute`, on the value `cost ** (1 / power)`."""

    relative: float
    absolute: float
    power: float = 1
    share: float = 1  # The part of that width that this step of the work may use.

    def gap(self, upper: float | Floats) -> Any:
        """Return how far below the cost `upper` a lower bound may be."""
        least = np.maximum(upper ** (1 / self.power) * (1 - self.relative) - self.absolute, 0)
        return self.share * np.maximum(upper - least**self.power, self.absolute**self.power)

    def part(self, share: float) -> "Tolerance":
        return replace(self, share=self.share * share)

    def before_weight(self, weight: float) -> "Tolerance":
        """Return the tolerance for a cost that will be multiplied by `weight`."""
        return replace(self, absolute=self.absolute / weight ** (1 / self.power))

    def interval(self, lower: float, upper: float) -> tuple[float, float]:
        """Turn bounds on the cost into bounds on the value, and insist that they are close."""
        lower = max(lower, 0.0) ** (1 / self.power) * (1 - 2 * EPSILON)
        upper = upper ** (1 / self.power) * (1 + 2 * EPSILON)
        if not upper - lower <= self.relative * upper + self.absolute:
            raise ConvergenceError(float(lower), float(upper), self.relative)
        return float(lower), float(upper)


@dataclass(frozen=True, eq=False)
class Solution:
    """A feasible plan of cost `upper`, and potentials `f[i] + g[j] <= cost` of value `lower`."""

    plan: Plan
    f: Floats
    g: Floats
    lower: float
    upper: float

    def closes(self, tolerance: Tolerance) -> bool:
        return self.upper - self.lower <= tolerance.gap(self.upper)

    def transposed(self) -> "Solution":
        return Solution(self.plan.transposed(), self.g, self.f, self.lower, self.upper)


def upper_bound(cost: Cost, plan: Plan) -> float:
    """Return the cost of a feasible plan, rounded up."""
    terms = plan.weights * cost.arcs(plan.rows, plan.columns)
    return math.fsum(terms.tolist()) * (1 + rounding(cost.x) + 32 * EPSILON)


def lower_bound(f: Floats, g: Floats, a: Floats, b: Floats) -> float:
    """Return the value of feasible potentials, rounded down. No cost is negative."""
    terms = np.concatenate([f * a, g * b])
    return max(math.fsum(terms.tolist()) - 4 * EPSILON * float(np.abs(terms).sum()), 0.0)
