"""The front door for `reg`: the entropic cost, and the Sinkhorn divergence that debiases it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from otshift.arrays import EPSILON, Floats
from otshift.options import SolverOptions
from otshift.transport.certificate import Solution, Tolerance
from otshift.transport.cost import Cost
from otshift.transport.duplicates import Merged
from otshift.transport.engine import solve
from otshift.transport.entropic_plan import EntropicPlan
from otshift.transport.tensor.entropic import Entropic

MOST_ROUNDS = 8


class Within(NamedTuple):
    """The costs between each side and itself."""

    a: Cost
    b: Cost


def solve_entropic(
    cost: Cost, a: Floats, b: Floats, tolerance: Tolerance, reg: float, options: SolverOptions,
    within: Within | None = None, debias: bool = True,
) -> Solution:  # fmt: skip
    """Bound `W(a, b) = min <plan, cost> + reg * KL(plan | a b)`, as `solve` does without `reg`.

    With the costs `within` each side, the bounds are on `W(a, b) - W(a, a) / 2 - W(b, b) / 2`,
    and can be negative. The plan and the potentials are those of `W(a, b)` in any case.
    Without `debias`, those costs only help to start.
    """
    merged = Merged.of(cost)
    weights = merged.totals(a, b)
    between = Entropic(merged.cost, *weights, reg, options)
    own = [_against_itself(*side, reg, options) for side in zip(within or (), (a, b), strict=False)]

    def debiased(upper: float) -> float:
        return upper - sum(term.lower for term in own) / 2

    def own_width() -> float:
        return sum(term.upper - term.lower for term in own) / 2

    def allowed(upper: float) -> float:
        value = debiased(upper)  # Below 0, only its sign matters.
        return max(float(tolerance.gap(max(value, 0))), -value)

    def for_between(upper: float) -> float:
        return max(allowed(upper) - own_width(), allowed(upper) / 2)

    def unregularised() -> Solution:
        return solve(merged.cost, *weights, tolerance.part(0.4), options.without_entropy())

    # How narrow each term has to be depends on their difference, which is not known at first.
    guess = between.begin(lambda upper: float(tolerance.gap(upper)))
    for term in own:
        term.narrow(lambda upper: 0.45 * float(tolerance.gap(max(guess - upper, upper / 8, 0))))
    if own:
        between.consider(*own)
    own = own if debias else []
    width = np.inf
    for attempt in range(MOST_ROUNDS):
        between.narrow(for_between, None if attempt else unregularised)
        before, width = width, between.upper - between.lower + own_width()
        if width <= allowed(between.upper) or width > 0.9 * before or not own:
            break
        for term in own:
            term.narrow(lambda _: 0.45 * allowed(between.upper))
        if between.upper - between.lower + own_width() <= allowed(between.upper):
            break

    solution = _unmerged(between.solution(), merged, a, b)
    error = 4 * EPSILON * between.upper
    lower = between.lower - sum(term.upper for term in own) / 2
    return replace(solution, lower=lower - error, upper=debiased(between.upper) + error)


def _against_itself(cost: Cost, weights: Floats, reg: float, options: SolverOptions) -> Entropic:
    merged = Merged.of(cost)
    symmetric = cost.ground.symmetric
    term = Entropic(merged.cost, *merged.totals(weights, weights), reg, options, symmetric)
    if not symmetric:
        term.begin(lambda upper: options.tol * upper)
    return term


def _unmerged(solution: Solution, merged: Merged, a: Floats, b: Floats) -> Solution:
    """Share each arc's mass among the copies of its two points, in proportion to their weights."""
    rows, columns = merged.row_groups, merged.column_groups
    row_totals, column_totals = merged.totals(a, b)
    left = csr_array((a / row_totals[rows], (np.arange(len(a)), rows)))
    right = csr_array((b / column_totals[columns], (np.arange(len(b)), columns)))
    plan = EntropicPlan(solution.plan, left, right)
    return replace(solution, plan=plan, f=solution.f[rows], g=solution.g[columns])
