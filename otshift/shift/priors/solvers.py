"""Least squares and maximum likelihood over the simplex."""

import numpy as np
from scipy.optimize import brentq, nnls

from otshift.arrays import Floats


def least_squares(matrix: Floats, wanted: Floats, near: Floats) -> Floats:
    """Minimise `|matrix @ shares - wanted|`. Of equally good shares, take those nearest `near`."""
    # On the simplex the residual is linear in the shares, so their sum can be left to a penalty.
    residuals = matrix - wanted[:, None]
    ties = 1e-7 * (np.eye(len(near)) - near[:, None])
    system = np.vstack([residuals / max(np.abs(residuals).max(), 1e-6), ties, np.ones(len(near))])
    shares = nnls(system, np.arange(len(system)) == len(system) - 1, maxiter=30 * len(near))[0]
    return shares / shares.sum()


def regularised(matrix: Floats, wanted: Floats, priors: Floats, penalty: float) -> Floats:
    """Minimise `|matrix @ shares - wanted| + penalty * |shares / priors - 1|`.

    The minimum is a ridge solution, for the ridge at which the two norms' slopes balance.
    """

    def ridge(log_strength: float) -> Floats:
        root = np.exp(log_strength / 2)
        system = np.vstack([matrix, np.diag(root / priors)])
        return least_squares(system, np.append(wanted, np.full(len(priors), root)), priors)

    def imbalance(log_strength: float) -> float:
        shares = ridge(log_strength)
        misfit, change = map(np.linalg.norm, (matrix @ shares - wanted, shares / priors - 1))
        return float(np.exp(log_strength) * change - penalty * misfit)

    weakest, strongest = np.log(penalty**2) + np.array([-16, 16])
    if imbalance(weakest) >= 0:
        return least_squares(matrix, wanted, priors)
    if imbalance(strongest) <= 0:
        return priors
    return ridge(brentq(imbalance, weakest, strongest, xtol=1e-5))


def em_steps(likelihoods: Floats, weights: Floats, shares: Floats, steps: int) -> Floats:
    for _ in range(steps):
        shares = shares * ((weights / (likelihoods @ shares)) @ likelihoods)
    return shares


def most_likely(likelihoods: Floats, weights: Floats, shares: Floats) -> Floats:
    """Return the limit of EM for a mixture, which Newton's steps reach far sooner."""

    def value(shares: Floats) -> float:
        return float(weights @ np.log(likelihoods @ shares))

    shares, roots = em_steps(likelihoods, weights, shares, 10), np.sqrt(weights)
    for _ in range(200):
        slopes = likelihoods * (roots / (likelihoods @ shares))[:, None]
        if (roots @ slopes).max() <= 1 + 1e-9:  # Bounds what is left to gain.
            break
        factor = np.asarray(np.linalg.qr(np.column_stack([slopes, 2 * roots]), mode="r"))
        step = least_squares(factor[:, :-1], factor[:, -1], shares) - shares
        reached = value(shares)
        while value(shares + step) < reached and np.abs(step).max() > 1e-12:
            step /= 2
        shares = em_steps(likelihoods, weights, (shares + step).clip(min=0), 1)
        if np.abs(step).max() <= 1e-9:
            break
    return shares
