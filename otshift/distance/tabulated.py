"""A mid-sized OTDD, with the costs between rows and between classes both read from one matrix.

For wide data in small classes, this saves one of two matrix products.
"""

from dataclasses import replace

import numpy as np

from otshift.arrays import EPSILON, Floats
from otshift.distance.class_costs import ClassCosts
from otshift.distance.comparison import TABULATED_PAIRS, Comparison, Outcome
from otshift.distance.sample import Sample
from otshift.errors import ConvergenceError
from otshift.runtime.devices import Array, is_tensor
from otshift.runtime.threads import parallel_map
from otshift.transport.cost import Cost
from otshift.transport.ground import Euclidean, Ground, Precision
from otshift.transport.lookup import Lookup
from otshift.transport.plan import Plan

MOST_VALUES = 2**26  # The features are copied in float64.
SHORT = 32  # Up to this many rows, a class is quick to handle whatever its width.
TALLEST = 384  # A larger class's blocks leave the cache, and its covariance is quicker.


def quickest(comparison: Comparison, reg: float | None, debias: bool) -> Outcome:
    """Solve from the matrix, unless that would not help or it has too few digits."""
    a, b = comparison.a, comparison.b
    simplex = reg is None and comparison.options.solver in ("auto", "lp") and not is_tensor(a.x)
    (n, width), m = a.x.shape, len(b.x)
    fits = n * m in TABULATED_PAIRS and (n + m) * width <= MOST_VALUES
    if simplex and fits and _has_small_classes(comparison):
        rows, columns = (np.argsort(side.codes, kind="stable") for side in (a, b))
        a, b = a.take(rows), b.take(columns)
        matrix, error = ground_matrix(comparison.space.ground, a.x, b.x)
        outcome = outcome_from(replace(comparison, a=a, b=b, populations=(a, b)), matrix, error)
        if outcome is not None:
            solution, table, cost = outcome
            plan = Plan(
                rows[solution.plan.rows], columns[solution.plan.columns], solution.plan.masses
            )
            f, g = solution.f[rows.argsort()], solution.g[columns.argsort()]
            a, b, ground = comparison.a, comparison.b, comparison.space.ground
            cost = Cost(ground, a.x, b.x, comparison.feature_weight, cost.table, a.codes, b.codes)
            return Outcome(replace(solution, plan=plan, f=f, g=g), table, cost)
    return comparison.solved(reg, debias)


def ground_matrix(ground: Ground, x: Array, y: Array) -> tuple[Floats, float]:
    """Return all the costs, and how far below the truth they may be."""
    tiles = ground.tiles(x, y, Precision.DOUBLE if ground == Euclidean(2) else Precision.DIRECT)
    matrix = tiles.whole()
    np.maximum(matrix, 0, out=matrix)
    # The product is about a mean of `y`, and no row is further from it than twice the widest pair.
    return matrix, 32 * (x.shape[1] + 16) * EPSILON * float(matrix.max())


def outcome_from(comparison: Comparison, matrix: Floats, error: float) -> Outcome | None:
    """Return None if the interval is too wide. Each side must be in the order of its classes."""
    ground, space = Lookup(matrix), comparison.space
    x, y = ground.points()
    if _has_small_classes(comparison):
        table = _gaussian_costs(matrix, comparison.a, comparison.b, error)
        comparison = replace(comparison, given=table)
    looked_up = replace(comparison, space=replace(space, ground=ground, x=x, y=y))
    outcome = looked_up.unregularised()
    exact_labels = comparison.label_weight * (comparison.method == "exact")
    missed = (comparison.feature_weight + exact_labels) * space.factor * error
    solution = replace(outcome.solution, upper=outcome.solution.upper + missed)
    try:
        comparison.tolerance.interval(solution.lower, solution.upper)
    except ConvergenceError:
        return None
    return outcome._replace(solution=solution)


def _has_small_classes(comparison: Comparison) -> bool:
    """Tell whether Gaussian class costs are wanted, and are quickest from the matrix."""
    sides = comparison.a, comparison.b
    wanted = comparison.method == "gaussian" and comparison.given is None
    if not (wanted and comparison.label_weight and comparison.populations == sides):
        return False
    tallest = max(np.bincount(side.codes).max() for side in sides)
    return bool(tallest <= min(TALLEST, max(sides[0].x.shape[1] / 2, SHORT)))


def _gaussian_costs(squared: Floats, a: Sample, b: Sample, error: float) -> ClassCosts:
    """Return them from the squared distances between rows that are in the order of their classes.

    A block's mean is the squared distance between the two class means, plus both traces. Centred
    on both sides, it is -2 times the `F F'ᵀ` of `bures`.
    """
    from otshift.distance.nuclear import block_norms

    counts, other_counts = (np.bincount(side.codes) for side in (a, b))
    starts, other_starts = (np.append(0, np.cumsum(side)) for side in (counts, other_counts))
    weights = [np.concatenate([within for _, within in side.members]) for side in (a, b)]

    def of_class(k: int) -> Floats:
        return block_norms(squared, starts[k : k + 2], other_starts, *weights)

    work = squared.size * 20 * (10 + min(counts.max(), other_counts.max()))
    by_class = parallel_map(of_class, range(len(counts)), work, "class costs")
    means, cross, slack = np.concatenate(by_class, axis=1)
    rounding = 4 * EPSILON * (counts[:, None] + other_counts) * means
    slack = 2 * slack + (1 + np.sqrt(np.minimum(counts[:, None], other_counts))) * (
        error + rounding
    )
    cost = means - 2 * cross
    return ClassCosts(*np.maximum([cost - slack, cost, cost + slack], 0))
