"""Weighing the moment equation against a Dirichlet prior around the source's shares.

The prior's concentration says how mild shifts are. It is not known, so each on a grid counts by
its evidence, in Laplace's approximation. A mild shift is then shrunk, and a strong one is not.
"""

import numpy as np
from scipy.special import softmax

from otshift.arrays import Floats
from otshift.shift.priors.moments import Moments

CONCENTRATIONS = np.geomspace(0.05, 100, 8)  # For each class.
TO_MEDIAN = 1 / 3  # The median of Gamma(a) is near a - 1/3, and medians have the least L1 error.


def shrunk(moments: Moments, pilot: Floats) -> Floats:
    """Return about the posterior median of the shares. `pilot` is a positive first guess."""
    priors, count = moments.labels.priors, len(pilot)
    covariance = moments.covariance(pilot)
    floor = 1e-10 * covariance.trace() + 1e-20
    residuals = moments.confusion - moments.target_mean[:, None]
    # On the simplex, the equation's log-likelihood is -shares @ precision @ shares / 2.
    precision = residuals.T @ np.linalg.solve(covariance + floor * np.eye(count), residuals)

    concentrations = np.append(CONCENTRATIONS, (CONCENTRATIONS - TO_MEDIAN).clip(min=1e-4))
    counts = count * concentrations[:, None] * priors
    (modes, medians), counts = np.split(_modes(precision, counts, pilot), 2), np.split(counts, 2)[0]
    fit = np.vecdot(counts, np.log(modes / priors)) - np.vecdot(modes @ precision, modes) / 2
    curvature = precision * modes[:, None] * modes[..., None] + counts[:, None] * np.eye(count)
    narrowing = _log_determinant(curvature, modes)
    narrowing -= np.log(counts).sum(axis=1) - np.log(counts.sum(axis=1))
    return softmax(fit - narrowing / 2) @ medians


def _modes(precision: Floats, counts: Floats, start: Floats) -> Floats:
    """Maximise `counts @ log(shares) - shares @ precision @ shares / 2` for each row of counts.

    The counts act as the barrier of a primal-dual interior point method.
    """
    shares: Floats = np.broadcast_to(start, counts.shape)
    identity = np.eye(len(start))
    duals: Floats = np.maximum(counts, 1) / shares
    for _ in range(100):
        slopes = counts / shares - shares @ precision
        system = precision + (duals / shares)[:, None] * identity
        free, pull = np.linalg.solve(system, np.stack([slopes, np.ones_like(slopes)], axis=2)).T
        step = (free - pull * free.sum(axis=0) / pull.sum(axis=0)).T
        duals = _advanced(duals, (counts - duals * step) / shares - duals)
        shares = _advanced(shares, step)
        if np.abs(step / shares).max() < 1e-4:
            break
    return shares / shares.sum(axis=1, keepdims=True)


def _advanced(values: Floats, step: Floats) -> Floats:
    """Take as much of each row's step as leaves it positive."""
    return values + step / np.maximum((-step / values).max(axis=1, keepdims=True) / 0.995, 1)


def _log_determinant(curvature: Floats, normals: Floats) -> Floats:
    """Of each matrix, on the plane of relative changes that keep the shares' sum."""
    across = np.vecdot(normals, np.linalg.solve(curvature, normals[..., None])[..., 0])
    return np.linalg.slogdet(curvature)[1] + np.log(across)
