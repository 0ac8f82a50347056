"""The inequalities of the label-shift paper, each against quantities that are found another way."""

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import probabilities
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import softmax

from otshift import (
    Dataset,
    anticausal_bound,
    estimate_priors,
    label_shift,
    least_target_loss,
    solve_label_shift,
    target_risk_bound,
)

seeds, powers = st.integers(0, 10**6), st.sampled_from([1, 2, 3.5])
concentrations = st.sampled_from([0.1, 1, 5])
label_sets = st.sets(st.integers(0, 5), min_size=2).map(sorted)


def loss(h, f):
    return np.abs(h - f).sum(axis=1).mean()


@given(seeds, label_sets, label_sets, powers, concentrations)
def test_marginal_bound_and_theorem_5(seed, in_a, in_b, p, concentration):
    u, v = np.zeros((20, 6)), np.zeros((31, 6))
    u[:, in_a] = probabilities(seed, 20, len(in_a), concentration)
    v[:, in_b] = probabilities(seed + 1, 31, len(in_b), concentration)
    result, truth = solve_label_shift(u, v, p=p, tol=1e-7), oracle.label_shift(u, v, p)
    common, only_a, only_b = (
        sorted(part) for part in ({*in_a} & {*in_b}, {*in_a} - {*in_b}, {*in_b} - {*in_a})
    )
    parts = (
        oracle.label_shift(u[:, common], v[:, common], p),
        (u[:, only_a] ** p).sum(axis=1).mean(),
        (v[:, only_b] ** p).sum(axis=1).mean(),
    )
    assert result.mismatch_parts == pytest.approx(parts, abs=2e-6)
    assert sum(result.mismatch_parts) == pytest.approx(result.mismatch_bound, abs=2e-6)
    as_printed = oracle.label_shift(u[:, common[:-1]], v[:, common[:-1]], p) + sum(parts[1:])
    assert as_printed - 2e-6 <= result.mismatch_bound <= truth + 1e-12
    marginal = (np.abs(u.mean(axis=0) - v.mean(axis=0)) ** p).sum()
    assert result.marginal_bound == pytest.approx(marginal)
    assert marginal <= truth + 1e-12


@pytest.mark.parametrize("reg", [None, 0.1])
def test_parts_gains_and_losses_of_hard_labels(reg):
    result = solve_label_shift(list("aaaabbbccx"), list("abbbcccyyy"), reg=reg)
    assert result.mismatch_parts._asdict() == pytest.approx(
        {"common": 0.4, "only_in_a": 0.1, "only_in_b": 0.3}
    )
    assert list(result.gains.items()) == [("y", pytest.approx(0.3)), ("c", pytest.approx(0.1))]
    assert list(result.losses.items()) == [("a", pytest.approx(0.3)), ("x", pytest.approx(0.1))]
    np.testing.assert_allclose(result.shares[0], [0.4, 0.3, 0.2, 0.1, 0])


def test_rounding_is_no_gain():
    rows = probabilities(0, 200, 7)
    result = solve_label_shift(rows, rows[::-1])
    assert result.gains == result.losses == {}


@given(seeds, concentrations, st.sampled_from([0, 0.1, 1]))
def test_proposition_3_i_and_theorem_4(seed, concentration, error):
    f_s, f_t, noise_s, noise_t = (probabilities(seed + k, 25, 3, concentration) for k in range(4))
    h_s, h_t = f_s + error * (noise_s - f_s), f_t + error * (noise_t - f_t)
    bound = target_risk_bound(f_s, f_t, h_s, h_t)
    assert bound.source_loss == pytest.approx(loss(h_s, f_s))
    assert bound.label_shift == pytest.approx(oracle.label_shift(f_s, f_t), rel=1e-3)
    assert bound.prediction_shift == pytest.approx(oracle.label_shift(h_s, h_t), rel=1e-3)
    there = linear_sum_assignment(cdist(h_t, h_s, "cityblock"))[1]
    back = linear_sum_assignment(cdist(f_s, f_t, "cityblock"))[1]
    assert loss(h_t, f_t) <= bound.estimable + loss(f_t[back[there]], f_t) + 1e-12
    least = least_target_loss(
        f_s, f_t, source_loss=bound.source_loss, latent_distance=bound.prediction_shift
    )
    assert 0 <= least <= loss(h_t, f_t) + 1e-12


def test_the_estimable_terms_are_no_bound_alone():
    y = ["cat", "dog"] * 5
    bound = target_risk_bound(y, y, y, y[::-1])  # Wrong on every target row.
    assert bound.estimable == 0
    assert "reconstruction term, which cannot be estimated" in str(bound)


@given(seeds, concentrations)
def test_an_invariant_representation_pays_the_least_target_loss(seed, concentration):
    random = np.random.default_rng(seed)
    y_s, y_t = (random.choice(3, 40, p=random.dirichlet([concentration] * 3)) for _ in range(2))
    h_s = np.where(random.random(40) < 0.1, 0, y_s)
    rows, columns = linear_sum_assignment(y_t[:, None] != h_s)  # The best with the same shares.
    best_loss = 2 * (y_t[rows] != h_s[columns]).mean()
    assert least_target_loss(y_s, y_t, source_loss=2 * (h_s != y_s).mean()) <= best_loss + 1e-12
    assert least_target_loss(h_s, y_t) == pytest.approx(best_loss)


@given(seeds, concentrations, powers)
def test_proposition_3_iv(seed, concentration, p):
    likelihoods = probabilities(seed, 4, 30, concentration).T + 1e-9  # p(x | y), on 30 points.
    likelihoods /= likelihoods.sum(axis=0)
    priors = probabilities(seed + 1, 2, 4, 1)
    densities = [likelihoods @ side for side in priors]
    f_s, f_t = (likelihoods * side / (likelihoods @ side)[:, None] for side in priors)
    source = Dataset(None, f_s, weights=densities[0])
    found = anticausal_bound(source, Dataset(None, range(4), weights=priors[1]), p=p)
    change = min(side @ (np.abs(f_s - f_t) ** p).sum(axis=1) for side in densities)
    assert found.paper_bound == pytest.approx(4**p * np.abs(priors[0] - priors[1]).sum() + change)
    assert found.posterior_change == pytest.approx(change)
    assert oracle.label_shift(f_s, f_t, p, densities) <= float(found) + 1e-9 <= found.paper_bound


@given(seeds, powers)
def test_separated_gaussian_mixtures_approach_the_vertices(seed, p):
    random = np.random.default_rng(seed)
    labels = [np.repeat(range(3), random.integers(5, 30, 3)) for _ in range(2)]
    noises = [random.normal(size=(len(y), 3)) for y in labels]

    def posteriors(y, noise, separation):
        means = separation * np.eye(3) / np.sqrt(2)
        return softmax(np.log(np.bincount(y)) - cdist(means[y] + noise, means) ** 2 / 2, axis=1)

    for separation, most in ((6, 0.15), (10, 0.02), (16, 1e-5)):
        clouds = map(posteriors, labels, noises, [separation] * 2)
        assert label_shift(*clouds, p=p, tol=1e-6) == pytest.approx(label_shift(*labels), abs=most)


def test_names_weights_and_estimated_priors():
    y, rows = ["dog", "cat", "dog", "cat"], [[0.1, 0.9], [0.8, 0.2], [0.3, 0.7], [1.0, 0]]
    assert target_risk_bound(y, y, rows, rows).source_loss == pytest.approx(0.3)
    assert target_risk_bound([2, 1, 2, 1], [1], rows, rows).source_loss == pytest.approx(0.3)
    second = [row[1] for row in rows]
    assert target_risk_bound(y, y, second, second).source_loss == pytest.approx(0.3)
    turned = Dataset(None, [0, 1, 0, 1], classes=[1, 0])
    assert target_risk_bound(turned, [0], rows, rows).source_loss == pytest.approx(0.3)
    weighted = Dataset(None, y, weights=[1, 0, 1, 0])
    assert target_risk_bound(weighted, y, rows, rows).source_loss == pytest.approx(0.4)
    estimate = estimate_priors((rows * 20, y * 20), rows[1:] * 20, classifier="precomputed")
    assert target_risk_bound(y, estimate, y, y).label_shift == pytest.approx(estimate.shift)
    assert least_target_loss(y, estimate) == pytest.approx(estimate.shift)
    assert anticausal_bound(y, estimate).bound == pytest.approx(estimate.shift)
    named = Dataset(None, rows, classes=["cat", "dog"])
    assert anticausal_bound(rows, estimate) == anticausal_bound(named, estimate)


def test_refusals():
    with pytest.raises(ValueError, match="need a column for each of 2 classes"):
        target_risk_bound([1, 2, 2], [1], np.eye(3), np.eye(3))
    with pytest.raises(ValueError, match="3 labels but 2 predictions"):
        target_risk_bound([0, 1, 1], [0], [0, 1], [0])
    with pytest.raises(ValueError, match=r"source lacks \('c'\)"):
        anticausal_bound(["a", "b"], ["a", "c"])
    with pytest.raises(ValueError, match="source_loss must be"):
        least_target_loss([0], [1], source_loss=-1)
