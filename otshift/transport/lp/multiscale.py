"""Large problems: column generation from coarse to fine, in memory that grows with n + m.

A level starts from the plan and potentials of a problem a quarter its size. Each round then
streams every pair once, which bounds the optimum from below and names promising arcs, and solves
the problem on the arcs named so far, which bounds it from above.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from otshift.arrays import Floats, Integers
from otshift.options import SolverOptions
from otshift.runtime.devices import is_tensor
from otshift.transport.certificate import Tolerance
from otshift.transport.cost import Cost
from otshift.transport.lp.annealing import annealed
from otshift.transport.lp.candidates import Candidates
from otshift.transport.lp.cluster import Cluster
from otshift.transport.lp.coarsening import GROUP, Side, ordered_sides
from otshift.transport.lp.pricing import Prices, breadth
from otshift.transport.lp.tiling import Tiling
from otshift.transport.plan import Plan, north_west, split

COARSEST = 800  # Up to this many rows, a level starts from its whole matrix.
MOST_ROUNDS = 100
MOST_PIVOTS = 2**62  # As good as no limit, and fits the kernel's integers.
WARMING = "warm start"
NEARLY = 30  # From this many times the allowed gap, one more round usually closes it.


def solve_multiscale(
    cost: Cost, supply: Integers, demand: Integers, tolerance: Tolerance, options: SolverOptions,
    start: tuple[Plan, Floats, Floats] | None = None,
) -> tuple[Plan, Floats, Floats]:  # fmt: skip
    """Return a plan and potentials that are feasible, and within `tolerance` if possible.

    The rows should be the longer side. A `start` of the same kind replaces the coarser levels.
    """
    pivots = MOST_PIVOTS if options.max_iter is None else min(options.max_iter, MOST_PIVOTS)
    rows, columns = (Side(np.arange(len(masses)), masses) for masses in (supply, demand))
    with Cluster(cost, options.n_jobs) as cluster:
        tiling = _tiling(cost, cluster)
        job = _Job(cost, tolerance, tiling, np.random.default_rng(options.seed), pivots)
        if len(supply) > COARSEST and start is None:
            rows, columns = ordered_sides(tiling.tile, supply, demand, job.random)
        level = _Level(job, rows, columns, start)
        f, g = level.prove()
    plan = Plan(rows.points[level.plan.rows], columns.points[level.plan.columns], level.plan.masses)
    return plan, f[np.argsort(rows.points)], g[np.argsort(columns.points)]


def _tiling(cost: Cost, cluster: Cluster) -> Any:
    if not is_tensor(cost.x):
        return Tiling(cost, cluster)

    from otshift.transport.tensor.pricing import TensorTiling

    return TensorTiling(cost)


@dataclass
class _Job:
    """What the levels share."""

    cost: Cost
    tolerance: Tolerance
    tiling: Tiling
    random: np.random.Generator
    pivots_left: int

    def price(
        self, rows: Side, columns: Side, f: Floats, g: Floats, jitter: float, name: str
    ) -> Prices:
        return self.tiling.price(rows.points, columns.points, f, g, jitter, self.random, name)


class _Level:
    """One size of the problem, with the best plan so far and the latest potentials."""

    def __init__(
        self, job: _Job, rows: Side, columns: Side, start: tuple[Plan, Floats, Floats] | None = None
    ) -> None:
        self.job, self.rows, self.columns = job, rows, columns
        self.candidates = Candidates(job.cost, rows, columns)
        self.is_coarsest = start is None and len(rows.points) <= COARSEST
        # `gap` is how far the potentials' value is below the optimum, as far as can be told.
        self.plan, self.upper, self.f, self.g, self.gap = (
            self._start_whole()
            if self.is_coarsest
            else self._start_from(*start or self._extended())
        )
        self.rounds = 0
        self.slow = self.stalled = False

    @property
    def allowed(self) -> float:
        return float(self.job.tolerance.gap(self.upper))

    @property
    def nearly(self) -> bool:
        return self.gap < NEARLY * self.allowed

    @property
    def exhausted(self) -> bool:
        return self.stalled or self.rounds == MOST_ROUNDS or not self.job.pivots_left

    def approximate(self) -> None:
        """Get close enough to start the next level from."""
        while self.upper > self.allowed and not self.exhausted:
            prices = self._scan(WARMING)
            if self._closes(prices):
                return
            self._take_arcs(prices)
            self._solve()
            if self.nearly or (self.slow and self.rounds > 3):
                return

    def prove(self) -> tuple[Floats, Floats]:
        """Close the interval if that can be done, and return feasible potentials in any case."""
        tiling, solved = self.job.tiling, True
        while self.upper > self.allowed:
            settled = self.rounds > 1 and (self.nearly or self.slow)
            if not tiling.proved and (settled or self.exhausted):
                arcs = self.rows.points[self.plan.rows], self.columns.points[self.plan.columns]
                tiling.leave_sketch(*arcs, self.allowed / 3)
            prices = self._scan(f"pass {self.rounds + 1}")
            if self._closes(prices) or self._is_beyond(prices) or self.exhausted:
                return prices.f, self.g
            self._take_arcs(prices)
            # With so small a gap, the potentials may already be good enough. Try them, once.
            solved = not solved or self.gap >= self.allowed / 2
            if solved:
                self._solve()
        return np.zeros_like(self.f), np.zeros_like(self.g)  # Feasible, as no cost is negative.

    def _start_whole(self) -> tuple[Plan, float, Floats, Floats, float]:
        """Start from any feasible plan, and from smooth potentials of the whole matrix."""
        job, rows, columns = self.job, self.rows, self.columns
        plan = north_west(rows.masses, columns.masses)
        upper = self._cost_of(plan)
        matrix = job.tiling.tile(rows.points, columns.points)
        f, g, heat = annealed(matrix, rows.weights, columns.weights, job.tolerance.gap(upper))
        return plan, upper, f, g, 2 * heat

    def _extended(self) -> tuple[Plan, Floats, Floats]:
        """Solve the next coarser level, share out its plan, and extend its potentials."""
        job, rows, columns = self.job, self.rows, self.columns
        n, m = len(rows.points), len(columns.points)
        coarse_rows, row_groups = rows.coarsened(GROUP)
        coarse_columns, column_groups = columns.coarsened(GROUP if 2 * m > n else 1)
        coarse = _Level(job, coarse_rows, coarse_columns)
        coarse.approximate()

        plan = split(coarse.plan, row_groups, column_groups, rows.masses, columns.masses)
        f = job.price(rows, coarse_columns, np.zeros(n), coarse.g, 0, WARMING).f
        g = job.price(coarse_rows, columns, coarse.f, np.zeros(m), 0, WARMING).g
        return plan, f, g

    def _start_from(
        self, plan: Plan, f: Floats, g: Floats
    ) -> tuple[Plan, float, Floats, Floats, float]:
        costs = self.candidates.arc_costs(plan.rows, plan.columns)
        gap = np.abs(costs - f[plan.rows] - g[plan.columns]) @ plan.weights
        return plan, float(costs @ plan.weights), f, g, float(gap)

    def _cost_of(self, plan: Plan) -> float:
        return float(self.candidates.arc_costs(plan.rows, plan.columns) @ plan.weights)

    @property
    def _jitter(self) -> float:
        """The first potentials are rough, so the first arcs are drawn from a wider choice."""
        return self.allowed / 10 if self.rounds else self.gap / 4

    def _scan(self, name: str) -> Prices:
        middle = self.g @ self.columns.weights
        self.f, self.g = self.f + middle, self.g - middle  # Small potentials round least.
        return self.job.price(self.rows, self.columns, self.f, self.g, self._jitter, name)

    def _shortfall(self, f: Floats, g: Floats) -> float:
        return float(self.upper - f @ self.rows.weights - g @ self.columns.weights)

    def _closes(self, prices: Prices) -> bool:
        return self.job.tiling.proved and self._shortfall(prices.f, self.g) <= self.allowed

    def _is_beyond(self, prices: Prices) -> bool:
        lower = self.upper - self._shortfall(prices.f, self.g)
        return self.job.tiling.proved and lower > self.job.tolerance.ceiling * (1 + 1e-9)

    def _take_arcs(self, prices: Prices) -> None:
        """Add a pass's arcs, and step up the precision if rounding is what holds the bound back."""
        new_arcs = self.candidates.add(*prices.arcs(self.plan))
        self.f, self.g = self.candidates.tightened(self.g)
        rounding = (self.f - prices.f) @ self.rows.weights - self._jitter
        before, self.gap = self.gap, max(self._shortfall(self.f, self.g), 0)
        if self.is_coarsest and not self.rounds:  # Its first plan is no guide.
            self.gap = min(self.gap, before)
        self.slow = self.rounds > 0 and self.gap > before / 2
        self.rounds += 1
        stuck, tiling = self.slow and not new_arcs, self.job.tiling
        if tiling.proved and (stuck or rounding > max(self.gap / 8, self.allowed / 3)):
            self.stalled = not tiling.sharpen() and stuck and self.gap >= before

    def _solve(self) -> None:
        """Solve on the candidate arcs, roughly in the first round, and drop the worst of them."""
        candidates, job = self.candidates, self.job
        slack = max(0.3 * self.allowed, self.gap / 50 if self.rounds == 1 else 0)
        plan, f, g, pivots = candidates.solve(self.f, self.g, self.gap, slack, job.pivots_left)
        job.pivots_left -= pivots
        upper = self._cost_of(plan)
        if upper <= self.upper:
            self.plan, self.upper = plan, upper
        self.f, self.g = f, g
        each = 2 * breadth(len(f)) + self.rounds  # Growing, so that rounds cannot cycle for ever.
        candidates.keep(each * (len(f) + len(g)), f, g)
