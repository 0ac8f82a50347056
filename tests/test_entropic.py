"""`reg`, through each solver and device."""

import pickle

import numpy as np
import oracle
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from problems import assert_proves, blobs, datasets, probabilities, spread
from scipy.spatial.distance import cdist

from otshift import ConvergenceError, Dataset, label_shift, otdd, solve_label_shift, solve_otdd
from otshift.transport.tensor import ascent

A, B = blobs(0, 60, 20), blobs(1, 45, 20, classes=5)
SOLVERS = ["auto", "sinkhorn", "dual"]


@pytest.mark.parametrize("debias", [True, False])
@pytest.mark.parametrize("solver", SOLVERS)
def test_one_reg_through_each_solver_and_device(device, each_matrix, solver, debias):
    result = solve_otdd(A, B, reg=4, debias=debias, solver=solver, device=device)
    assert_proves(result, oracle.entropic_otdd(A, B, reg=4, debias=debias), spread(A, B))


@given(datasets(), st.sampled_from(oracle.METHODS), st.sampled_from([0.2, 1, 30]), st.booleans())
def test_the_interval_holds_the_oracle(sides, method, share, debias):
    reg = share * (oracle.row_costs(*sides, method).max() or 1) / 4
    result = solve_otdd(*sides, method, reg=reg, debias=debias)
    exact = oracle.entropic(
        lambda a, b, _: oracle.row_costs(a, b, method), *sides, reg, debias
    )  # fmt: skip
    assert result.lower**2 - 1e-9 * reg <= max(exact, 0) <= result.upper**2 + 1e-9 * reg


@pytest.mark.parametrize(
    "options",
    [
        {"method": "exact", "p": 1},
        {"method": "exact", "metric": "cosine"},
        {"method": "upper_bound", "feature_weight": 0},
        {"method": "diagonal", "feature_weight": 3, "label_weight": 0.1},
    ],
    ids=str,
)
def test_options_and_weights(device, each_matrix, options):
    weights = [np.random.default_rng(0).random(len(x)) for x, _ in (A, B)]
    reg = 0.1 * oracle.row_costs(A, B, **options).mean()
    a, b = (Dataset(*side, weights=w) for side, w in zip((A, B), weights, strict=True))
    exact = oracle.entropic_otdd(A, B, reg=reg, weights=weights, **options)
    assert_proves(solve_otdd(a, b, reg=reg, device=device, **options), exact, spread(A, B))


def test_a_metric_function_need_not_be_symmetric():
    def uphill(u, v):
        return np.maximum(v - u[:, None], 0).sum(axis=2) + cdist(u, v)

    terms = [
        oracle.entropic_cost(uphill(u, v), 8) for u, v in ((A[0], B[0]), (A[0],) * 2, (B[0],) * 2)
    ]
    result = solve_otdd(A[0], B[0], p=1, metric=uphill, label_weight=0, reg=8)
    assert_proves(result, terms[0] - terms[1] / 2 - terms[2] / 2, spread(A, B))


@pytest.mark.parametrize("debias", [True, False])
@pytest.mark.parametrize("solver", SOLVERS)
def test_huge_costs_with_a_small_reg(device, solver, debias):
    a, b = ((40 * x, y) for x, y in (A, B))
    assert oracle.row_costs(a, b).mean() > 1e5
    value = otdd(a, b, reg=0.1, debias=debias, solver=solver, device=device)
    assert value == pytest.approx(oracle.otdd(a, b), rel=1.01e-3)


def test_a_small_reg_with_a_tight_tolerance():
    """The entropy of a permutation is known, and no other plan matters at this heat."""
    x, y = blobs(2, 40)[0], blobs(3, 40)[0]
    exact = oracle.least_cost(cdist(x, y, "sqeuclidean")) + 1e-5 * np.log(40)
    result = solve_otdd(x, y, label_weight=0, reg=1e-5, debias=False, tol=1e-9)
    assert_proves(result, exact**0.5, 3, tol=1e-9)


@pytest.mark.parametrize("reg", [0.1, 10, 1000])
def test_a_little_noise_is_small_and_not_negative(device, reg):
    x, y = blobs(0, 50, 160)
    noisy = x + 1e-3 * np.random.default_rng(1).normal(size=x.shape), y
    result = solve_otdd((x, y), noisy, reg=reg, device=device)
    assert 0 < result.lower <= result.upper <= 1.01 * oracle.otdd((x, y), noisy)


@pytest.mark.parametrize("method", oracle.METHODS)
@pytest.mark.parametrize("reg", [1e-3, 5])
def test_a_dataset_is_at_zero_from_itself(device, method, reg):
    order = np.random.default_rng(0).permutation(60)
    renamed = A[0][order], np.array(["c", "a", "b"])[A[1][order]]
    assert otdd(A, renamed, method, reg=reg, device=device) == 0
    assert otdd(A, (A[0], A[1][order]), method, reg=reg, device=device) > 1


def test_other_classes_on_the_same_rows_are_not_at_zero(device):
    steps = 32.0 + np.arange(12)[:, None]
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (60, 8))
    for x, y, other_y in [
        (steps, [0, 1, 0, 2, 1, 2, 2, 1, 2, 0, 1, 0], [0, 1, 2, 0, 1, 2, 2, 1, 0, 2, 1, 0]),
        (signs, np.arange(60) % 2, np.arange(60) % 3),
    ]:
        result = solve_otdd((x, y), (x, other_y), reg=3, device=device)
        assert_proves(result, oracle.entropic_otdd((x, y), (x, other_y), reg=3))
        assert otdd((x, y), (x, other_y), reg=3, label_weight=0, device=device) == 0
        assert otdd((x, y), (np.tile(x, (2, 1)), np.tile(y, 2)), reg=3, device=device) == 0


def test_one_missing_row_moves_mass_along_faint_links(monkeypatch):
    monkeypatch.setattr(ascent, "NEWTON_COLUMNS", 0)
    x, y = blobs(0, 500, 10, classes=4)
    x = x + 3 * np.eye(10)[y]
    result = solve_otdd((x, y), (x[1:], y[1:]), reg=1, max_iter=3000)
    assert 0 < result.lower < otdd((x, y), (x[1:], y[1:]))


@pytest.mark.parametrize("reg", [1e-100, 1e-18])
def test_a_vanishing_reg(reg):
    assert label_shift([0, 0, 1, 2], [0, 1, 1, 2], reg=reg) == pytest.approx(0.5, rel=1e-3)


def test_a_result_stands_alone():
    x = A[0].copy()
    result = solve_otdd(x, B[0], metric=cdist, label_weight=0, reg=4)
    plan = result.plan.toarray()
    x[:] = 0
    np.testing.assert_array_equal(result.plan.T.toarray(), plan.T)
    shift = pickle.loads(pickle.dumps(solve_label_shift([0, 0, 1], [0, 1, 1], reg=0.1)))
    assert shift.class_flow[0, 1] == pytest.approx(1 / 3, rel=1e-2)


def test_the_default_device_of_torch_is_not_used():
    expected = otdd(A, B, reg=0.3)
    with torch.device("meta"):
        assert otdd(A, B, reg=0.3) == expected


def test_it_lies_between_the_plain_cost_and_that_plus_the_entropy():
    plain = oracle.otdd(A, B) ** 2
    for reg in (0.01, 0.3, 3):
        result = solve_otdd(A, B, reg=reg, debias=False)
        assert plain <= result.upper**2
        assert result.lower**2 <= plain + reg * np.log(45)


@pytest.mark.parametrize("reg", [1e-4, 4])
@pytest.mark.parametrize("flipped", [False, True])
def test_the_plan_meets_its_marginals_with_repeats_and_absent_rows(device, reg, flipped):
    repeated = np.arange(90) % 60
    weights = np.where(np.arange(90) % 7 == 3, 0, np.arange(1.0, 91))
    sides = Dataset(A[0][repeated], A[1][repeated], weights=weights), Dataset(*B)
    a, b = sides[::-1] if flipped else sides
    result = solve_otdd(a, b, reg=reg, device=device)
    plan = result.plan.toarray()
    assert plan.min() >= 0
    for axis, side in ((1, a), (0, b)):
        np.testing.assert_allclose(plan.sum(axis), side.weights, rtol=1e-8)
        np.testing.assert_allclose(result.plan.sum(axis), side.weights, rtol=1e-8)
    flow = np.eye(len(a.classes))[a.y].T @ plan @ np.eye(len(b.classes))[b.y]
    np.testing.assert_allclose(result.class_flow, flow, atol=1e-12)


def test_the_plan_and_the_potentials_are_the_optimal_ones():
    result, costs = solve_otdd(A, B, reg=4, tol=1e-10), oracle.row_costs(A, B)
    exact, (f, g) = oracle.entropic_plan(costs, 4), result.potentials
    copy = pickle.loads(pickle.dumps(result))
    np.testing.assert_allclose(copy.plan, exact, atol=1e-6)
    np.testing.assert_allclose(np.exp((f[:, None] + g - costs) / 4) / costs.size, exact, atol=1e-6)
    np.testing.assert_allclose(result.plan @ B[0], exact @ B[0], atol=1e-5)


def test_a_wide_problem_in_float32(device):
    a, b = (blobs(seed, rows, 100) for seed, rows in ((0, 500), (1, 400)))
    a, b = ((x.astype(np.float32), y) for x, y in (a, b))
    exact = oracle.entropic_otdd(a, b, "means", reg=20)
    assert_proves(solve_otdd(a, b, "means", reg=20, device=device), exact, spread(a, b))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("max_iter", [0, 2])
def test_stopping_early_raises_with_the_interval(solver, max_iter):
    with pytest.raises(ConvergenceError) as caught:
        otdd(A, B, reg=2, solver=solver, max_iter=max_iter)
    assert caught.value.lower <= oracle.entropic_otdd(A, B, reg=2) <= caught.value.upper < np.inf


@pytest.mark.parametrize("solver", SOLVERS)
def test_it_repeats_and_leaves_global_state_alone(device, solver):
    state, numpy_state = torch.get_rng_state(), np.random.get_state()[1]  # noqa: NPY002
    with torch.no_grad():
        values = [otdd(A, B, reg=1, solver=solver, device=device) for _ in "ab"]
        assert not torch.is_grad_enabled()
    assert values[0] == values[1]
    assert torch.equal(state, torch.get_rng_state())
    assert np.array_equal(numpy_state, np.random.get_state()[1])  # noqa: NPY002


def test_the_seed_changes_the_path_but_not_the_number():
    seeds = 1, 2, np.random.default_rng(0), np.random.RandomState(0)
    values = [otdd(A, B, reg=8, solver="dual", random_state=seed) for seed in seeds]
    assert len(set(values)) > 1
    assert max(values) <= min(values) * 1.001


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reg": 0}, "reg must be a positive number"),
        ({"reg": np.inf}, "reg must be a positive number"),
        ({"reg": "0.1"}, "reg must be a positive number"),
        ({"reg": 1, "solver": "lp"}, "cannot honour reg"),
        ({"solver": "dual"}, "needs reg"),
        ({"reg": 1, "debias": "no"}, "debias must be True or False"),
        ({"random_state": 0.5}, "random_state"),
    ],
)
@pytest.mark.parametrize("metric", [otdd, label_shift])
def test_bad_options(metric, options, message):
    with pytest.raises(ValueError, match=message):
        metric(A, B, **options)


def test_given_class_costs_cannot_be_debiased():
    table = oracle.class_costs(A, B)
    with pytest.raises(ValueError, match="debias=False"):
        otdd(A, B, class_costs=table, reg=4)
    result = solve_otdd(A, B, class_costs=table, reg=4, debias=False)
    assert_proves(result, oracle.entropic_otdd(A, B, reg=4, debias=False))


def test_equal_label_distributions_at_the_papers_reg():
    labels = np.arange(1000) % 10
    assert label_shift(labels, labels, reg=0.1, debias=False) == pytest.approx(0.2303, rel=1e-3)
    assert label_shift(labels, labels, reg=0.1) <= 1e-6
    assert label_shift(["cat"], ["cat"] * 3, reg=0.1, debias=False) == 0


@pytest.mark.parametrize("debias", [True, False])
@pytest.mark.parametrize("p", [1, 1.5, 2])
def test_label_shift_of_probabilities_over_other_classes(device, each_matrix, p, debias):
    u, v = probabilities(0, 50, 4), probabilities(1, 70, 3)
    b = Dataset(None, v, classes=[2, 3, 4])
    exact = oracle.entropic_label_shift(
        np.pad(u, ((0, 0), (0, 1))), np.pad(v, ((0, 0), (2, 0))), 0.2, debias, p
    )
    result = solve_label_shift(u, b, p=p, reg=0.2, debias=debias, device=device)
    assert_proves(result, exact)
    assert result.mismatch_bound == pytest.approx(label_shift(u, b, p=p), rel=1e-3)
    flow = np.asarray(result.class_flow)
    np.testing.assert_allclose(flow.sum(axis=1), [*u.mean(axis=0), 0], atol=1e-12)
    np.testing.assert_allclose(flow.sum(axis=0), [0, 0, *v.mean(axis=0)], atol=1e-12)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("other", ["labels", "probabilities"])
def test_label_shift_of_hard_labels(device, solver, other):
    labels, more = np.array([0, 0, 0, 1, 2, 2]), np.array([1, 1, 2, 3])
    b, v = (more, np.eye(4)[more]) if other == "labels" else (probabilities(0, 9, 4),) * 2
    result = solve_label_shift(labels, b, reg=0.5, solver=solver, device=device)
    assert_proves(result, oracle.entropic_label_shift(np.eye(4)[labels], v, 0.5))
    np.testing.assert_allclose(np.sum(result.class_flow, axis=0), v.mean(axis=0), atol=1e-12)
