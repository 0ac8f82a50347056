"""The rows of a dataset that count, grouped by class, and the moments of those classes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from otshift.arrays import EPSILON, Floats, Integers, blocks, variance
from otshift.data.dataset import Dataset
from otshift.data.labels import Classes
from otshift.data.sampling import host_rows, stratified
from otshift.runtime.devices import (
    Array,
    beside,
    in_blocks,
    is_tensor,
    on_host,
    placed,
    point_blocks,
)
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
    x: Array
    weights: Floats
    codes: Integers
    classes: Classes

    @classmethod
    def of(cls, dataset: Dataset, device: str) -> "Sample":
        rows = np.flatnonzero(dataset.weights)
        x = dataset.x if len(rows) == len(dataset) else _rows_of(dataset, rows)
        return cls._over(dataset, rows, placed(x, device), dataset.weights[rows])

    @classmethod
    def drawn(
        cls, dataset: Dataset, device: str, most: int, seed: int, name: str, order: tuple[int, ...]
    ) -> "Sample":
        """Return a stratified sample of at most `most` rows. It has every class."""
        rows, weights = stratified(dataset, most, seed, name, order)
        return cls._over(dataset, rows, placed(_rows_of(dataset, rows), device), weights)

    @classmethod
    def streamed(cls, dataset: Dataset) -> "Sample":
        """Return all rows, for their statistics alone. They are read a few at a time."""
        rows = np.flatnonzero(dataset.weights)
        lazy = replace(host_rows(dataset), rows=None if len(rows) == len(dataset) else rows)
        return cls._over(dataset, rows, lazy, dataset.weights[rows])

    @classmethod
    def _over(cls, dataset: Dataset, rows: Integers, x: Array, weights: Floats) -> "Sample":
        if dataset.y is None:
            return cls(rows, x, weights, np.zeros(len(rows), np.intp), (None,))
        codes = dataset.y[rows]
        present = np.bincount(codes) > 0
        classes = tuple(dataset.classes[k] for k in np.flatnonzero(present))
        return cls(rows, x, weights, (np.cumsum(present) - 1)[codes], classes)

    def take(self, order: Integers) -> "Sample":
        """Return the same rows in another order."""
        weights, codes = self.weights[order], self.codes[order]
        return Sample(self.rows[order], self.x[order], weights, codes, self.classes)

    @cached_property
    def members(self) -> list[tuple[Integers, Floats]]:
        """Each class's rows, and their weights within it."""
        order = np.argsort(self.codes, kind="stable")
        ends = np.cumsum(np.bincount(self.codes)).tolist()
        groups = (order[start:end] for start, end in zip([0, *ends], ends, strict=False))
        return [(rows, self.weights[rows] / self.weights[rows].sum()) for rows in groups]

    @property
    def moments(self) -> Moments:
        """Python 3.11's `cached_property` would make all samples take turns."""
        if "_moments" not in vars(self):
            vars(self)["_moments"] = self._computed_moments()
        return vars(self)["_moments"]

    def _computed_moments(self) -> Moments:
        if is_tensor(self.x):
            return self._moments_at_once()

        def of_class(members: tuple[Integers, Floats]) -> tuple[Any, ...]:
            rows, weights = members
            anchor = self.x[rows[[weights.argmax()]]][0].astype(np.float64)
            offset = sum(w @ block for w, block in self._blocks(members, anchor, 0))
            variances = sum(w @ block**2 for w, block in self._blocks(members, anchor, offset))
            return anchor, offset, variances

        per_class = parallel_map(of_class, self.members, 50 * self.x.size, "class means")
        return Moments(*map(np.array, zip(*per_class, strict=True)))

    def _moments_at_once(self) -> Moments:
        """A GPU takes all classes in one product, with each row's weight in its class's column."""
        x, count = self.x, len(self.classes)
        heaviest = np.array([rows[weights.argmax()] for rows, weights in self.members])
        within = self.weights / np.bincount(self.codes, self.weights)[self.codes]
        anchors, codes, within = (
            x[beside(heaviest, x)].double(),
            beside(self.codes, x),
            beside(within, x),
        )

        def means(term: Callable[[Array, Array], Array]) -> Array:
            total = anchors.new_zeros(anchors.shape)

            def add(rows: slice) -> None:
                own = codes[rows]
                shares = total.new_zeros((len(own), count)).scatter_(
                    1, own[:, None], within[rows, None]
                )
                total.addmm_(shares.T, term(x[rows] - anchors[own], own))

            in_blocks(add, len(x), 2**24 // max(anchors.shape))
            return total

        offsets = means(lambda block, _: block)
        variances = means(lambda block, own: block.sub_(offsets[own]).square_())
        return Moments(*map(on_host, (anchors, offsets, variances)))

    def means(self, origin: Floats) -> Floats:
        return (self.moments.anchors - origin) + self.moments.offsets

    @cached_property
    def traces(self) -> Floats:
        return self.moments.variances.sum(axis=1)

    def deviations(self, k: int, columns: Integers | None, unit: float) -> Iterator[Array]:
        """Yield blocks `D` whose `DᵀD` add up to the covariance of class `k`, over `unit²`."""
        anchor, offset, _ = (beside(moment[k], self.x) for moment in self.moments)
        for weights, block in self._blocks(self.members[k], anchor, offset):
            if columns is not None:
                block = (
                    block[:, beside(columns, block)] if is_tensor(block) else block.take(columns, 1)
                )
            yield block * (weights**0.5 / unit)[:, None]

    def _blocks(
        self, members: tuple[Integers, Floats], anchor: Array, offset: Array
    ) -> Iterator[tuple[Array, Array]]:
        rows, weights = (beside(part, self.x) for part in members)
        on_gpu = is_tensor(self.x)
        for part in point_blocks(len(rows), self.x) if on_gpu else blocks(len(rows), BLOCK_ROWS):
            checkpoint()
            block = self.x[rows[part]] - anchor
            block -= offset
            yield weights[part], block


def _rows_of(dataset: Dataset, rows: Integers) -> Array:
    return dataset.stored[beside(rows, dataset.stored)]


def pooled_spread(a: Sample, b: Sample) -> float:
    """Return the root-mean-square distance of both samples' rows from their common mean."""
    origin = a.moments.anchors[0]
    shares = np.concatenate([np.bincount(side.codes, side.weights) for side in (a, b)]) / 2
    means = np.concatenate([a.means(origin), b.means(origin)])
    return float(np.sqrt(shares @ np.concatenate([a.traces, b.traces]) + variance(means, shares)))


def moment_bound(a: Sample, b: Sample) -> float:
    """Return a lower bound on the squared Wasserstein distance, from each column by itself."""

    def summary(side: Sample) -> Floats:
        shares, means = np.bincount(side.codes, side.weights), side.means(a.moments.anchors[0])
        mean = shares @ means
        return np.append(mean, np.sqrt(shares @ (side.moments.variances + (means - mean) ** 2)))

    u, v = summary(a), summary(b)
    rounding = (len(a.x) + len(b.x) + len(u)) * EPSILON * (np.linalg.norm(u) + np.linalg.norm(v))
    return float(max(np.linalg.norm(u - v) - rounding, 0) ** 2)
