"""The front door of the engine: choose how to solve a problem."""

from dataclasses import replace

from otshift.arrays import Floats
from otshift.transport.certificate import Solution, Tolerance, certify
from otshift.transport.cost import Cost
from otshift.transport.duplicates import distinct
from otshift.transport.lp.dense import solve_dense
from otshift.transport.plan import Plan, integer_masses, split, totals

DENSE_POINTS = 512  # Up to this many rows and columns together, the whole matrix is quickest.


def solve(
    cost: Cost, a: Floats, b: Floats, tolerance: Tolerance, most_pivots: int | None = None
) -> Solution:
    """Bound the least cost of moving the positive weights `a` onto `b`, which each sum to 1.

    The bounds always hold. They are within `tolerance` unless the pivots or float64 ran out.
    """
    if sum(cost.shape) <= DENSE_POINTS and most_pivots is None:
        solution = certify(cost, a, b, *solve_dense(cost, a, b))
        if solution.closes(tolerance):
            return solution
    return certify(cost, a, b, *_solve_large(cost, a, b, tolerance, most_pivots))


def _solve_large(
    cost: Cost, a: Floats, b: Floats, tolerance: Tolerance, most_pivots: int | None
) -> tuple[Plan, Floats, Floats]:
    from otshift.transport.lp.multiscale import solve_multiscale

    supply, demand = integer_masses(a, b)
    rows, row_groups = distinct(cost.x, cost.row_class)
    columns, column_groups = distinct(cost.y, cost.column_class)
    if len(rows) + len(columns) > 0.95 * sum(cost.shape):  # Too few repeats to pay for a copy.
        return solve_multiscale(cost, supply, demand, tolerance, most_pivots)

    merged = totals(row_groups, supply, len(rows)), totals(column_groups, demand, len(columns))
    if len(rows) + len(columns) <= DENSE_POINTS:  # So small that more digits cost nothing.
        tolerance = replace(tolerance, relative=min(tolerance.relative, 1e-9))
    plan, f, g = solve_multiscale(cost.take(rows, columns), *merged, tolerance, most_pivots)
    plan = split(plan, row_groups, column_groups, supply, demand)
    return plan, f[row_groups], g[column_groups]
