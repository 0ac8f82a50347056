"""The rows of a dataset that count, grouped by class, and the moments of those classes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from otshift.arrays import Floats, Integers, blocks, variance
from otshift.data.dataset import Dataset
from otshift.data.labels import Classes
from otshift.runtime.threads import checkpoint, parallel_map

BLOCK_ROWS = 256


class Moments(NamedTuple):
    """Each class's mean and population variances, in float64.

    A mean is kept as an offset from one of the class's rows. A large common offset then costs no
    digits, and a column that is constant in the class has a variance of exactly 0.
    """

    anchors: Floats  # (classes, columns)
    offsets: Floats
    variances: Floats


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of positive weight. Without labels, they are all of one class."""

    rows: Integers  # Their places in the dataset.
    x: Floats
    weights: Floats
    codes: Integers
    classes: Classes

    @classmethod
    def of(cls, dataset: Dataset) -> "Sample":
        assert dataset.x is not None
        rows = np.flatnonzero(dataset.weights)
        x = dataset.x if len(rows) == len(dataset) else dataset.x[rows]
        if dataset.y is None:
            return cls(rows, x, dataset.weights[rows], np.zeros(len(rows), np.intp), (None,))
        codes = dataset.y[rows]
        present = np.bincount(codes) > 0
        classes = tuple(dataset.classes[k] for k in np.flatnonzero(present))
        return cls(rows, x, dataset.weights[rows], (np.cumsum(present) - 1)[codes], classes)

    @cached_property
    def members(self) -> list[tuple[Integers, Floats]]:
        """Each class's rows, and their weights within it."""
        order = np.argsort(self.codes, kind="stable")
        ends = np.cumsum(np.bincount(self.codes)).tolist()
        groups = (order[start:end] for start, end in zip([0, *ends], ends, strict=False))
        return [(rows, self.weights[rows] / self.weights[rows].sum()) for rows in groups]

    @cached_property
    def moments(self) -> Moments:
        def of_class(members: tuple[Integers, Floats]) -> tuple[Any, ...]:
            rows, weights = members
            anchor = self.x[rows[weights.argmax()]].astype(np.float64)
            offset = sum(w @ block for w, block in self._blocks(members, anchor, 0))
            variances = sum(w @ block**2 for w, block in self._blocks(members, anchor, offset))
            return anchor, offset, variances

        per_class = parallel_map(of_class, self.members, 50 * self.x.size, "class means")
        return Moments(*map(np.array, zip(*per_class, strict=True)))

    def means(self, origin: Floats) -> Floats:
        return (self.moments.anchors - origin) + self.moments.offsets

    @cached_property
    def traces(self) -> Floats:
        return self.moments.variances.sum(axis=1)

    def deviations(self, k: int, columns: Integers, unit: float) -> Iterator[Floats]:
        """Yield blocks `D` whose `DᵀD` add up to the covariance of class `k`, over `unit²`."""
        anchor, offset, _ = (moment[k] for moment in self.moments)
        for weights, block in self._blocks(self.members[k], anchor, offset):
            yield block.take(columns, axis=1) * (np.sqrt(weights) / unit)[:, None]

    def _blocks(
        self, members: tuple[Integers, Floats], anchor: Floats, offset: Floats | float
    ) -> Iterator[tuple[Floats, Floats]]:
        rows, weights = members
        for part in blocks(len(rows), BLOCK_ROWS):
            checkpoint()
            block = self.x[rows[part]] - anchor
            block -= offset
            yield weights[part], block


def pooled_spread(a: Sample, b: Sample) -> float:
    """Return the root-mean-square distance of both samples' rows from their common mean."""
    origin = a.moments.anchors[0]
    shares = np.concatenate([np.bincount(side.codes, side.weights) for side in (a, b)]) / 2
    means = np.concatenate([a.means(origin), b.means(origin)])
    return float(np.sqrt(shares @ np.concatenate([a.traces, b.traces]) + variance(means, shares)))
