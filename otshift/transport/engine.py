"""The front door of the engine: choose how to solve a problem without `reg`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from otshift.arrays import Floats, Integers
from otshift.options import SolverOptions
from otshift.runtime.devices import is_tensor
from otshift.runtime.threads import parallel_map
from otshift.transport.certificate import Solution, Tolerance, certify
from otshift.transport.cost import Cost, Group
from otshift.transport.duplicates import Merged
from otshift.transport.line import solve_line
from otshift.transport.plan import Plan, integer_masses, split

DENSE_POINTS = 640  # Up to this many rows and columns together, the whole matrix is quickest.
FEW_COLUMNS = 8  # Up to this many, Sinkhorn's method is too slow to round, even on a GPU.
DEFAULTS = SolverOptions()


def solve(
    cost: Cost, a: Floats, b: Floats, tolerance: Tolerance, options: SolverOptions = DEFAULTS
) -> Solution:
    """Bound the least cost of moving the positive weights `a` onto `b`, which each sum to 1.

    The bounds always hold. They are within `tolerance` unless `max_iter` or float64 ran out.
    """
    if options.solver != "sinkhorn":
        cost = cost.in_numpy() if sum(cost.shape) <= DENSE_POINTS else cost
        for found in filter(None, _directly(cost, a, b) if options.max_iter is None else []):
            if (solution := certify(cost, a, b, *found)).closes(tolerance):
                return solution
    supply, demand = integer_masses(a, b)
    merged = Merged.of(cost)
    if merged.cost is cost:
        return certify(cost, a, b, *_solve_large(cost, supply, demand, tolerance, options))
    if sum(merged.cost.shape) <= DENSE_POINTS:  # So small that more digits cost nothing.
        tolerance = replace(tolerance, relative=min(tolerance.relative, 1e-9))
    plan, f, g = _solve_large(merged.cost, *merged.totals(supply, demand), tolerance, options)
    plan = split(plan, merged.row_groups, merged.column_groups, supply, demand)
    return certify(cost, a, b, plan, f[merged.row_groups], g[merged.column_groups])


def solve_pairs(
    cost: Cost, left: list[Group], right: list[Group], wanted: np.ndarray, tolerance: Tolerance,
    options: SolverOptions,
) -> Floats:  # fmt: skip
    """Bound the cost between the `wanted` pairs of groups: (2, left, right). The others get 0."""
    bounds: Floats = np.zeros((2, *wanted.shape))
    work = cost.shape[0] * cost.shape[1] * (2 * cost.x.shape[1] + 100)
    if _by_sinkhorn(cost, options):
        from otshift.transport.tensor.pairs import bound_pairs

        bounds = wanted * bound_pairs(cost, left, right, tolerance, options.max_iter)
        wanted = bounds[1] - bounds[0] > tolerance.gap(bounds[1])
        options = replace(options, solver="auto")
    elif options.max_iter is None and not is_tensor(cost.x):
        from otshift.transport.lp.groups import bound_small_pairs

        bounds = bound_small_pairs(cost, left, right, wanted, DENSE_POINTS // 2)
        wanted = bounds[1] - bounds[0] > tolerance.gap(np.nan_to_num(bounds[1], posinf=0))

    def of_pair(pair: list[int]) -> tuple[float, float]:
        (rows, a), (columns, b) = left[pair[0]], right[pair[1]]
        solution = solve(cost.take(rows, columns), a, b, tolerance, options)
        return solution.lower, solution.upper

    pairs = np.argwhere(wanted).tolist()
    solved = parallel_map(of_pair, pairs, 0 if is_tensor(cost.x) else work, "class costs")
    bounds[:, wanted] = np.reshape(solved, (-1, 2)).T
    return bounds


def _directly(cost: Cost, a: Floats, b: Floats) -> Iterator[tuple[Plan, Floats, Floats] | None]:
    """Try the solvers that take no tolerance, the quicker first."""
    yield solve_line(cost, a, b)
    if sum(cost.shape) <= DENSE_POINTS:
        from otshift.transport.lp.dense import solve_dense  # Not every call needs the compiler.

        yield solve_dense(cost, a, b)


def _by_sinkhorn(cost: Cost, options: SolverOptions) -> bool:
    return options.solver == "sinkhorn" or (options.solver == "auto" and is_tensor(cost.x))


def _solve_large(
    cost: Cost, supply: Integers, demand: Integers, tolerance: Tolerance, options: SolverOptions
) -> tuple[Plan, Floats, Floats]:
    if len(supply) < len(demand):  # Rows are the longer side from here on.
        plan, g, f = _solve_large(cost.transposed(), demand, supply, tolerance, options)
        return plan.transposed(), f, g
    start = None
    hard = cost.x.shape[1] <= FEW_COLUMNS or sum(cost.shape) <= DENSE_POINTS
    if options.solver == "sinkhorn" or (_by_sinkhorn(cost, options) and not hard):
        from otshift.transport.tensor.rounding import anneal_and_round

        start, closed = anneal_and_round(cost, supply, demand, tolerance, options)
        if closed:
            return start

    from otshift.transport.lp.multiscale import solve_multiscale

    return solve_multiscale(cost, supply, demand, tolerance, options, start)
