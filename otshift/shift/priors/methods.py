"""The estimators. Each returns the shares, and the moments that its intervals rest on."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from otshift.arrays import Floats, effective_rows
from otshift.shift.priors import solvers
from otshift.shift.priors.evidence import Target
from otshift.shift.priors.moments import Moments
from otshift.shift.priors.shrinkage import shrunk

Method = Callable[[Target], tuple[Floats, Moments]]


def bayes(target: Target) -> tuple[Floats, Moments]:
    """Match the mean posteriors under a first guess at the shares, and shrink the answer.

    That statistic is the likelihood's score, so it is nearly as precise as EM if the classifier
    is calibrated. Unlike EM, it has no bias if it is not.
    """
    source, priors = target.source, target.source.labels.priors
    rows, weights = target.stacked(target.refined)
    pilot = _smoothed(solvers.em_steps(rows / priors, weights, priors, 30))
    moments = target.moments(source.refined, target.refined, partial(reweighted, pilot / priors))
    return shrunk(moments, pilot), moments


def em(target: Target) -> tuple[Floats, Moments]:
    """Maximum likelihood after bias-corrected temperature scaling."""
    source, priors = target.source, target.source.labels.priors
    rows, weights = target.stacked(target.posteriors)
    calibrated = source.labels.weights @ source.posteriors  # The priors, but for the fit's error.
    shares = solvers.most_likely(rows / calibrated, weights, calibrated) * priors / calibrated
    statistic = partial(reweighted, _smoothed(shares) / priors)
    return shares, target.moments(source.posteriors, target.posteriors, statistic)


def bbse(target: Target, soft: bool = False) -> tuple[Floats, Moments]:
    """Black box shift estimation (Lipton, Wang and Smola, 2018), held to the simplex."""
    moments = _raw_moments(target, soft)
    priors = moments.labels.priors
    return solvers.least_squares(moments.confusion, moments.target_mean, priors), moments


def rlls(target: Target) -> tuple[Floats, Moments]:
    """Regularised learning under label shift (Azizzadenesheli and others, 2019)."""
    moments = _raw_moments(target, soft=False)
    priors, weights = moments.labels.priors, moments.labels.weights
    risk = 2 * math.log(2 * len(priors) / 0.05) / effective_rows(weights)
    penalty = 0.03 * (risk / 3 + math.sqrt(risk))
    return solvers.regularised(moments.confusion, moments.target_mean, priors, penalty), moments


METHODS: dict[str, Method] = {
    "bayes": bayes,
    "em": em,
    "bbse": bbse,
    "bbse_soft": partial(bbse, soft=True),
    "rlls": rlls,
}


def reweighted(weights: Floats, probabilities: Floats) -> Floats:
    """Apply Bayes' rule for new class shares. A row that they rule out wholly stays as it is."""
    scaled = probabilities * weights
    totals = scaled.sum(axis=1, keepdims=True)
    return np.divide(scaled, totals, out=probabilities.copy(), where=totals > 0)


def _smoothed(shares: Floats) -> Floats:
    """Keep every class in sight, so that the statistic would notice one that was ruled out."""
    return 0.97 * shares + 0.03 / len(shares)


def _raw_moments(target: Target, soft: bool) -> Moments:
    statistic: Callable[[Floats], Floats] = np.asarray if soft else _one_hot
    return target.moments(target.source.probabilities, target.probabilities, statistic)


def _one_hot(probabilities: Floats) -> Floats:
    return np.eye(probabilities.shape[1])[probabilities.argmax(axis=1)]
