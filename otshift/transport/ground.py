"""Ground costs between points: fast tiles that never exceed the cost, and accurate single arcs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from otshift.arrays import EPSILON, Floats, Integers, blocks, row_blocks
from otshift.runtime.threads import parallel_map

LOOKUP_WORK = 64  # Reading a kept entry takes about as long as this many operations.


class Precision(IntEnum):
    """How tiles are computed. Each step is slower, and closer to the cost."""

    HALF = 0  # Only on a GPU.
    SINGLE = 1
    DOUBLE = 2
    DIRECT = 3  # In float64 from differences, which do not cancel as a matrix product does.


@dataclass(frozen=True, eq=False)
class Tiles:
    """`between(left[rows], right[columns])` is that tile of the ground cost, as `dtype`."""

    left: np.ndarray
    right: np.ndarray
    between: Callable[[Any, Any], Floats]
    dtype: type[np.floating[Any]]
    work: int  # Operations for one entry, roughly.
    proved: bool = True  # No entry exceeds the true cost, in spite of rounding.

    def whole(self) -> Floats:
        rows, columns = len(self.left), len(self.right)
        matrix = np.empty((rows, columns), self.dtype)

        def fill(block: slice) -> None:
            matrix[block] = self.between(self.left[block], self.right)

        height = min(512, max(2**31 // (columns * self.work), 1))
        parallel_map(fill, blocks(rows, height), matrix.size * self.work, "distances")
        return matrix

    @classmethod
    def looked_up(cls, matrix: Floats, rows: Integers, columns: Integers) -> "Tiles":
        from otshift.transport.distance_kernels import submatrix

        return cls(rows, columns, partial(submatrix, matrix), matrix.dtype.type, LOOKUP_WORK)


class Ground(ABC):
    """A non-negative cost between two points.

    If it has an `order`, it is that norm of their difference, to the `power`. Only such a cost can
    be computed on a GPU.
    """

    order: float | None
    power: float
    symmetric = True

    @abstractmethod
    def tiles(self, x: Floats, y: Floats, precision: Precision) -> Tiles:
        """Prepare proved tiles between the rows of `x` and of `y`."""

    @abstractmethod
    def arcs(self, x: Floats, y: Floats, rows: Integers, columns: Integers) -> Floats:
        """Return the cost from each `x[rows[k]]` to `y[columns[k]]`, within `rounding`."""

    def sketch(self, x: Floats, y: Floats) -> Tiles | None:
        """Prepare much cheaper tiles that only estimate the cost, if there are any."""
        return None

    def swapped(self) -> "Ground":
        """Return this cost with its arguments exchanged."""
        return self


def rounding(points: Floats) -> float:
    """Bound the relative error of a cost that is summed in float64 over the points' columns."""
    return 2 * (points.shape[1] + 8) * EPSILON


@dataclass(frozen=True)
class Euclidean(Ground):
    """`|x - y| ** power`, with tiles from one matrix product."""

    power: float
    order = 2

    def tiles(self, x: Floats, y: Floats, precision: Precision) -> Tiles:
        if precision is Precision.DIRECT:
            shrink = 1 - rounding(x)

            def direct(u: Floats, v: Floats) -> Floats:
                return self._raised(shrink * cdist(u, v, "sqeuclidean"))

            return Tiles(x, y, direct, np.float64, 40 * x.shape[1])
        return self._product(x, y, np.float32 if precision is Precision.SINGLE else np.float64)

    def sketch(self, x: Floats, y: Floats) -> Tiles | None:
        from otshift.transport.sketch import shared_basis

        basis = shared_basis(x, y)
        return None if basis is None else self._product(x, y, np.float32, basis)

    def arcs(self, x: Floats, y: Floats, rows: Integers, columns: Integers) -> Floats:
        return self._raised(_difference_norms(x, y, rows, columns, 2))

    def _product(
        self, x: Floats, y: Floats, dtype: type[np.floating[Any]], basis: Floats | None = None
    ) -> Tiles:
        """Write the squared distance as `[x, |x|², 1] · [-2y, 1, |y|²]`."""
        centre = y[:: len(y) // 256 + 1].mean(axis=0, dtype=np.float64).astype(dtype)
        left, right = (_lifted(points, centre, basis) for points in (x, y))
        right[:, :-2] *= -2
        right[:, -1], right[:, -2] = right[:, -2], 1

        def between(u: Floats, v: Floats) -> Floats:
            return self._raised(u @ v.T)

        return Tiles(left, right, between, dtype, left.shape[1], proved=basis is None)

    def _raised(self, squared: Floats) -> Floats:
        if self.power != 2:
            np.maximum(squared, 0, out=squared)
            squared **= self.power / 2
        return squared


def _lifted(points: Floats, centre: Floats, basis: Floats | None) -> Floats:
    """Return `[x, |x|², 1]` for centred rows, with the norm lowered by all later rounding.

    The product's terms add up to at most `2 (|x|² + |y|²)` in absolute value. Each is rounded, by
    half an epsilon, at most `width + 2` times. The rest of the margin covers the centring, the
    norms, the power and underflow.
    """
    count, width = points.shape
    limits = np.finfo(centre.dtype)
    shrink = 1 - (width + 16) * (float(limits.eps) + EPSILON)
    lifted = np.empty((count, (width if basis is None else basis.shape[1]) + 2), centre.dtype)
    for block in row_blocks(count, width):
        centred = (points[block] - centre).astype(centre.dtype, copy=False)
        norms = np.einsum("ij,ij->i", centred, centred, dtype=np.float64)
        lifted[block, :-2] = centred if basis is None else centred @ basis
        lifted[block, -2] = shrink * norms - width * float(limits.tiny)
    lifted[:, -1] = 1
    return lifted


@dataclass(frozen=True)
class Manhattan(Ground):
    """`sum |x - y|`, for points of similar length, such as probabilities."""

    order = power = 1

    def tiles(self, x: Floats, y: Floats, precision: Precision) -> Tiles:
        width = x.shape[1]
        if precision is not Precision.SINGLE:
            return Pairwise(lambda u, v: cdist(u, v, "cityblock"), 1).tiles(x, y, precision)

        from otshift.transport.distance_kernels import manhattan_tile

        reach = np.abs(x).sum(axis=1).max() + np.abs(y).sum(axis=1).max()
        error = np.float32((width + 4) * np.finfo(np.float32).eps * reach)

        def between(u: Floats, v: Floats) -> Floats:
            return manhattan_tile(u, np.ascontiguousarray(v.T), -error)

        return Tiles(x.astype(np.float32), y.astype(np.float32), between, np.float32, 4 * width)

    def arcs(self, x: Floats, y: Floats, rows: Integers, columns: Integers) -> Floats:
        return _difference_norms(x, y, rows, columns, 1)


def _difference_norms(x: Floats, y: Floats, rows: Integers, columns: Integers, p: int) -> Floats:
    """Return `sum |x[rows[k]] - y[columns[k]]| ** p` in float64, for `p` of 1 or 2."""
    if len(rows) * x.shape[1] <= 2**13:  # Small problems need not load the compiler.
        return (np.abs(np.subtract(x[rows], y[columns], dtype=np.float64)) ** p).sum(axis=1)

    from otshift.transport.distance_kernels import difference_norms

    return difference_norms(x, y, rows, columns, p)


@dataclass(frozen=True)
class Pairwise(Ground):
    """`distances(x, y) ** power`, for a function that gives the float64 matrix of all distances."""

    distances: Callable[[Floats, Floats], Floats]
    power: float
    order: float | None = None
    symmetric: bool = True

    def tiles(self, x: Floats, y: Floats, precision: Precision) -> Tiles:
        shrink = 1 - rounding(x)

        def between(u: Floats, v: Floats) -> Floats:
            return np.ascontiguousarray(shrink * self.distances(u, v) ** self.power)

        return Tiles(x, y, between, np.float64, 40 * x.shape[1] + 100)

    def arcs(self, x: Floats, y: Floats, rows: Integers, columns: Integers) -> Floats:
        distances = np.empty(len(rows))
        order = np.argsort(rows, kind="stable")
        for arcs in np.split(order, np.flatnonzero(np.diff(rows[order])) + 1):
            distances[arcs] = self.distances(x[rows[arcs[:1]]], y[columns[arcs]])[0]
        return distances**self.power

    def swapped(self) -> "Pairwise":
        return replace(self, distances=lambda y, x: self.distances(x, y).T)
