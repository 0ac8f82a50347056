"""Known answers, options and the result."""

import inspect
import pickle

import numpy as np
import oracle
import pandas as pd
import pytest
from oracle import METHODS
from problems import assert_proves, blobs, spread
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import cosine_similarity, euclidean_distances

from otshift import ConvergenceError, Dataset, otdd, solve_otdd

A, B = blobs(0, 60, classes=3), blobs(1, 45, classes=5)
on_both_paths = pytest.mark.usefixtures("both_paths")


@on_both_paths
@pytest.mark.parametrize("method", METHODS[:-1])
def test_a_move_by_three_and_four(method):
    x, y = blobs(0, columns=2)
    assert_proves(solve_otdd((x, y), (x + np.array([3, 4]), y), method), np.sqrt(50))


@pytest.mark.parametrize("method", METHODS[:-1])
@pytest.mark.parametrize(("rows", "columns"), [(3000, 2), (1500, 300)])
def test_a_large_set_is_at_zero_from_itself(method, rows, columns):
    x, y = blobs(0, rows, columns)
    x, order = x.astype(np.float32), np.random.default_rng(0).permutation(rows)
    assert otdd((x, y), (x[order], y[order]), method) <= 1e-6 * spread((x, y))


@on_both_paths
@pytest.mark.parametrize("method", ["gaussian", "exact"])
@pytest.mark.parametrize("factor", [1e3, 1e-3, 1e25, 1e-25, 1e60, 1e-60])
def test_distance_scales_with_the_features(method, factor):
    scaled = [(x * factor, y) for x, y in (A, B)]
    assert_proves(solve_otdd(*scaled, method), factor * oracle.otdd(A, B, method), spread(*scaled))


@pytest.mark.parametrize("method", METHODS)
def test_float32_images_with_singular_covariances(method):
    x, y = load_digits(return_X_y=True)
    x = np.kron(x.reshape(-1, 8, 8) / 16, np.ones((3, 3))).reshape(len(x), -1).astype(np.float32)
    a, b = (x[:1000], y[:1000]), (x[1000:], y[1000:])
    assert_proves(solve_otdd(a, b, method), oracle.otdd(a, b, method), spread(a, b))


@on_both_paths
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("sizes", [(50, 50, 1), (1,) * 12, (40,), (1,)])
def test_no_class_is_dropped(method, sizes):
    a = blobs(2, sizes=sizes)
    result = solve_otdd(a, B, method)
    assert_proves(result, oracle.otdd(a, B, method), spread(a, B))
    assert result.class_costs.shape == (len(sizes), 5)


def test_tables_keep_the_labels_names_and_swap_with_the_datasets():
    a = A[0], np.array(["cat", "dog", "eel"])[A[1]]
    b = B[0], B[1] * 10
    result, swapped = solve_otdd(a, b), solve_otdd(b, a)
    costs = oracle.class_costs(a, b)
    assert result.class_costs.index == result.class_flow.index == ("cat", "dog", "eel")
    assert result.class_costs.columns == (0, 10, 20, 30, 40)
    assert result.class_costs["dog", 30] == pytest.approx(costs[1, 3])
    assert swapped.distance == pytest.approx(result.distance)
    assert swapped.class_costs.T.index == result.class_costs.index
    np.testing.assert_allclose(swapped.class_costs.T, costs)
    flow = np.eye(3)[A[1]].T @ result.plan @ np.eye(5)[B[1]]
    np.testing.assert_allclose(result.class_flow, flow)
    assert "eel" in repr(result.class_flow)
    with pytest.raises(KeyError):
        result.class_costs["cat", 1]


@pytest.mark.parametrize("method", METHODS)
def test_uint8_does_not_wrap_around(both_paths, method):
    random = np.random.default_rng(0)
    a, b = ((random.integers(256, size=(40, 3, 3), dtype=np.uint8), A[1][:40]) for _ in "ab")
    flat = [(x.reshape(40, -1).astype(float), y) for x, y in (a, b)]
    assert_proves(solve_otdd(a, b, method), oracle.otdd(*flat, method), spread(*flat))


def test_no_cliff_in_the_size_of_a_class():
    (x, y), b = blobs(0, 5001, classes=1), blobs(1, 700, classes=2)
    smaller, larger = (otdd((x[:n], y[:n]), b, "exact") for n in (5000, 5001))
    assert smaller == pytest.approx(larger, rel=2e-3)
    assert larger == pytest.approx(oracle.otdd((x, y), b, "exact"), rel=1e-3)


@on_both_paths
@pytest.mark.parametrize("method", METHODS)
def test_rows_of_weight_zero_are_as_if_absent(method):
    x, y = A
    weights = np.random.default_rng(0).random(60).astype(np.float32) / 29
    weights[(y == 1) | (np.arange(60) < 5)] = 0
    kept = weights > 0
    result = solve_otdd(Dataset(np.where(kept[:, None], x, 1e9), y, weights=weights), B, method)
    value = oracle.otdd((x[kept], y[kept]), B, method, weights=(weights[kept], None))
    assert_proves(result, value, spread(A, B))
    assert result.class_costs.index == (0, 2)
    np.testing.assert_allclose(result.plan.sum(axis=1), weights / weights.sum(), rtol=1e-6)
    assert np.isfinite(result.potentials[0]).all()
    assert len(result.potentials[0]) == 60


@on_both_paths
@pytest.mark.parametrize(("weight", "far"), [(1e-16, 1e8), (1e-12, 1e6)])
def test_a_tiny_weight_on_a_far_row(weight, far):
    a = Dataset([far, 0.0, 1.0], weights=[weight, 1, 1])
    value = np.sqrt((weight * (far - 1) ** 2 + weight / 2) / (2 + weight))
    assert_proves(solve_otdd(a, np.array([0.0, 1.0]), label_weight=0), value)


def test_a_weight_below_the_unit_of_mass_is_not_inflated(large_path):
    a = Dataset([1e12, 0.0, 1.0], weights=[1e-30, 1, 1])
    with pytest.raises(ConvergenceError) as caught:
        otdd(a, np.array([0.0, 1.0]), label_weight=0)
    assert caught.value.upper == pytest.approx(np.sqrt(1e-6 / 2))


def test_options_may_be_numpy_scalars():
    options = {"p": np.float32(2), "label_weight": np.uint8(64), "progress": np.False_}
    assert otdd(A, B, **options) == otdd(A, B, label_weight=64)
    assert otdd(A, B, max_iter=10**30) == pytest.approx(otdd(A, B), rel=1e-3)


@pytest.mark.parametrize("metric", [euclidean_distances, lambda u, v: 1 - cosine_similarity(u, v)])
def test_a_metric_with_rounding_of_its_own(metric):
    result = solve_otdd(A, A, "exact", p=1, metric=metric)
    assert 0 <= result.lower <= result.upper < 1e-6


@on_both_paths
def test_weights_are_like_repeated_rows():
    counts = np.random.default_rng(0).integers(1, 4, 60)
    repeated = tuple(np.repeat(part, counts, axis=0) for part in A)
    assert otdd(Dataset(*A, weights=counts), repeated) <= 1e-6 * spread(A)


@on_both_paths
@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize(
    ("metric", "name"),
    [
        ("euclidean", "euclidean"),
        ("cosine", "cosine"),
        (lambda u, v: cdist(u, v, "cityblock"), "cityblock"),
        (lambda u, v: np.abs(u - v).max(), "chebyshev"),
    ],
)
def test_metrics_and_powers(metric, name, p):
    value = oracle.otdd(A, B, "exact", p=p, metric=name)
    assert_proves(solve_otdd(A, B, "exact", p=p, metric=metric), value, spread(A, B))


@on_both_paths
def test_a_metric_gets_its_arguments_in_order():
    def uphill(u, v):
        return np.maximum(v - u, 0).sum() + 0.1 * np.abs(v - u).sum()

    value = oracle.otdd(B, A, "exact", p=1, metric=uphill)
    assert_proves(solve_otdd(B, A, "exact", p=1, metric=uphill), value, spread(A, B))


def test_without_the_label_term_no_labels_are_needed():
    result = solve_otdd(A[0], B[0], label_weight=0, p=1)
    assert_proves(result, oracle.least_cost(cdist(A[0], B[0])))
    assert result.class_costs is result.class_flow is None


def test_class_costs_are_matched_by_name():
    first = solve_otdd(A, B, "exact")
    table = first.class_costs
    frame = pd.DataFrame(table.values, table.index, table.columns).iloc[::-1, ::-1]
    for given in (table, frame, table.values, table.values.tolist()):
        assert otdd(A, B, class_costs=given) == pytest.approx(first.distance)
    part = A[0][A[1] > 0], A[1][A[1] > 0]
    assert otdd(part, B, class_costs=table) == pytest.approx(oracle.otdd(part, B, "exact"))


@on_both_paths
@pytest.mark.parametrize("seed", range(8))
def test_costs_that_underflow_float32(seed):
    a, b = blobs(seed, classes=4), blobs(seed + 1)
    result = solve_otdd(*((x * 1e-22, y) for x, y in (a, b)), "means", feature_weight=0)
    assert_proves(
        result, 1e-22 * oracle.otdd(a, b, "means", feature_weight=0), 1e-22 * spread(a, b)
    )


@on_both_paths
@pytest.mark.parametrize("method", ["gaussian", "exact"])
def test_a_tight_tolerance(method):
    result = solve_otdd(A, B, method, tol=0)
    assert_proves(result, oracle.otdd(A, B, method), spread(A, B), tol=0)


@pytest.mark.parametrize("method", ["gaussian", "exact"])
@pytest.mark.parametrize("rows", [60, 900])
@pytest.mark.parametrize("max_iter", [0, 1, 10])
def test_stopping_early_raises_with_the_interval(method, rows, max_iter):
    a = blobs(0, rows)
    with pytest.raises(ConvergenceError, match="lies in") as caught:
        otdd(a, B, method, max_iter=max_iter)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.lower <= oracle.otdd(a, B, method) <= error.upper


def test_the_value_is_a_plain_float_that_repeats():
    a, b = blobs(0, 700), blobs(1, 600)
    value = otdd(a, b)
    assert type(value) is float
    assert value == otdd(a, b, solver="lp") == solve_otdd(a, b).distance
    assert inspect.signature(otdd).parameters == inspect.signature(solve_otdd).parameters
    assert pickle.loads(pickle.dumps(otdd)) is otdd


def test_the_result_is_frozen_and_can_be_pickled():
    result = solve_otdd(A, B)
    with pytest.raises(AttributeError):
        result.distance = 0
    copy = pickle.loads(pickle.dumps(result))
    assert copy.class_costs[0, 1] == result.class_costs[0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "bures"}, "method must be one of 'gaussian'"),
        ({"p": 3}, "p must be one of 1, 2"),
        ({"p": 1}, 'Use method="exact"'),
        ({"metric": "cosine"}, 'Use method="exact"'),
        ({"metric": "hamming"}, "metric"),
        ({"feature_weight": -1}, "feature_weight must be"),
        ({"label_weight": np.nan}, "label_weight must be"),
        ({"feature_weight": 0, "label_weight": 0}, "both 0"),
        ({"label_weight": 1e308}, "label_weight must be"),
        ({"method": "exact", "metric": lambda u, v: cdist(v, u)}, "returned shape"),
        ({"tol": -1}, "tol must be"),
        ({"tol": "tight"}, "tol must be"),
        ({"solver": "magic"}, "solver must be"),
        ({"max_iter": 1.5}, "max_iter must be"),
        ({"class_costs": np.ones((5, 3))}, r"shape \(5, 3\), but there are 3 and 5"),
        ({"class_costs": -np.ones((3, 5))}, "not negative"),
        ({"class_costs": pd.DataFrame(np.ones((2, 5)))}, "no row for 2"),
        ({"class_costs": np.ones((3, 5)), "label_weight": 0}, "would ignore"),
        ({"method": "exact", "metric": lambda u, v: -cdist(u, v)}, "not negative"),
        ({"method": "exact", "metric": lambda u, v: np.nan * cdist(u, v)}, "returned nan"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        otdd(A, B, **options)


def test_an_unknown_option():
    with pytest.raises(TypeError, match="maxsamples"):
        otdd(A, B, maxsamples=10)


def test_a_zero_vector_has_no_cosine_distance():
    x = B[0].copy()
    x[7] = 0
    with pytest.raises(ValueError, match="'b': row 7 is all zeros"):
        otdd(A, (x, B[1]), "exact", metric="cosine")


@pytest.mark.parametrize("feature_weight", [0, 2])
def test_a_result_from_one_matrix_keeps_the_order_of_the_rows(feature_weight, monkeypatch):
    random = np.random.default_rng(0)
    a, b = ((random.normal(size=(n, 24)), random.permutation(n) % 30) for n in (270, 250))
    with monkeypatch.context() as patch:
        patch.delattr("otshift.distance.comparison.from_moments")
        result = solve_otdd(a, b, feature_weight=feature_weight)
    monkeypatch.setattr("otshift.distance.tabulated.TALLEST", 0)
    usual = solve_otdd(a, b, feature_weight=feature_weight)
    assert result.class_costs.values == pytest.approx(usual.class_costs.values, rel=1e-5)
    costs = feature_weight * cdist(a[0], b[0], "sqeuclidean")
    costs += usual.class_costs.values[a[1]][:, b[1]]
    assert result.lower**2 <= (result.plan * costs).sum() <= result.upper**2
    assert (np.add.outer(*result.potentials) <= costs).all()
    assert result.row_shares == pytest.approx(
        (result.plan * costs).sum(axis=1) / result.upper**2, rel=1e-3
    )


def test_costs_that_are_all_zero_do_not_underflow():
    a, b = ((np.ones((rows, 1)), np.arange(rows) % 3) for rows in (25, 72))
    assert otdd(a, b, "exact", metric="cosine") == 0
