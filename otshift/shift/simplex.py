"""The transport problem on the simplex, for the cost `sum |u - v| ** p`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from otshift.arrays import EPSILON, Floats, row_blocks, variance
from otshift.data.labels import Classes, places_among
from otshift.data.limits import check_shift
from otshift.options import SolverOptions
from otshift.runtime.blas import single_threaded_blas
from otshift.runtime.devices import placed, plain_precision
from otshift.runtime.progress import progress_bar
from otshift.shift.cloud import Cloud
from otshift.transport.certificate import RESOLUTION, Solution, Tolerance
from otshift.transport.cost import Cost
from otshift.transport.engine import solve
from otshift.transport.entropic_plan import AnyPlan, pieces
from otshift.transport.ground import Euclidean, Ground, Manhattan, Pairwise
from otshift.transport.plan import Plan, integer_masses, north_west


class Shift(NamedTuple):
    lower: float
    upper: float
    flow: Callable[[], Floats]  # Computed on demand, as it has a cell for each pair of classes.


@dataclass(frozen=True, eq=False)
class Problem:
    a: Cloud
    b: Cloud
    classes: Classes
    p: float
    rows: int  # Of both datasets together.
    device: str
    options: SolverOptions

    @property
    def is_hard(self) -> bool:
        return self.a.points is None and self.b.points is None

    def unmatched(self) -> tuple[float, float]:
        """Return what each side pays, in every plan, for the classes that it alone has."""
        return self.a.unmatched(self.b, self.p), self.b.unmatched(self.a, self.p)

    def unregularised(self) -> Shift:
        if self.is_hard:
            return self._between_vertices()
        self._check_size(debiased=False)
        return self._solved(partial(solve, options=self.options.without_entropy()))

    def entropic(self, reg: float, debias: bool) -> Shift:
        from otshift.transport.divergence import Within, solve_entropic

        self._check_size(debias)
        within = Within(self._own_cost(self.a), self._own_cost(self.b)) if debias else None
        return self._solved(partial(solve_entropic, reg=reg, options=self.options, within=within))

    def _check_size(self, debiased: bool) -> None:
        points = len(self.a.masses), len(self.b.masses)
        check_shift(points, 0 if self.is_hard else len(self.classes), debiased)

    def _between_vertices(self) -> Shift:
        """Solve for hard labels: all distinct vertices are 2 apart, so shared mass stays."""
        u, v = self.a.class_masses(self.classes), self.b.class_masses(self.classes)
        total_u, total_v = math.fsum(u), math.fsum(v)
        shift = math.fsum(np.abs(u * total_v - v * total_u)) / (total_u * total_v)
        counted = not (u % 1).any() and not (v % 1).any()  # Then the shift is correctly rounded.
        error = 0 if counted else 2 * self.rows * EPSILON
        stay = Plan(np.zeros(1, np.intp), np.zeros(1, np.intp), np.ones(1))
        flow = partial(_class_flow, u[None] / total_u, v[None] / total_v, stay)
        return Shift(max(shift - error, 0.0), min(shift + error, 2.0), flow)

    def _solved(self, solver: Callable[..., Solution]) -> Shift:
        a, b, classes = self.a, self.b, self.classes
        if self.is_hard:
            cost, flow = self._vertex_cost(a, b), partial(_vertex_flow, a, b, classes)
            shares = (a.shares(classes) + b.shares(classes)) / 2
            spread = math.sqrt(max(1 - np.vecdot(shares, shares), 0))
        else:
            u, v = a.over(classes), b.over(classes)
            cost, flow = self._cost(u, v), partial(_class_flow, u, v)
            pooled = np.concatenate([a.weights, b.weights]) / 2
            spread = math.sqrt(variance(np.concatenate([u, v]), pooled))
        if not spread:  # Every row is the same point.
            return Shift(0.0, 0.0, partial(flow, north_west(*integer_masses(a.weights, b.weights))))

        tolerance = Tolerance(self.options.tol, RESOLUTION * spread)
        with progress_bar(self.options.progress), single_threaded_blas(), plain_precision():
            solution = solver(cost, a.weights, b.weights, tolerance=tolerance.part(0.99))
        error = (len(classes) + 8) * EPSILON * cost.table[0, 0]
        lower, upper = tolerance.interval(solution.lower - error, solution.upper + error)
        most = 2.0 if isinstance(solution.plan, Plan) else math.inf
        return Shift(min(lower, most), min(upper, most), partial(flow, solution.plan))

    def _cost(self, u: Floats, v: Floats) -> Cost:
        common = u.any(axis=0) & v.any(axis=0)
        u, v = (placed(points.compress(common, axis=1), self.device) for points in (u, v))
        return replace(
            Cost.between(_ground(self.p), u, v), table=np.array([[sum(self.unmatched())]])
        )

    def _own_cost(self, side: Cloud) -> Cost:
        if side.points is None:
            return self._vertex_cost(side, side)
        points = placed(side.points, self.device)
        return Cost.between(_ground(self.p), points, points)

    def _vertex_cost(self, a: Cloud, b: Cloud) -> Cost:
        """Stand in for each vertex by its number, which spares an identity matrix."""
        x, y = (places_among(self.classes, side.classes)[:, None].astype(float) for side in (a, b))
        return Cost.between(Pairwise(partial(cdist, metric="hamming"), 1), x, y, weight=2)


def _ground(p: float) -> Ground:
    if p == 1:
        return Manhattan()
    return Euclidean(2) if p == 2 else Pairwise(partial(cdist, metric="minkowski", p=p), p, order=p)


def _vertex_flow(a: Cloud, b: Cloud, classes: Classes, plan: AnyPlan) -> Floats:
    flow = np.zeros((len(classes), len(classes)))
    rows, columns = places_among(classes, a.classes), places_among(classes, b.classes)
    for arcs in pieces(plan):
        np.add.at(flow, (rows[arcs.rows], columns[arcs.columns]), arcs.masses)
    return flow


def _class_flow(u: Floats, v: Floats, plan: AnyPlan) -> Floats:
    """Along each arc, keep what both ends share, and move the rest in proportion."""
    count = u.shape[1]
    flow = np.zeros((count, count))
    for rows, columns, masses in pieces(plan):
        for block in row_blocks(len(masses), min(count, 128)):
            start, end, weights = u[rows[block]], v[columns[block]], masses[block]
            shared = np.minimum(start, end)
            lost, gained = start - shared, end - shared
            gained /= np.maximum(gained.sum(axis=1, keepdims=True), np.finfo(float).tiny)
            flow += (lost.T * weights) @ gained
            flow[np.diag_indices(count)] += weights @ shared
    return flow
