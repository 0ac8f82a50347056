"""Large problems: column generation from coarse to fine, in memory that grows with n + m.

A level starts from the plan and potentials of a problem a quarter its size. Each round then
streams every pair once, which bounds the optimum from below and names promising arcs, and solves
the problem on the arcs named so far, which bounds it from above.
"""

import numpy as np

from otshift.arrays import Floats, Integers
from otshift.transport.candidates import Candidates
from otshift.transport.certificate import Solution, Tolerance, lower_bound, upper_bound
from otshift.transport.coarsening import GROUP, Side, ordered_sides
from otshift.transport.cost import Cost
from otshift.transport.plan import Plan, north_west, split
from otshift.transport.pricing import Prices, price
from otshift.transport.tiling import Tiling

COARSEST = 128  # Rows at which a level starts from nothing.
MOST_ROUNDS = 100
NEARLY = 30  # From this many times the allowed gap, one more round usually closes it.
KEPT_ARCS = 8  # For each row and column, after the first round.


def solve_multiscale(
    cost: Cost, supply: Integers, demand: Integers, tolerance: Tolerance, most_pivots: int | None
) -> Solution:
    if len(supply) < len(demand):  # Rows are the longer side from here on.
        flipped = solve_multiscale(cost.transposed(), demand, supply, tolerance, most_pivots)
        return flipped.transposed()
    solver = _Solver(cost, tolerance, most_pivots)
    rows, columns = ordered_sides(cost, solver.tiling.tiles, supply, demand, solver.random)
    plan, f, g = solver.level(rows, columns, final=True)
    lower = lower_bound(f, g, rows.weights, columns.weights)
    plan = Plan(rows.points[plan.rows], columns.points[plan.columns], plan.masses)
    f, g = f[np.argsort(rows.points)], g[np.argsort(columns.points)]
    return Solution(plan, f, g, lower, upper_bound(cost, plan))


class _Solver:
    def __init__(self, cost: Cost, tolerance: Tolerance, most_pivots: int | None) -> None:
        self.cost, self.tolerance = cost, tolerance
        self.pivots_left = 2**62 if most_pivots is None else most_pivots
        self.tiling = Tiling(cost)
        self.random = np.random.default_rng(0)

    def level(self, rows: Side, columns: Side, final: bool) -> tuple[Plan, Floats, Floats]:
        """Return a feasible plan and potentials. At the `final` level, those are feasible too."""
        a, b = rows.weights, columns.weights
        tiling, candidates = self.tiling, Candidates(self.cost, rows, columns)
        plan, f, g = self.start(rows, columns)
        costs = candidates.arc_costs(plan.rows, plan.columns)
        upper = costs @ plan.weights
        gap = np.abs(costs - f[plan.rows] - g[plan.columns]) @ plan.weights
        sketched_enough = stalled = False

        for rounds in range(MOST_ROUNDS + 1):
            allowed = self.tolerance.gap(upper)
            if upper <= allowed:  # No cost is negative, so zeros are feasible and close enough.
                return plan, np.zeros_like(f), np.zeros_like(g)
            last = stalled or rounds == MOST_ROUNDS or not self.pivots_left
            if final and (last or sketched_enough) and not tiling.tiles.proved:
                tiling.prove(rows.points[plan.rows], columns.points[plan.columns], allowed / 2)

            f, g = f + g @ b, g - g @ b  # Small potentials round least.
            jitter = allowed / 10 if rounds else gap / 4
            prices = self.price(rows, columns, f, g, jitter, f"pass {rounds + 1}" if final else "")
            if last or (tiling.tiles.proved and upper - a @ prices.f - b @ g <= allowed):
                break

            new_arcs = candidates.add(*prices.arcs(plan))
            f, g = candidates.tightened(g)
            gap_before, gap = gap, max(upper - a @ f - b @ g, 0)
            nearly, slow = gap < NEARLY * allowed, rounds > 0 and gap > gap_before / 2
            sketched_enough = rounds > 0 and (nearly or slow)
            rounding = a @ (f - prices.f) - jitter  # What the tiles miss of the accurate costs.
            if tiling.tiles.proved and (
                rounding > max(gap / 8, allowed / 4) or (slow and not new_arcs)
            ):
                stalled = not tiling.sharpen() and not new_arcs and gap >= gap_before

            slack = max(0.3 * allowed, 0 if rounds else gap / 50)
            new_plan, f, g, pivots = candidates.solve(f, g, gap, slack, self.pivots_left)
            self.pivots_left -= pivots
            new_upper = candidates.arc_costs(new_plan.rows, new_plan.columns) @ new_plan.weights
            if new_upper <= upper:
                plan, upper = new_plan, new_upper
            if not final and (nearly or (slow and rounds > 2)):
                return plan, f, g
            candidates.keep((KEPT_ARCS + rounds) * (len(a) + len(b)), f, g)
        return plan, prices.f, g

    def start(self, rows: Side, columns: Side) -> tuple[Plan, Floats, Floats]:
        """Return a first plan and potentials, from the next coarser level if there is one."""
        n, m = len(rows.points), len(columns.points)
        f, g = np.zeros(n), np.zeros(m)
        if n <= COARSEST:
            return north_west(rows.masses, columns.masses), f, g
        coarse_rows, row_groups = rows.coarsened(GROUP)
        coarse_columns, column_groups = columns.coarsened(GROUP if 2 * m > n else 1)
        plan, coarse_f, coarse_g = self.level(coarse_rows, coarse_columns, final=False)
        return (
            split(plan, row_groups, column_groups, rows.masses, columns.masses),
            self.price(rows, coarse_columns, f, coarse_g).f,
            self.price(coarse_rows, columns, coarse_f, g).g,
        )

    def price(
        self, rows: Side, columns: Side, f: Floats, g: Floats, jitter: float = 0, name: str = ""
    ) -> Prices:
        tiles, points = self.tiling.tiles, (rows.points, columns.points)
        return price(self.cost, tiles, *points, f, g, jitter, self.random, name)
