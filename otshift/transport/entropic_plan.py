"""The plan of an entropic problem, between the rows as they were given."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from scipy.sparse.linalg import LinearOperator

from otshift.arrays import Floats, Integers, blocks
from otshift.transport.cost import Cost
from otshift.transport.ground import Precision
from otshift.transport.plan import Plan


class EntropicPlan(LinearOperator):  # type: ignore[misc]
    """The mass that goes from each row of `a` to each of `b`, as a SciPy linear operator.

    Every pair has some, so no matrix is stored. `plan @ v`, `plan.T @ u` and `plan.sum(axis)`
    stream through it, and `plan.toarray()` forms it. Its marginals are the two sets of weights.
    """

    def __init__(self, core: Any, left: csr_array, right: csr_array) -> None:
        """The plan is `left @ core @ right.T`, where those two have at most one entry a row."""
        super().__init__(np.float64, (left.shape[0], right.shape[0]))
        self._core, self._left, self._right = core, left, right

    def toarray(self) -> Floats:
        matrix = np.empty(self.shape)
        for rows, block in self._blocks():
            matrix[rows] = block
        return matrix

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return self.toarray().astype(dtype or np.float64, copy=False)

    def sum(self, axis: int | None = None) -> Any:
        if axis not in (None, -2, -1, 0, 1):
            raise ValueError(f"axis must be None, 0 or 1, not {axis!r}.")
        sums = self.T @ np.ones(self.shape[0]) if axis in (0, -2) else self @ np.ones(self.shape[1])
        return sums.sum() if axis is None else sums

    def _transpose(self) -> "EntropicPlan":
        return _Transposed(self)

    _adjoint = _transpose

    def _matmat(self, values: Floats) -> Floats:
        return self._left @ (self._core @ (self._right.T @ values))

    def _rmatmat(self, values: Floats) -> Floats:
        return self._right @ (self._core.T @ (self._left.T @ values))

    def _blocks(self) -> Iterator[tuple[slice, Floats]]:
        for rows in blocks(self.shape[0], 2**21 // self.shape[1]):
            left = self._left[rows]
            used = np.union1d(left.indices, [0])
            core = self._core[used]
            yield rows, left[:, used] @ (core.toarray() if issparse(core) else core) @ self._right.T


class _Transposed(EntropicPlan):
    def __init__(self, plan: EntropicPlan) -> None:
        super().__init__(plan._core.T, plan._right, plan._left)
        self._plan = plan

    def toarray(self) -> Floats:
        return self._plan.toarray().T

    def _transpose(self) -> EntropicPlan:
        return self._plan

    _adjoint = _transpose


AnyPlan = Plan | EntropicPlan


def between_classes(plan: AnyPlan, row_class: Integers, column_class: Integers) -> Floats:
    """Return the share of the mass that goes from each class to each class."""
    shape = row_class.max() + 1, column_class.max() + 1
    if isinstance(plan, Plan):
        cells = row_class[plan.rows] * shape[1] + column_class[plan.columns]
        return np.bincount(cells, plan.weights, shape[0] * shape[1]).reshape(shape).astype(float)
    flow, classes = np.zeros(shape), np.arange(shape[1])
    for part in blocks(shape[1], 2**25 // max(plan.shape)):
        np.add.at(flow[:, part], row_class, plan @ (column_class[:, None] == classes[part]))
    return flow


def for_users(plan: AnyPlan, rows: Integers, columns: Integers, shape: tuple[int, int]) -> Any:
    """Return a sparse array or an operator that is `plan` at those rows and columns, and else 0."""
    if isinstance(plan, Plan):
        return csr_array((plan.weights, (rows[plan.rows], columns[plan.columns])), shape)
    left, right = (
        csr_array((np.ones(len(places)), (places, np.arange(len(places)))), (count, len(places)))
        for places, count in zip((rows, columns), shape, strict=True)
    )
    return EntropicPlan(plan._core, left @ plan._left, right @ plan._right)


def some_arcs(plan: AnyPlan, count: int) -> tuple[Integers, Integers]:
    """Return the rows and columns of up to `count` arcs, drawn by their mass."""
    random = np.random.default_rng(0)

    def drawn(masses: Floats, size: int) -> Integers:
        size = min(size, int(np.count_nonzero(masses)))
        return random.choice(len(masses), size, replace=False, p=masses / masses.sum())

    if isinstance(plan, Plan):
        arcs = drawn(plan.weights, count)
        return plan.rows[arcs], plan.columns[arcs]
    rows = drawn(plan.sum(axis=1), count)
    chosen = np.zeros((plan.shape[0], len(rows)))
    chosen[rows, np.arange(len(rows))] = 1
    return rows, np.concatenate([drawn(masses, 1) for masses in (plan.T @ chosen).T])


def pieces(plan: AnyPlan) -> Iterator[Plan]:
    """Yield all the arcs of either kind of plan, some at a time."""
    if isinstance(plan, Plan):
        yield plan._replace(masses=plan.weights)
        return
    for rows, block in plan._blocks():
        i, j = np.nonzero(block)
        yield Plan(i + rows.start, j, block[i, j])


def row_costs(plan: AnyPlan, cost: Cost) -> Floats:
    """Return what each row pays under the plan."""
    if isinstance(plan, Plan):
        paid = plan.weights * cost.arcs(plan.rows, plan.columns)
        return np.bincount(plan.rows, paid, cost.shape[0]).astype(float)
    cost = cost.in_numpy()
    tiles = cost.ground.tiles(cost.x, cost.y, Precision.DOUBLE)
    parts = (
        np.vecdot(block, cost.tile(tiles, rows, slice(None))) for rows, block in plan._blocks()
    )
    return np.maximum(np.concatenate(list(parts)), 0)
