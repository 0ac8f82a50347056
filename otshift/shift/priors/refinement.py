"""A smooth correction of calibrated logits, which learns what one temperature cannot.

It is a kernel logistic regression on the logits alone, cross-fitted like the classifier.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize

from otshift.arrays import Floats, Integers, row_blocks
from otshift.runtime.threads import parallel_map
from otshift.shift.learning.calibration import log_loss
from otshift.shift.learning.folds import Folds
from otshift.shift.priors.kernels import Landmarks
from otshift.shift.priors.moments import Labels

LEAST_ROWS_PER_CLASS = 100
MOST_CLASSES = 50
ENOUGH_ROWS = 50_000  # To learn the correction from. It is then applied to all.
LANDMARKS = 160
RIDGE = 0.15
LINEAR = 0.4  # The weight of the logits themselves beside the kernel's features.
SHARPNESS = 0.5


@dataclass(frozen=True, eq=False)
class Refinement:
    centre: Floats
    axes: Floats
    landmarks: Landmarks
    coefficients: Floats  # (folds, features, classes)

    @classmethod
    def of(cls, logits: Floats, labels: Labels, folds: Folds) -> "Refinement | None":
        """Return the correction, or None if it would not pay."""
        count = logits.shape[1]
        if count > MOST_CLASSES or len(logits) < LEAST_ROWS_PER_CLASS * count:
            return None
        used = np.argsort(labels.y, kind="stable")[:: -(-len(logits) // ENOUGH_ROWS)]
        logits, y, fold_of, rows = logits[used], labels.y[used], folds.of_row[used], len(used)
        centre = logits.mean(axis=0)
        variances, axes = np.linalg.eigh(np.cov(logits.T))
        kept = variances > max(1e-8 * variances[-1], 1e-12)
        axes = axes[:, kept] / np.sqrt(variances[kept] * kept.sum())
        chosen = slice(None, None, max(10, rows // LANDMARKS))
        landmarks = Landmarks(((logits[chosen] - centre) @ axes).astype(np.float32), SHARPNESS)
        raw = cls(centre, axes, landmarks, np.empty(0))._features(logits)
        basis = block_diag(LINEAR * np.eye(kept.sum(), dtype=np.float32), landmarks.whitening())
        features, weights = raw @ basis, (labels.weights[used] * len(labels.y)).astype(np.float32)
        # In these coordinates the loss curves about equally every way, so few steps are needed.
        curvatures, turn = np.linalg.eigh(features.T @ features * (0.3 / count))
        ridges = RIDGE / (curvatures.clip(min=0) + RIDGE)
        turn *= np.sqrt(ridges / RIDGE)
        features, start = features @ turn, logits.astype(np.float32)

        def fit(fold: int) -> Floats:
            seen = fold_of != fold
            return _fitted(features[seen], start[seen], y[seen], weights[seen], ridges)

        found = np.array(parallel_map(fit, range(len(folds)), 200 * features.size * count))
        return cls(centre, axes, landmarks, basis @ turn @ found)

    def __call__(self, logits: Floats, fold: int) -> Floats:
        parts = (self._features(logits[block]) for block in row_blocks(len(logits), LANDMARKS))
        return logits + np.vstack([part @ self.coefficients[fold] for part in parts])

    def held_out(self, logits: Floats, folds: Folds) -> Floats:
        refined = np.empty_like(logits)
        for fold in range(len(folds)):
            refined[folds.of_row == fold] = self(logits[folds.of_row == fold], fold)
        return refined

    def _features(self, logits: Floats) -> Floats:
        points = ((logits - self.centre) @ self.axes).astype(np.float32)
        return np.hstack([points, self.landmarks.kernel(points)])


def _fitted(
    features: Floats, start: Floats, y: Integers, weights: Floats, ridges: Floats
) -> Floats:
    shape = features.shape[1], start.shape[1]

    def objective(point: Floats) -> tuple[float, Floats]:
        coefficients = point.reshape(shape).astype(np.float32)
        loss, slopes = log_loss(start + features @ coefficients, y, weights)
        pull = ridges[:, None] * coefficients
        return loss + np.vdot(pull, coefficients) / 2, (features.T @ slopes + pull).ravel()

    options = {"maxiter": 25, "ftol": 1e-4}
    found = minimize(
        objective, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options=options
    )
    return found.x.reshape(shape).astype(np.float32)
