"""The default classifier: kernel ridge regression, which needs no tuning and no iterations."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from sklearn.base import BaseEstimator, ClassifierMixin

from otshift.arrays import Floats, blocks
from otshift.runtime.threads import checkpoint
from otshift.shift.priors.kernels import Landmarks, Scaling

LANDMARKS = 1024
SHARPNESS = 0.5
BLOCK = 4096
RIDGES = np.geomspace(1e-3, 1e3, 19)


class KernelRidge(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Regresses one-hot labels on Nyström features. Generalised cross-validation sets the ridge."""

    def __init__(self, random_state: int | None = None) -> None:
        self.random_state = random_state

    def fit(self, x: Floats, y: np.ndarray) -> "KernelRidge":
        x, rows = np.asarray(x), len(x)
        self.classes_, y, sizes = np.unique(y, return_inverse=True, return_counts=True)
        weights = (rows / len(sizes) / sizes)[y]  # Classes count equally, rare ones too.
        # Each class gives its first landmark before any gives its second.
        shuffled = np.random.default_rng(self.random_state).permutation(rows)
        by_class = shuffled[np.argsort(y[shuffled], kind="stable")]
        turns = np.arange(rows) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        chosen = by_class[np.argsort(turns, kind="stable")[: max(LANDMARKS, len(sizes))]]
        self._scaling = Scaling.of(x)
        self._landmarks = Landmarks(self._scaling(x[chosen]), SHARPNESS)
        own = self._landmarks.kernel(self._landmarks.points) + 1e-3 * np.eye(len(chosen))
        whitening = solve_triangular(cholesky(own), np.eye(len(chosen))).astype(np.float32)

        gram, products = np.zeros(own.shape), np.zeros((len(own), len(sizes)))
        for block in blocks(rows, BLOCK):
            checkpoint()
            roots = np.sqrt(weights[block, None]).astype(np.float32)
            features = self._kernel(x[block]) @ whitening * roots
            gram += features.T @ features
            products += features.T @ (roots * (y[block, None] == np.arange(len(sizes))))
        products -= products.mean(axis=1, keepdims=True)

        values, vectors = np.linalg.eigh(gram)
        values, products = values.clip(min=0), vectors.T @ products
        inverses = 1 / (values + RIDGES[:, None])
        explained = (inverses * (2 - values * inverses)) @ np.vecdot(products, products)
        errors = (rows * (1 - 1 / len(sizes)) - explained) / (rows - inverses @ values) ** 2
        self._coefficients = whitening @ (vectors @ (inverses[errors.argmin(), :, None] * products))
        return self

    def decision_function(self, x: Floats) -> Floats:
        x = np.asarray(x)
        return np.vstack([self._kernel(x[b]) @ self._coefficients for b in blocks(len(x), BLOCK)])

    def predict(self, x: Floats) -> np.ndarray:
        return self.classes_[self.decision_function(x).argmax(axis=1)]

    def _kernel(self, x: Floats) -> Floats:
        return self._landmarks.kernel(self._scaling(x))
