"""The engine on its own, at sizes where every part of the large path runs."""

import tracemalloc

import numpy as np
import oracle
import ot
import pytest
from scipy.spatial.distance import cdist

from otshift.transport import engine
from otshift.transport.certificate import Tolerance
from otshift.transport.cost import Cost
from otshift.transport.engine import solve
from otshift.transport.ground import Euclidean, Manhattan, Precision
from otshift.transport.lp import tiling

TOLERANCE = Tolerance(1e-3, 1e-6, 2)


def low_rank(random, rows):
    basis = np.random.default_rng(0).normal(size=(10, 160))
    return random.normal(size=(rows, 10)) @ basis + 0.3 * random.normal(size=(rows, 160))


CLOUDS = {
    "line": lambda random, rows: random.normal(size=(rows, 1)),
    "plane": lambda random, rows: random.random((rows, 2)),
    "round": lambda random, rows: random.normal(size=(rows, 100)).astype(np.float32),
    "ties": lambda random, rows: random.integers(2, size=(rows, 14)).astype(float),
    "repeats": lambda random, rows: random.integers(3, size=(rows, 3)).astype(float),
    "heavy tails": lambda random, rows: random.standard_cauchy((rows, 3)),
    "far clusters": lambda random, rows: (
        random.normal(size=(rows, 3)) + 1e5 * (np.arange(rows) % 2)[:, None]
    ),
}


def assert_solves(x, y, a=None, b=None, tolerance=TOLERANCE):
    a, b = oracle.normalised(a, len(x)), oracle.normalised(b, len(y))
    solution = solve(Cost.between(Euclidean(2), x, y), a, b, tolerance)
    costs = cdist(x, y, "sqeuclidean")
    rounding = 1e-14 * costs.max()
    assert solution.closes(tolerance)
    # The plan and the potentials prove the interval by themselves.
    rows, columns, _ = plan = solution.plan
    np.testing.assert_allclose(np.bincount(rows, plan.weights), a, atol=1e-14)
    np.testing.assert_allclose(np.bincount(columns, plan.weights), b, atol=1e-14)
    assert plan.weights.min() > 0
    assert plan.weights @ costs[rows, columns] <= solution.upper
    assert (solution.f[:, None] + solution.g <= costs + rounding).all()
    assert a @ solution.f + b @ solution.g >= solution.lower - rounding
    assert len(rows) <= len(x) + len(y)


@pytest.mark.parametrize("shape", [(1200, 1200), (900, 2300), (3000, 7), (1, 700)])
@pytest.mark.parametrize("kind", CLOUDS)
def test_clouds(kind, shape):
    random = np.random.default_rng(0)
    assert_solves(*(CLOUDS[kind](random, rows) for rows in shape))


@pytest.mark.parametrize("kind", CLOUDS)
def test_weights_over_many_orders_of_magnitude(kind):
    random = np.random.default_rng(1)
    x, y = (CLOUDS[kind](random, rows) for rows in (1000, 800))
    assert_solves(x, y, random.lognormal(0, 5, 1000), random.lognormal(0, 1, 800))


@pytest.mark.parametrize("kind", ["plane", "round", "ties"])
def test_a_tolerance_far_below_float32(kind):
    random = np.random.default_rng(2)
    x, y = (CLOUDS[kind](random, rows) for rows in (900, 700))
    assert_solves(x, y, tolerance=Tolerance(1e-10, 0, 2))


@pytest.mark.parametrize("noise", [0, 1e-7, 1e-3, None])
def test_a_sketch_finds_the_arcs_but_never_gives_the_proof(monkeypatch, noise):
    monkeypatch.setattr(tiling, "KEPT_ENTRIES", 0)
    random = np.random.default_rng(3)
    x = low_rank(random, 1500)
    y = low_rank(random, 1300) if noise is None else x + noise * random.normal(size=x.shape)
    assert not tiling.Tiling(Cost.between(Euclidean(2), x, y), None).tiles.proved
    assert_solves(x, y)


def test_round_clouds_get_no_sketch():
    assert Euclidean(2).sketch(*np.random.default_rng(0).normal(size=(2, 2000, 200))) is None


@pytest.mark.parametrize("precision", Precision)
@pytest.mark.parametrize("ground", [Euclidean(1), Euclidean(2), Euclidean(4), Manhattan()])
@pytest.mark.parametrize("width", [1, 7, 300])
def test_tiles_never_exceed_the_cost(ground, precision, width):
    random = np.random.default_rng(0)
    x = 100 + random.normal(size=(80, width))
    y = x + np.logspace(-12, 0, 80)[:, None] * random.normal(size=x.shape)
    tiles = ground.tiles(x, y, precision)
    tile = tiles.between(tiles.left, tiles.right)
    costs = ground.arcs(x, y, *np.indices((80, 80)).reshape(2, -1)).reshape(80, 80)
    assert (tile <= costs).all()
    np.testing.assert_allclose(tile, costs, atol=0.03 * costs.max())


def test_memory_does_not_grow_with_the_product_of_the_sizes():
    random = np.random.default_rng(0)
    rows = 16_000
    cost = Cost.between(Euclidean(2), *random.normal(size=(2, rows, 8)))
    weights = np.full(rows, 1 / rows)
    assert_solves(cost.x[:600], cost.y[:600])  # Compiles the kernels.
    tracemalloc.start()
    try:
        assert solve(cost, weights, weights, TOLERANCE).closes(TOLERANCE)
        assert tracemalloc.get_traced_memory()[1] < rows * rows  # A byte for each pair.
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("power", [1, 2, 4])
@pytest.mark.parametrize("kind", ["line", "ties", "probabilities"])
def test_points_on_a_line_are_only_sorted(kind, power, monkeypatch):
    monkeypatch.setattr(engine, "DENSE_POINTS", 0)
    monkeypatch.delattr(engine, "_solve_large")
    random = np.random.default_rng(power)
    x, y = random.random((60, 1)), random.random((45, 1)) ** 2
    if kind == "ties":
        x, y = (4 * x).round(), (4 * y).round()
    if kind == "probabilities":
        x, y = (np.hstack([side, 1 - side]).astype(np.float32) for side in (x, y))
    a, b = (oracle.normalised(random.random(len(side)) ** 8, len(side)) for side in (x, y))
    solution = solve(Cost.between(Euclidean(power), x, y, 3), a, b, Tolerance(1e-9, 0))
    costs = 3 * cdist(x, y) ** power
    assert (solution.f[:, None] + solution.g <= costs).all()
    assert solution.upper == pytest.approx(ot.emd2(a, b, costs), rel=1e-9)


def test_small_and_large_groups_together():
    random = np.random.default_rng(0)
    x, sizes = random.integers(4, size=(400, 3)).astype(float), [1, 2, 7, 30, 360]
    rows = np.split(random.permutation(400), np.cumsum(sizes)[:-1])
    groups = [(own, oracle.normalised(random.random(len(own)), len(own))) for own in rows]
    groups[1] = rows[1], np.array([1e-14, 1 - 1e-14])
    wanted = np.triu(np.ones((5, 5), bool), 1)
    cost = Cost.between(Euclidean(2), x, x + 0.5)
    lower, upper = engine.solve_pairs(cost, groups, groups, wanted, TOLERANCE, engine.DEFAULTS)
    costs = cdist(x, x + 0.5, "sqeuclidean")
    exact = wanted * [[ot.emd2(a, b, costs[i][:, j]) for j, b in groups] for i, a in groups]
    assert (lower <= exact * (1 + 1e-13)).all()
    assert (exact * (1 - 1e-13) <= upper).all()
    assert upper == pytest.approx(lower, rel=3e-3)
