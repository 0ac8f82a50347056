"""Bias-corrected temperature scaling (Alexandari, Kundaje and Shrikumar, 2020)."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from otshift.arrays import Floats, Integers

LEAST_PROBABILITY = 1e-30


@dataclass(frozen=True, eq=False)
class Calibration:
    """The map `log(probabilities) * sharpness + biases` of least log loss."""

    floor: float  # Stands in for 0, and is near the least probability that was seen.
    sharpness: float
    biases: Floats

    @classmethod
    def of(cls, probabilities: Floats, y: Integers, weights: Floats) -> "Calibration":
        floor = max(probabilities.min(where=probabilities > 0, initial=1) / 2, LEAST_PROBABILITY)
        logits = cls(floor, 1, np.zeros(1)).logits(probabilities)
        centre = weights @ logits
        logits -= centre
        spread = np.sqrt(weights @ np.vecdot(logits, logits) / len(centre)).clip(min=1e-9)
        logits /= spread
        shares = np.bincount(y, weights)
        units = np.sqrt(np.append(shares, 1))  # Evens out the curvature.
        ridge = 0.01 / len(y)  # Keeps the sharpness finite if no row is wrong.

        def objective(point: Floats) -> tuple[float, Floats]:
            biases, (sharpness,) = np.split(point / units, [-1])
            loss, slopes = log_loss(logits * sharpness + biases, y, weights)
            gradient = np.append(slopes.sum(axis=0), np.vdot(slopes, logits) + ridge * sharpness)
            return loss + ridge * sharpness**2 / 2, gradient / units

        start = np.append(np.log(shares), 1) * units
        found = minimize(objective, start, jac=True, method="L-BFGS-B", tol=1e-7).x / units
        sharpness = found[-1] / spread
        return cls(floor, sharpness, found[:-1] - sharpness * centre)

    def logits(self, probabilities: Floats) -> Floats:
        logits = np.log(np.maximum(probabilities, self.floor))
        logits -= logits.mean(axis=-1, keepdims=True)
        return logits * self.sharpness + self.biases


def log_loss(logits: Floats, y: Integers, weights: Floats) -> tuple[float, Floats]:
    """Return the weighted loss and its gradient in the logits, which are overwritten."""
    logits -= logits.max(axis=1, keepdims=True)
    own = np.arange(len(y)), y
    loss = -(weights @ logits[own])
    slopes = np.exp(logits, out=logits)
    totals = slopes.sum(axis=1)
    slopes *= (weights / totals)[:, None]
    slopes[own] -= weights
    return float(loss + weights @ np.log(totals)), slopes
