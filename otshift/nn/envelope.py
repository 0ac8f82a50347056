"""The least cost of a matrix between two uniform batches, as a differentiable number.

By the envelope theorem, its gradient in the costs is the optimal plan. So the plan is found with no
graph, and the backward pass does not depend on how long that took.
"""

import math
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from otshift.errors import ConvergenceError
from otshift.runtime.blas import single_threaded_blas
from otshift.runtime.devices import as_tensor, on_host
from otshift.transport.certificate import Tolerance
from otshift.transport.cost import Cost
from otshift.transport.engine import solve
from otshift.transport.tensor.batch import anneal, spread

MOST_STEPS = 5000


def least_cost(costs: Tensor, tol: float) -> Tensor:
    """Return the unregularised cost. The simplex runs on the CPU."""
    matrix = on_host(costs).astype(np.float64)
    matrix -= min(matrix.min(), 0)  # Rounding can leave a cost below 0.
    a, b = (np.full(count, 1 / count) for count in matrix.shape)
    tolerance = Tolerance(tol, 1e-12 * matrix.max())
    with single_threaded_blas():
        solution = solve(Cost.of_matrix(matrix), a, b, tolerance.part(0.99))
    tolerance.interval(solution.lower, solution.upper)
    rows, columns, masses = (as_tensor(part, costs.device) for part in solution.plan)
    return costs[rows, columns] @ masses.to(costs.dtype)


def entropic_cost(
    matrices: list[Tensor], reg: float, tol: float, offset: float = 0, symmetric: bool = False
) -> Tensor:
    """Return the mean entropic cost, in float64, to about `tol` of what it exceeds `offset` by.

    The steps end when moving the mass that a plan has out of place would cost less than that, or
    when that mass is below `tol`. The value is the semi-dual's, whose error is of the second order.
    """
    if len({costs.shape for costs in matrices}) > 1:
        return torch.stack(
            [entropic_cost([c], reg, tol, offset, symmetric) for c in matrices]
        ).mean()
    costs = torch.stack(matrices) if len(matrices) > 1 else matrices[0][None]
    batch, count = costs.detach(), len(costs)
    a, b = (batch.new_full((count, n), 1 / n, dtype=torch.float64) for n in costs.shape[1:])
    price = reg if symmetric else reg + 2 * float(spread(batch).max())
    enough = max(tol, 32 * torch.finfo(costs.dtype).eps, 1e-12)
    for iterate in islice(anneal(batch, a, b, a.new_full((count, 1), reg), symmetric), MOST_STEPS):
        value, miss = float(iterate.point.value.mean()), float(iterate.point.miss.max())
        if miss <= max(enough, min(tol * (value - offset) / price, 20 * tol)):
            linear = torch.dot(iterate.plan().flatten(), costs.flatten()).double() / count
            return linear + (value - linear.detach())
        if math.isnan(miss):
            break
    raise ConvergenceError(value, value + miss * float(batch.max() - batch.min()), tol)
