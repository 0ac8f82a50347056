"""The equation behind the estimates: any statistic's target mean is a mixture of its class means.

    target mean = class means @ priors

It needs no calibration, only that p(x | y) is the same on both sides.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from otshift.arrays import Floats, Integers

# Each class counts as having this many more rows that look like another class. A few rows
# without a mistake are then not taken for proof that there are none.
UNSEEN_MISTAKES = 1.0
SINGULAR = 1e-9


@dataclass(frozen=True, eq=False)
class Labels:
    """The source's classes and weights."""

    y: Integers
    weights: Floats
    originals: Integers  # The same number for copies of one row.

    @cached_property
    def priors(self) -> Floats:
        return np.bincount(self.y, self.weights).astype(float)

    @cached_property
    def within(self) -> Floats:
        """Each row's share of its class."""
        return self.weights / self.priors[self.y]

    @cached_property
    def sizes(self) -> Floats:
        """How many independent rows of equal weight each class is worth."""
        with_copies = np.bincount(self.originals, self.within)[self.originals]
        return 1 / np.bincount(self.y, self.within * with_copies)

    @cached_property
    def _averaging(self) -> csr_array:
        return csr_array((self.within, (self.y, np.arange(len(self.y)))))

    def means(self, values: Floats) -> Floats:
        """Return the mean row of each class."""
        return self._averaging @ values

    def deviations(self, values: Floats) -> Floats:
        """Return each row less its class's mean, scaled so that variances are unbiased."""
        return (values - self.means(values)[self.y]) / np.sqrt(1 - 1 / self.sizes)[self.y, None]

    def noise(self, priors: Floats, size: float) -> Floats:
        """Return how much of each class's variance enters the equation, from both sides."""
        return priors * (1 / size + priors / self.sizes)


@dataclass(frozen=True, eq=False)
class Moments:
    """A statistic that has a column for each class and rows that sum to 1, on both sides."""

    labels: Labels
    source: Floats  # (rows, classes)
    target_mean: Floats
    size: float  # How many independent rows of equal weight the target is worth.

    @cached_property
    def confusion(self) -> Floats:
        """The mean of the statistic in each class, as columns."""
        return self.labels.means(self.source).T

    @cached_property
    def deviations(self) -> Floats:
        return self.labels.deviations(self.source)

    @cached_property
    def inverse(self) -> Floats:
        return np.linalg.pinv(self.confusion, SINGULAR)

    def covariance(self, priors: Floats) -> Floats:
        """Return that of `target_mean - confusion @ priors`, given the target's labels."""
        labels, noise = self.labels, self.labels.noise(priors, self.size)
        scaled = self.deviations * np.sqrt(noise[labels.y] * labels.within)[:, None]
        rates = noise * UNSEEN_MISTAKES / labels.sizes
        swaps = np.add.outer(rates, rates) / (len(rates) - 1)
        unseen = np.diag(swaps.sum(axis=0)) - swaps
        return scaled.T @ scaled + self.confusion @ unseen @ self.confusion.T
