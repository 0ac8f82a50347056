"""95% intervals: the shares that the moment equation does not reject.

As in Wilson's and Fieller's intervals, the variance is that under the share being tried. So they
hold at shares near 0, and open up where classes are hard to tell apart.
"""

import numpy as np

from otshift.arrays import Floats
from otshift.shift.priors.moments import UNSEEN_MISTAKES, Moments

Z = 1.959963984540054
HALVINGS = 20


def intervals(moments: Moments, priors: Floats, rows: float) -> Floats:
    """Return (2, classes, 2): the ends for the target's population, and for its very `rows`."""
    labels, inverse, size = moments.labels, moments.inverse, moments.size
    count, diagonal = len(priors), np.eye(len(priors), dtype=bool)
    # If the equation is singular, it leaves each share a range even without any noise.
    centres, unseen = inverse @ moments.target_mean, diagonal - inverse @ moments.confusion
    least, most = (centres + np.array([unseen.min(axis=1), unseen.max(axis=1)])).clip(0, 1)
    # variances[k, j] is that of the estimate of share k from one row of class j.
    variances = labels.means((moments.deviations @ inverse.T) ** 2).T
    variances += np.where(diagonal, 1, 1 / (count - 1)) * UNSEEN_MISTAKES / labels.sizes
    # Where classes differ by under five standard errors, the folds may have fitted each other's
    # noise. The source's error is then larger than its rows show, and has a heavy tail.
    doubts = ((25 * (variances / labels.sizes).max(axis=1, keepdims=True)) ** 2).clip(max=4)
    # A share is tried by trading it for those that its errors go with.
    covariance = inverse @ moments.covariance(priors * 0.9 + 0.1 / count) @ inverse.T
    trades = np.where(diagonal, 1, covariance / covariance.diagonal()[:, None].clip(min=1e-300))
    sampling = np.array([1 / rows, 0])[:, None, None]

    def accepts(shares: Floats) -> np.ndarray:
        tried = (priors + (shares - priors)[..., None] * trades).clip(0, 1)
        noise = labels.noise(tried, size) + doubts * labels.noise(tried, np.inf)
        variance = np.vecdot(noise, variances) + sampling * shares * (1 - shares)
        return (shares - shares.clip(least, most)) ** 2 <= Z**2 * variance

    outside = np.broadcast_to([[0.0], [1.0]], (2, 2, count))
    inside = np.where(accepts(outside), outside, [least, most])
    for _ in range(HALVINGS):
        middle = (inside + outside) / 2
        accepted = accepts(middle)
        inside, outside = np.where(accepted, middle, inside), np.where(accepted, outside, middle)
    # The shares sum to 1, so the other classes' ends bound each class too.
    others = (1 - outside.sum(axis=2, keepdims=True) + outside)[:, ::-1]
    low, high = np.maximum(outside, others)[:, 0], np.minimum(outside, others)[:, 1]
    return np.stack([np.minimum(low, priors), np.maximum(high, priors)], axis=2)
