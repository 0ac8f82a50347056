"""A test that p(x | y) is the same on both sides.

If it is, the target's mean of any statistic is a mixture of the source's class means. The test is
how far it lies from all such mixtures, on random Fourier features of the rows and of their logits:
a maximum mean discrepancy.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from otshift.arrays import Floats, blocks
from otshift.shift.priors.kernels import Scaling
from otshift.shift.priors.moments import Labels

WAVES = 48  # For each view of the rows, beyond those that the shares use up.


@dataclass(frozen=True, eq=False)
class Waves:
    scaling: Scaling
    frequencies: Floats
    phases: Floats

    @classmethod
    def of(cls, x: Floats, count: int, random: np.random.Generator) -> "Waves":
        frequencies = random.standard_normal((x.shape[1], count)) * np.geomspace(0.5, 2, count)
        phases = random.uniform(0, 2 * np.pi, count)
        return cls(Scaling.of(x), frequencies.astype(np.float32), phases.astype(np.float32))

    def __call__(self, x: Floats) -> Floats:
        angles = np.vstack([self.scaling(x[b]) @ self.frequencies for b in blocks(len(x), 4096)])
        return np.cos(angles + self.phases)


@dataclass(frozen=True, eq=False)
class MixtureTest:
    labels: Labels
    waves: list[Waves]
    across: Floats  # Projects the waves onto the directions in which no mixture moves.
    expected: Floats  # The mean of every mixture there.
    covariances: Floats  # Of each class there.

    @classmethod
    def of(cls, views: Sequence[Floats], labels: Labels, seed: int) -> "MixtureTest":
        random, classes = np.random.default_rng([seed, 1]), len(labels.priors)
        waves = [Waves.of(view, WAVES + classes // len(views), random) for view in views]
        values = _values(waves, views)
        means = labels.means(values)
        _, lengths, directions = np.linalg.svd(means - means[0])
        across = directions[(lengths > 1e-6).sum() :][: 3 * WAVES].T
        deviations = labels.deviations(values @ across) * np.sqrt(labels.within)[:, None]
        by_class = (deviations[labels.y == k] for k in range(classes))
        covariances = np.array([part.T @ part for part in by_class])
        return cls(labels, waves, across, means[0] @ across, covariances)

    def pvalue(
        self, views: Sequence[Floats], weights: Floats, size: float, priors: Floats
    ) -> float:
        """Return NaN if the rows say no more than the shares, as with hard predictions."""
        labels = self.labels
        noise = labels.noise(priors, size)
        covariance = np.tensordot(noise, self.covariances, 1)
        if covariance.trace() <= 1e-9 * noise.sum():
            return math.nan
        misses = weights @ _values(self.waves, views) @ self.across - self.expected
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
