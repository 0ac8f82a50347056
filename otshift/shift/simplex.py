"""The transport problem on the simplex, for the cost `sum |u - v| ** p`."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from otshift.arrays import EPSILON, Floats, row_blocks, variance
from otshift.data.labels import Classes
from otshift.options import SolverOptions
from otshift.shift.cloud import Cloud
from otshift.transport.certificate import RESOLUTION, Tolerance
from otshift.transport.cost import Cost
from otshift.transport.engine import solve
from otshift.transport.ground import Euclidean, Ground, Manhattan, Pairwise
from otshift.transport.plan import Plan


class Shift(NamedTuple):
    lower: float
    upper: float
    flow: Callable[[], Floats]  # Computed on demand, as it has a cell for each pair of classes.


def between_vertices(a: Cloud, b: Cloud, classes: Classes, rows: int) -> Shift:
    """Solve for hard labels: all distinct vertices are 2 apart, so shared mass stays."""
    u, v = a.class_masses(classes), b.class_masses(classes)
    total_u, total_v = math.fsum(u), math.fsum(v)
    shift = math.fsum(np.abs(u * total_v - v * total_u)) / (total_u * total_v)
    counted = not (u % 1).any() and not (v % 1).any()  # Then the shift is correctly rounded.
    error = 0 if counted else 2 * rows * EPSILON
    stay = Plan(np.zeros(1, np.intp), np.zeros(1, np.intp), np.ones(1))
    flow = partial(_class_flow, u[None] / total_u, v[None] / total_v, stay)
    return Shift(max(shift - error, 0.0), min(shift + error, 2.0), flow)


def between_clouds(a: Cloud, b: Cloud, classes: Classes, p: float, options: SolverOptions) -> Shift:
    """Solve for probabilities. A class that one side lacks costs the same in every plan."""
    u, v = a.over(classes), b.over(classes)
    common = u.any(axis=0) & v.any(axis=0)
    unmatched = 0.0
    for points, weights in ((u, a.weights), (v, b.weights)):
        unmatched += math.fsum(weights * (points[:, ~common] ** p).sum(axis=1))
    cost = Cost.between(_ground(p), u.compress(common, axis=1), v.compress(common, axis=1))
    cost = replace(cost, table=np.array([[unmatched]]))
    spread = math.sqrt(variance(np.concatenate([u, v]), np.concatenate([a.weights, b.weights]) / 2))
    tolerance = Tolerance(options.tol, RESOLUTION * spread)
    solution = solve(cost, a.weights, b.weights, tolerance.part(0.99), options.max_iter)
    error = (len(classes) + 8) * EPSILON * unmatched
    lower, upper = tolerance.interval(solution.lower - error, solution.upper + error)
    return Shift(min(lower, 2.0), min(upper, 2.0), partial(_class_flow, u, v, solution.plan))


def _ground(p: float) -> Ground:
    if p == 1:
        return Manhattan()
    return Euclidean(2) if p == 2 else Pairwise(partial(cdist, metric="minkowski", p=p), p)


def _class_flow(u: Floats, v: Floats, plan: Plan) -> Floats:
    """Along each arc, keep what both ends share, and move the rest in proportion."""
    count = u.shape[1]
    flow, all_weights = np.zeros((count, count)), plan.weights
    for block in row_blocks(len(all_weights), min(count, 128)):
        start, end, weights = u[plan.rows[block]], v[plan.columns[block]], all_weights[block]
        shared = np.minimum(start, end)
        lost, gained = start - shared, end - shared
        gained /= np.maximum(gained.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        flow += (lost.T * weights) @ gained
        flow[np.diag_indices(count)] += weights @ shared
    return flow
