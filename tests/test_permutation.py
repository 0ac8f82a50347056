"""The permutation test: its null draws, its false alarms and its power."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from problems import blobs, probabilities
from scipy.spatial.distance import cdist
from scipy.stats import gmean
from sklearn.linear_model import LogisticRegression

from otshift import Dataset, label_shift, otdd, permutation_test
from otshift.distance import splits
from otshift.distance.nuclear import nuclear_norm

X, Y = blobs(0, 130, 90, sizes=[60, 40, 29, 1])
ORDER = np.random.default_rng(0).permutation(130)
X, Y, WEIGHTS = X[ORDER], Y[ORDER], np.random.default_rng(0).uniform(0.5, 2, 130)
A, B = (X[:70], Y[:70]), (X[70:], Y[70:])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"label_weight": 4, "feature_weight": 0},
        {"label_weight": 0},
        {"method": "diagonal"},
        {"method": "exact", "p": 1},
        {"method": "exact", "metric": "cosine"},
        {"method": "exact", "metric": lambda u, v: cdist(u, v) + (u[:, :1] > v[:, 0])},
        {"max_samples": 30},
        {"reg": 5.0},
    ],
    ids=lambda options: "-".join(options),
)
def test_each_draw_is_the_distance_of_a_split(options, both_paths):
    sides = slice(70), slice(70, None)
    weights = np.concatenate([WEIGHTS[side] / gmean(WEIGHTS[side]) for side in sides])

    def distance(order):
        a, b = (Dataset(X[order[s]], Y[order[s]], weights=weights[order[s]]) for s in sides)
        return otdd(a, b, **options)

    a, b = (Dataset(X[side], Y[side], weights=WEIGHTS[side]) for side in sides)
    result = permutation_test(a, b, n_permutations=3, **options)
    orders = (np.random.default_rng([0, k]).permutation(130) for k in range(3))
    assert result.null_distribution == pytest.approx(list(map(distance, orders)), rel=2e-3)
    assert result.statistic == otdd(a, b, **options)


def test_a_matrix_with_too_few_digits_is_not_used(monkeypatch):
    x = X + 1e7 * (np.arange(130) % 2)[:, None]
    a, b = (x[:70], np.arange(70) % 2), (x[70:], np.arange(60) % 2)
    options = {"n_permutations": 4, "feature_weight": 0, "tol": 1e-9}
    quick = permutation_test(a, b, **options)
    monkeypatch.setattr(splits, "MOST_ROWS", 0)
    slow = permutation_test(a, b, **options)
    assert quick.null_distribution == pytest.approx(slow.null_distribution, abs=10)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 40), st.integers(-100, 100))
def test_the_nuclear_norm_is_within_its_bound(rows, columns, rank, exponent):
    random = np.random.default_rng(rank)
    left = random.normal(size=(rows, rank)) * np.logspace(0, -9, rank) * 10.0**exponent
    matrix = left @ random.integers(-1, 2, size=(rank, columns))
    value, error = nuclear_norm(matrix)
    exact = np.linalg.norm(matrix, "nuc")
    assert abs(value - exact) <= error <= 1e-4 * exact + 1e-130


def test_false_alarms_and_power():
    def pvalue(seed, move):
        random = np.random.default_rng(seed)
        y = random.integers(2, size=50)
        x = random.normal(size=(50, 3)) + 2 * y[:, None]
        a, b = (x[:30], y[:30]), (x[30:] + move, y[30:])
        return permutation_test(a, b, n_permutations=9, random_state=seed).pvalue

    null = np.array([pvalue(seed, 0) for seed in range(100)])
    assert 2 <= np.sum(null <= 0.1) <= 19
    assert null.mean() == pytest.approx(0.55, abs=0.09)
    assert np.mean([pvalue(seed, 1.5) <= 0.1 for seed in range(10)]) >= 0.9


def test_a_few_heavy_rows_raise_no_false_alarms():
    def pvalue(seed):
        random = np.random.default_rng(seed)
        weights = np.where(random.random((2, 20)) < 0.05, 100, 1)
        a, b = (Dataset(random.normal(size=(20, 2)), weights=own) for own in weights)
        return permutation_test(a, b, n_permutations=19, label_weight=0, random_state=seed).pvalue

    assert sum(pvalue(seed) <= 0.05 for seed in range(100)) <= 10


def test_what_the_result_says():
    same, moved = (permutation_test(A, b, n_permutations=19) for b in (A, (B[0] + 9, B[1])))
    assert (same.pvalue, "could be chance" in repr(same)) == (1, True)
    assert (moved.pvalue, "more than chance" in repr(moved)) == (0.05, True)
    assert moved.same_population == np.median(moved.null_distribution)
    assert moved.plot(Figure().add_subplot()).lines[0].get_xdata()[0] == moved.statistic
    assert "too few splits" in repr(permutation_test(A, B, n_permutations=5))


def test_seeds():
    first, again, other = (
        permutation_test(A, B, n_permutations=3, random_state=seed).null_distribution.tolist()
        for seed in (None, None, 1)
    )
    assert first == again != other


def test_label_shift():
    options = {"measure": "label_shift", "n_permutations": 39}
    assert permutation_test(["a", "b"] * 9, ["b", "a"] * 9, **options).pvalue == 1
    assert permutation_test(["a", "b"] * 20, ["c", "a"] * 20, **options).pvalue == 1 / 40
    soft = probabilities(0, 30, 4, 50)
    result = permutation_test(soft, Y, **options)
    assert (result.statistic, result.pvalue) == (label_shift(soft, Y), 1 / 40)


@pytest.mark.parametrize(
    ("b", "options", "message"),
    [
        (B, {"n_permutations": 0}, "n_permutations= takes"),
        ((B[0], B[1] + 10), {}, "no label in common"),
        ((B[0], B[1].astype(str)), {}, "matched by name"),
        (B[0], {"pseudo_labels": True}, "cannot be pooled"),
        (B, {"class_costs": np.ones((4, 3))}, "would not fit"),
        (B, {"measure": "label_shift", "labeler": LogisticRegression()}, "fitted on other rows"),
    ],
)
def test_what_cannot_be_pooled(b, options, message):
    with pytest.raises(ValueError, match=message):
        permutation_test(A, b, **options)
