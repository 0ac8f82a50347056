"""Wrong labels, and each row's share of the distance."""

import pickle

import numpy as np
import pytest
from problems import blobs
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

from otshift import Dataset, solve_otdd

X, Y = load_digits(return_X_y=True)
ORDER = np.random.default_rng(0).permutation(len(Y))
(X, Y), TRUSTED = (X[ORDER[:900]], Y[ORDER[:900]]), (X[ORDER[900:]], Y[ORDER[900:]])


def auc(x, y, trusted, **options):
    random, count = np.random.default_rng(1), y.max() + 1
    wrong = random.random(len(y)) < 0.1
    noisy = np.where(wrong, (y + random.integers(1, count, len(y))) % count, y)
    scores = solve_otdd((x, noisy), trusted, **options).label_error_scores
    assert 0 <= scores.min() <= scores.max() <= 1
    assert np.mean((scores > 0.5) == wrong) > 0.93
    return roc_auc_score(wrong, scores)


@pytest.mark.parametrize(
    "options",
    [{}, {"label_weight": 0}, {"reg": 100.0}, {"max_samples": 300}, {"standardize": True},
     {"method": "exact", "metric": "cosine"}],
    ids=lambda options: "-".join(options),
)  # fmt: skip
def test_flipped_labels_score_highest(options):
    assert auc(X, Y, TRUSTED, **options) > 0.98


def test_on_each_device(device):
    assert auc(X, Y, TRUSTED, device=device) > 0.98


def test_other_names_shares_and_grains():
    assert auc(X, Y, (TRUSTED[0], np.array(list("jihgfedcba"))[TRUSTED[1]])) > 0.98
    mostly_threes = (Y == 3) | (np.arange(len(Y)) % 4 == 0)
    assert auc(X[mostly_threes], Y[mostly_threes], TRUSTED) > 0.98
    assert auc(X, Y // 2, TRUSTED) > 0.95
    assert auc(X, Y, (TRUSTED[0], TRUSTED[1] // 2)) > 0.9


def test_rows_of_no_weight_and_too_few_classes():
    result = solve_otdd(Dataset(X, Y, weights=np.arange(900) % 3), TRUSTED)
    assert np.isnan(result.label_error_scores).tolist() == [True, False, False] * 300
    assert not result.row_shares[::3].any()
    with pytest.raises(ValueError, match="two classes in b"):
        solve_otdd((X, Y), (X, 0 * Y)).label_error_scores  # noqa: B018


@pytest.mark.parametrize("reg", [None, 1.0])
def test_row_shares_are_what_the_plan_pays(reg):
    a, b = blobs(0, 50), blobs(1, 35)
    result = pickle.loads(pickle.dumps(solve_otdd(a, b, label_weight=2))) if reg is None else (
        solve_otdd(a, b, label_weight=2, reg=reg)
    )  # fmt: skip
    costs = cdist(a[0], b[0], "sqeuclidean") + 2 * result.class_costs.values[a[1]][:, b[1]]
    paid = (result.plan.toarray() * costs).sum(axis=1)
    assert result.row_shares == pytest.approx(paid / paid.sum(), rel=1e-3)
    assert not solve_otdd(a, a, reg=reg).row_shares.any()


def test_a_rare_class_that_is_mostly_wrong():
    random = np.random.default_rng(0)
    y, wrong = 1 * (random.random(1500) < 0.05), random.random(1000) < 0.1
    x = random.normal(size=(1500, 10)) + 3 * y[:, None]
    scores = solve_otdd((x[:1000], y[:1000] ^ wrong), (x[1000:], y[1000:])).label_error_scores
    assert roc_auc_score(wrong, scores) > 0.99


@pytest.mark.parametrize("classes", [1, 2])
def test_rows_of_classes_that_only_the_trusted_side_has(classes):
    rows = np.flatnonzero((classes > Y) | (np.arange(900) < 20))
    scores = solve_otdd((X[rows], Y[rows] % classes), TRUSTED).label_error_scores
    assert roc_auc_score(Y[rows] >= classes, scores) > 0.98


def test_features_that_were_changed_after_the_solve():
    x = X.copy()
    result = solve_otdd((x, Y), TRUSTED)
    x /= 16
    with pytest.raises(ValueError, match="'a' were changed after the solve"):
        result.label_error_scores  # noqa: B018
