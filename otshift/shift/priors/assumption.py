"""A test that p(x | y) is the same on both sides.

If it is, every statistic obeys the moment equation with the same shares. One statistic fixes the
shares, and the test is how far many others then miss: random Fourier features of the rows and of
their logits. That is a maximum mean discrepancy from the fitted mixture of the source's classes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from otshift.arrays import Floats, blocks
from otshift.shift.priors.kernels import Scaling
from otshift.shift.priors.moments import SINGULAR, Labels

WAVES = 48  # For each view of the rows.


@dataclass(frozen=True, eq=False)
class Waves:
    scaling: Scaling
    frequencies: Floats
    phases: Floats

    @classmethod
    def of(cls, x: Floats, random: np.random.Generator) -> "Waves":
        frequencies = random.standard_normal((x.shape[1], WAVES)) * np.geomspace(0.5, 2, WAVES)
        phases = random.uniform(0, 2 * np.pi, WAVES)
        return cls(Scaling.of(x), frequencies.astype(np.float32), phases.astype(np.float32))

    def __call__(self, x: Floats) -> Floats:
        angles = np.vstack([self.scaling(x[b]) @ self.frequencies for b in blocks(len(x), 4096)])
        return np.cos(angles + self.phases)


@dataclass(frozen=True, eq=False)
class MixtureTest:
    labels: Labels
    waves: list[Waves]
    expected: Floats  # From a mean of the posteriors to the mean of the waves that it implies.
    metric: Floats  # Evens out the views, and drops what depends on shares that are not fixed.
    covariances: Floats  # Of the source's misses in each class, through `metric`.

    @classmethod
    def of(
        cls, views: Sequence[Floats], posteriors: Floats, labels: Labels, seed: int
    ) -> "MixtureTest":
        random = np.random.default_rng([seed, 1])
        waves = [Waves.of(view, random) for view in views]
        values = _values(waves, views)
        expected = np.linalg.pinv(labels.means(posteriors), SINGULAR) @ labels.means(values)
        misses = values - posteriors @ expected
        deviations = labels.deviations(misses)
        spreads = np.sqrt((labels.weights @ deviations**2).reshape(-1, WAVES).mean(axis=1))
        units = np.repeat(np.where(spreads > 1e-4, spreads, np.inf), WAVES)
        # The classes' own misses are 0, unless the posteriors confuse some classes wholly.
        _, lengths, directions = np.linalg.svd(labels.means(misses) / units)
        metric = directions[(lengths > 1e-6).sum() :].T / units[:, None]
        deviations = deviations @ metric * np.sqrt(labels.within)[:, None]
        by_class = (deviations[labels.y == k] for k in range(len(labels.priors)))
        return cls(labels, waves, expected, metric, np.array([part.T @ part for part in by_class]))

    def pvalue(
        self,
        views: Sequence[Floats],
        posteriors: Floats,
        weights: Floats,
        size: float,
        priors: Floats,
    ) -> float:
        """Return NaN if the rows hold nothing beyond the posteriors, as with hard predictions."""
        labels = self.labels
        # A class of very few rows errs far more than they show, as each fold's model knows
        # other ones. This allowance holds false alarms near 5% on long-tailed sources.
        allowance = (7 / (labels.sizes - 1)) ** 3
        noise = labels.noise(priors, size) + allowance * labels.noise(priors, np.inf)
        covariance = np.tensordot(noise, self.covariances, 1)
        if covariance.trace() <= 1e-12 * noise.sum():
            return math.nan
        misses = weights @ _values(self.waves, views) - weights @ posteriors @ self.expected
        misses = misses @ self.metric
        # The statistic is a weighted sum of chi-squares, of mean 1. Match three of its cumulants.
        statistic = misses @ misses / covariance.trace()
        covariance /= covariance.trace()
        second = np.vdot(covariance, covariance)
        freedom = second**3 / np.vdot(covariance @ covariance, covariance) ** 2
        rows = noise.sum() ** 2 / (noise**2 / (labels.sizes - 1)).sum()  # Behind the covariance.
        ratio = 1 + (statistic - 1) / math.sqrt(second * freedom)
        return float(fdtrc(freedom, freedom * rows, max(ratio, 0)))


def _values(waves: Sequence[Waves], views: Sequence[Floats]) -> Floats:
    return np.hstack([wave(view) for wave, view in zip(waves, views, strict=True)], dtype=float)
