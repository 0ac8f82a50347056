"""The optimisers behind the prior estimates, against general-purpose ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import probabilities
from scipy.optimize import minimize
from scipy.special import softmax

from otshift.shift.learning.calibration import Calibration
from otshift.shift.priors import solvers

seeds, counts = st.integers(0, 10**6), st.integers(2, 6)


def assert_least(objective, shares, start):
    assert shares.min() >= 0
    assert shares.sum() == pytest.approx(1)
    on_simplex = {"type": "eq", "fun": lambda shares: shares.sum() - 1}
    bounds = [(1e-12, 1)] * len(start)
    rival = minimize(objective, start, bounds=bounds, constraints=on_simplex, tol=1e-12).x
    assert objective(shares) <= objective(rival / rival.sum()) + 1e-6


@given(seeds, counts, st.sampled_from([0, 0.002, 0.05, 1]))
def test_least_squares_with_and_without_a_penalty(seed, count, penalty):
    matrix, (wanted, priors) = (
        probabilities(seed, count, count).T,
        probabilities(seed + 1, 2, count, 3),
    )

    def objective(shares):
        misfit, change = map(np.linalg.norm, (matrix @ shares - wanted, shares / priors - 1))
        return misfit + penalty * change

    if penalty:
        assert_least(objective, solvers.regularised(matrix, wanted, priors, penalty), priors)
    else:
        assert_least(objective, solvers.least_squares(matrix, wanted, priors), priors)


@given(seeds, counts, st.sampled_from([1, 5, 100]), st.sampled_from([0.05, 1, 50]))
def test_maximum_likelihood(seed, count, rows, concentration):
    likelihoods = probabilities(seed, rows, count, concentration)
    weights, start = probabilities(seed + 1, 1, rows, 3)[0], np.full(count, 1 / count)
    shares = solvers.most_likely(likelihoods, weights, start)
    assert_least(lambda shares: -weights @ np.log(likelihoods @ shares), shares, start)


@pytest.mark.parametrize("temperature", [0.3, 1, 200])
def test_calibration_undoes_a_temperature_and_biases(temperature):
    random = np.random.default_rng(0)
    logits = 1.5 * random.normal(size=(20_000, 4)) + [0, 1, -1, 0]
    y = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    distorted = softmax(logits / temperature + [2, 0, 0, -1], axis=1)
    calibrated = Calibration.of(distorted, y, np.full(len(y), 1 / len(y))).logits(distorted)
    assert np.abs(softmax(calibrated, axis=1) - softmax(logits, axis=1)).mean() < 0.005
