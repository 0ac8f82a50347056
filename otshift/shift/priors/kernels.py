"""Gaussian-kernel features, and the scaling of columns that they need."""

from dataclasses import dataclass

import numpy as np

from otshift.arrays import Floats, row_blocks

FARTHEST = 5  # No column counts for more than this many of its units.


@dataclass(frozen=True, eq=False)
class Scaling:
    """Centres rows and evens out their columns, so that their mean squared norm is about 1.

    A column's unit is its mean square over its mean absolute deviation. That is near the standard
    deviation for a measurement, but does not blow up a pixel or a word that is rarely on.
    """

    centre: Floats
    units: Floats
    norm: float

    @classmethod
    def of(cls, x: Floats) -> "Scaling":
        centre = x.mean(axis=0, dtype=float)
        absolute, squared = np.zeros((2, x.shape[1]))
        for block in row_blocks(*x.shape):
            deviations = np.abs(x[block] - centre)
            absolute += deviations.sum(axis=0)
            squared += np.einsum("ij,ij->j", deviations, deviations)
        varies = (x.max(axis=0) > x.min(axis=0)) & (squared > 0)
        units = squared / np.where(varies, absolute, 1)
        units[~varies] = np.median(units[varies]) if varies.any() else 1
        return cls(
            centre, units, np.sqrt((squared / units**2).sum() / len(x)) if varies.any() else 1
        )

    def __call__(self, x: Floats) -> Floats:
        scaled = np.empty(x.shape, np.float32)
        factors, most = 1 / (self.units * self.norm), FARTHEST / self.norm
        for block in row_blocks(*x.shape):
            part = x[block] - self.centre
            part *= factors
            part.clip(-most, most, out=scaled[block])
        return scaled


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Nyström features of the kernel `exp(-sharpness * |x - x'|²)`."""

    points: Floats
    sharpness: float

    def kernel(self, x: Floats) -> Floats:
        exponents = x @ (2 * self.sharpness * self.points.T)
        exponents -= self.sharpness * np.vecdot(x, x)[:, None]
        exponents -= self.sharpness * np.vecdot(self.points, self.points)
        return np.exp(exponents.clip(-30, 0, out=exponents), out=exponents)

    def whitening(self) -> Floats:
        """Return the matrix that turns kernel values into features."""
        values, vectors = np.linalg.eigh(self.kernel(self.points))
        kept = values > 1e-5 * values[-1]
        return vectors[:, kept] / np.sqrt(values[kept])
