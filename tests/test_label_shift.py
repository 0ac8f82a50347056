import pickle

import numpy as np
import oracle
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from problems import assert_proves, probabilities

from otshift import ConvergenceError, Dataset, label_shift, solve_label_shift

on_both_paths = pytest.mark.usefixtures("both_paths")
clouds = st.builds(
    probabilities,
    st.integers(0, 10**6),
    st.integers(1, 60),
    st.just(4),
    st.sampled_from([0.02, 0.3, 5]),
)


@pytest.mark.parametrize("p", [1, 2, 3.5])
@pytest.mark.parametrize(
    ("a", "b", "shift", "setting"),
    [
        ("aabb", "ba", 0, "closed"),
        ("aaab", "abbb", 1, "closed"),
        ("abcd", "ab", 1, "partial"),
        ("a", "aaab", 0.5, "open"),
        ("ab", "bc", 1, "universal"),
        ("ab", "cd", 2, "universal"),
    ],
)
def test_hard_labels(a, b, shift, setting, p):
    result = solve_label_shift(list(a), list(b), p=p)
    assert result.lower == result.shift == result.upper == result.mismatch_bound == shift
    assert result.setting == setting
    assert result.classes == tuple(sorted({*a, *b}))
    flow = np.asarray(result.class_flow)
    assert 2 * (1 - flow.trace()) == pytest.approx(shift)
    for axis, labels in ((1, a), (0, b)):
        shares = [labels.count(name) / len(labels) for name in result.classes]
        np.testing.assert_allclose(flow.sum(axis=axis), shares)


def test_every_form_of_labels():
    a, b = np.array([0, 0, 1, 2]), np.array([2, 1, 1, 1, 1])
    x = np.zeros((4, 3))
    forms = [a, a.tolist(), tuple(a), a[:, None], a * 1.0, torch.tensor(a), np.eye(3)[a]]
    for form in [*forms, (x, a), Dataset(x, a), Dataset(None, [0, 1, 2], weights=[2, 1, 1])]:
        assert label_shift(form, b) == pytest.approx(1.1)
    assert label_shift([[0.2, 0.8], [0.5, 0.5]], [[0.5, 0.5]]) == pytest.approx(0.3)
    assert label_shift(("a", "b"), ("a", "a")) == 1


def test_one_set_of_labels_in_two_encodings():
    frame = pd.DataFrame(probabilities(0, 9, 3), columns=list("abc"))
    assert label_shift(Dataset(None, frame, classes="cba"), frame) == 0
    assert label_shift(np.float32([0.1, 0.2] * 5), [0.1, 0.2] * 5) == 0
    assert label_shift([(1, 0), (0.5, 0.5)], [[1, 0], [0.5, 0.5]]) == 0
    assert label_shift(Dataset(None, [0, 0, 1], classes={"y", "x"}), list("xxy")) == 0


def test_it_never_exceeds_two():
    assert label_shift(np.eye(2)[[0, 0]], np.eye(2)[[1, 1]]) == 2


def test_a_class_of_weight_zero_is_absent():
    result = solve_label_shift([0, 1], Dataset(None, [0, 1, 2], weights=[0.3, 0.1, 0]))
    assert (result.setting, result.classes) == ("closed", (0, 1))
    assert_proves(result, 0.5)


@on_both_paths
@given(clouds, clouds, st.sampled_from([1, 2, 1.5]), st.booleans())
def test_interval_holds_the_oracle(u, v, p, weighted):
    weights = np.random.default_rng(0).lognormal(size=len(u)) if weighted else None
    result = solve_label_shift(Dataset(None, u, weights=weights), v, p=p)
    assert_proves(result, oracle.label_shift(u, v, p, (weights, None)))
    shares = np.average(u, axis=0, weights=weights) - v.mean(axis=0)
    assert result.marginal_bound == pytest.approx(np.sum(np.abs(shares) ** p), abs=1e-12)


@on_both_paths
@given(clouds, clouds, clouds)
def test_it_is_a_metric(u, v, w):
    assert label_shift(u, u[::-1]) <= 1e-6
    assert solve_label_shift(u, v).lower <= label_shift(v, u)
    assert solve_label_shift(u, w).lower <= label_shift(u, v) + label_shift(v, w)


@on_both_paths
@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize(
    ("a", "b", "setting"),
    [
        ("abcd", "dbca", "closed"),
        ("abcd", "ca", "partial"),
        ("db", "abcd", "open"),
        ("abc", "dcb", "universal"),
        ("ab", "cd", "universal"),
    ],
)
def test_probability_columns_are_matched_by_name(a, b, setting, p):
    u = pd.DataFrame(probabilities(0, 50, len(a)), columns=list(a))
    v = pd.DataFrame(probabilities(1, 40, len(b)), columns=list(b))
    result = solve_label_shift(u, Dataset(None, v.to_numpy(), classes=b), p=p)
    u, v = (frame.reindex(columns=list("abcd"), fill_value=0).to_numpy() for frame in (u, v))
    assert result.setting == setting
    assert_proves(result, oracle.label_shift(u, v, p))
    assert result.mismatch_bound <= result.shift
    flow = np.asarray(pickle.loads(pickle.dumps(result)).class_flow)
    np.testing.assert_allclose(flow.sum(axis=1), u.mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(flow.sum(axis=0), v.mean(axis=0), atol=1e-12)
    if p == 1:
        assert 2 * (1 - flow.trace()) == pytest.approx(result.shift)


@pytest.mark.parametrize("rows", [50, 2000])
def test_hard_labels_against_probabilities(rows):
    y, v = np.arange(300) % 3, probabilities(0, rows, 4)
    assert_proves(solve_label_shift(y, v), oracle.label_shift(np.eye(4)[y], v))


def test_probabilities_that_crowd_the_corners():
    u, v = (probabilities(seed, rows, 5, 0.02) for seed, rows in ((0, 1500), (1, 1100)))
    assert_proves(solve_label_shift(u, v), oracle.label_shift(u, v))


def test_half_precision_probabilities():
    u = probabilities(0, 50, 10)
    assert label_shift(torch.tensor(u).bfloat16(), u) < 5e-3


def test_stopping_early_raises_with_the_interval():
    u, v = probabilities(0, 200, 4), probabilities(1, 150, 4)
    with pytest.raises(ConvergenceError) as caught:
        label_shift(u, v, max_iter=5)
    assert caught.value.lower <= oracle.label_shift(u, v) <= caught.value.upper


@pytest.mark.parametrize(
    ("b", "message"),
    [
        (["0", "1"], r"'a' has int labels \(0, 1\) and 'b' has str labels \('0', '1'\)"),
        (["1.0", 5], "matched by name"),
        (["cat", "dog"], "matched by name"),
        ([[0.5, 0.5], [2.0, -1.0]], "'b': row 1 .* softmax"),
        ([[0.5, 0.5], [0.5, 0.5], [0.5, 0.4]], "'b': row 2 of the probabilities sums to 0.9"),
        ([[0.5, 0.5], [np.nan, 1]], "'b': row 1"),
        ([0.1, 0.7, 0.4], "labels must be classes"),
        ([0, None], "'b': row 1 has a missing"),
        ([], "'b': it has no rows"),
        (Dataset(np.ones((3, 2))), "'b' has no labels"),
    ],
)
def test_bad_labels(b, message):
    with pytest.raises(ValueError, match=message):
        label_shift([0, 1], b)


def test_p_is_at_least_one():
    with pytest.raises(ValueError, match="p must be a number, at least 1"):
        label_shift([0, 1], [0, 1], p=0.5)


@pytest.mark.parametrize("features", [np.linspace(0, 1, 50), np.ones((50, 3))])
def test_features_in_place_of_labels_get_a_hint(features):
    with pytest.raises(ValueError, match=r"Are these features\?.*estimate_priors"):
        label_shift([0, 1], features)
