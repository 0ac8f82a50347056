"""What must hold for any datasets, on both of the engine's paths."""

from itertools import pairwise

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import METHODS
from problems import assert_proves, datasets, spread

from otshift import Dataset, otdd, solve_otdd

pytestmark = pytest.mark.usefixtures("both_paths")

methods = st.sampled_from(METHODS)
metric_methods = st.sampled_from(METHODS[:-1])
randoms = st.integers(0, 10**6).map(np.random.default_rng)


def assert_same(first, second, rounding=0):
    """Two proved intervals around one number overlap."""
    assert max(first.lower, second.lower) <= min(first.upper, second.upper) + rounding


@pytest.mark.parametrize("method", METHODS)
@given(datasets(), randoms, st.booleans(), st.sampled_from([(1, 1), (0, 1), (1, 0), (0.1, 7)]))
def test_interval_holds_the_oracle(method, pair, random, weighted, parts):
    weights = [random.lognormal(0, 2, len(y)) if weighted else None for _, y in pair]
    options = {"feature_weight": parts[0], "label_weight": parts[1]}
    a, b = (Dataset(*side, weights=w) for side, w in zip(pair, weights, strict=True))
    value = oracle.otdd(*pair, method, weights=weights, **options)
    assert_proves(solve_otdd(a, b, method, **options), value, 3 * spread(*pair))


@given(datasets(1), metric_methods, randoms)
def test_identity(sets, method, random):
    [(x, y)] = sets
    order = random.permutation(len(x))
    assert otdd((x, y), (x[order], y[order]), method) <= 1e-6 * spread((x, y))


@given(datasets(), methods)
def test_symmetry(pair, method):
    assert_same(solve_otdd(*pair, method), solve_otdd(*pair[::-1], method))


@given(datasets(3), metric_methods)
def test_triangle_inequality(sets, method):
    a, b, c = sets
    assert solve_otdd(a, c, method).lower <= otdd(a, b, method) + otdd(b, c, method)


@given(datasets())
def test_methods_are_ordered(pair):
    for smaller, larger in pairwise(solve_otdd(*pair, method) for method in METHODS):
        assert smaller.lower <= larger.upper


@given(datasets(), methods, randoms)
def test_row_order_and_label_names_do_not_matter(pair, method, random):
    (x, y), b = pair
    order = random.permutation(len(x))
    renamed = random.permutation(["w", "x", "y", "z"])[y]
    assert_same(solve_otdd((x, y), b, method), solve_otdd((x[order], renamed[order]), b, method))


@given(datasets(), methods.filter(lambda method: method != "diagonal"), randoms)
def test_a_common_rotation_does_not_matter(pair, method, random):
    width = pair[0][0].shape[1]
    rotation = np.linalg.qr(random.normal(size=(width, width))).Q
    rotated = [(x @ rotation, y) for x, y in pair]
    assert_same(solve_otdd(*pair, method), solve_otdd(*rotated, method), 1e-12)


@given(datasets(), methods, st.sampled_from([1.0, 1e3, 1e7]))
def test_a_common_offset_does_not_matter(pair, method, offset):
    moved = [(x + offset, y) for x, y in pair]
    assert_same(solve_otdd(*pair, method), solve_otdd(*moved, method), 1e-14 * offset)


@given(datasets(), methods, st.sampled_from([1e-10, 1e-7, 1e-5, 1e-3]), randoms)
def test_nearly_identical_sets_converge(pair, method, noise, random):
    x, y = pair[0]
    moved = x + noise * random.normal(size=x.shape)
    result = solve_otdd((x, y), (moved, y), method)
    if method != "upper_bound":  # Leaving each row in place costs at most twice its move.
        assert result.lower <= np.sqrt(2 * np.square(moved - x).sum(axis=1).mean())


@given(datasets(), methods)
def test_plan_and_potentials_are_the_proof(pair, method):
    result, costs = solve_otdd(*pair, method), oracle.row_costs(*pair, method)
    (n, m), (f, g), rounding = costs.shape, result.potentials, 1e-11 * (1 + costs.max())
    plan = result.plan.toarray()
    assert plan.min() >= 0
    np.testing.assert_allclose(plan.sum(axis=1), 1 / n, rtol=1e-12)
    np.testing.assert_allclose(plan.sum(axis=0), 1 / m, rtol=1e-12)
    assert np.vdot(plan, costs) <= result.upper**2 + rounding
    assert (f[:, None] + g <= costs + rounding).all()
    assert f.mean() + g.mean() >= result.lower**2 - rounding
