"""The least cost of a matrix between two uniform batches, as a differentiable number.

By the envelope theorem, its gradient in the costs is the optimal plan. So the plan is found with no
graph, and the backward pass does not depend on how long that took.
"""

import numpy as np
import torch
from torch import Tensor

from otshift.errors import ConvergenceError
from otshift.runtime.blas import single_threaded_blas
from otshift.runtime.devices import as_tensor, on_host
from otshift.transport.certificate import Tolerance
from otshift.transport.cost import Cost
from otshift.transport.engine import solve
from otshift.transport.tensor.ascent import Progress
from otshift.transport.tensor.batch import anneal, spread

MOST_STEPS = 5000
LOOSEST = 20  # However large the value, no plan misses its marginals by more than this many `tol`.
STIFFNESS = 1000  # A small miss costs up to about this many times `reg * miss ** 2`.
PATIENCE = 50  # Once the miss is below `tol`, it has this many steps to halve.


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
    costs: Tensor, within: list[Tensor], reg: float, tol: float, symmetric: bool
) -> Tensor:
    """Return the entropic cost in float64, less the mean of those `within` each batch, if given.

    The steps end when the mass that the plans have out of place is estimated to change that value
    by less than `tol` of it. Each term is a semi-dual, whose error is of the second order.
    """
    stacks = (
        [torch.stack(within)]
        if within and within[0].shape == within[1].shape
        else [c[None] for c in within]
    )
    own = [_Term(stack, reg, -0.5, symmetric) for stack in stacks]
    for term in own:
        term.refine(LOOSEST * tol, tol)
    hint = own[-1].stage.point.next_g[-1:] if own else None
    terms = [_Term(costs[None], reg, 1, hint=hint), *own]
    price = reg + 2 * float(spread(costs.detach()))
    while True:
        value = max(sum(term.value for term in terms), 0)
        second_order = min((tol * value / (STIFFNESS * reg)) ** 0.5, tol)
        miss = min(max(tol * value / price, second_order), LOOSEST * tol)
        if not sum(term.step_if_above(miss, tol) for term in terms):
            return sum((term.differentiable() for term in own), terms[0].differentiable())


class _Term:
    """A stack of problems of one shape, which each count `weight` times."""

    def __init__(
        self, costs: Tensor, reg: float, weight: float, symmetric: bool = False,
        hint: Tensor | None = None,
    ) -> None:  # fmt: skip
        self.costs, self.weight, batch = costs, weight, costs.detach()
        a, b = (
            batch.new_full((len(batch), n), 1 / n, dtype=torch.float64) for n in batch.shape[1:]
        )
        self.stages = anneal(batch, a, b, a.new_full((len(batch), 1), reg), symmetric, hint)
        self.noise = max(32 * torch.finfo(costs.dtype).eps, 1e-12)
        self.progress, self.steps = Progress(), 0
        self._step()

    def refine(self, miss: float, tol: float) -> None:
        while self.step_if_above(miss, tol):
            pass

    def step_if_above(self, miss: float, tol: float) -> bool:
        if self.miss <= max(miss, self.noise) or (self.miss <= tol and self.idle > PATIENCE):
            return False
        if self.steps == MOST_STEPS:
            value, width = self.value / self.weight, self.miss * float(self.costs.detach().max())
            raise ConvergenceError(value, value + width, tol)
        self._step()
        return True

    def differentiable(self) -> Tensor:
        linear = self.weight * torch.dot(self.stage.plan().flatten(), self.costs.flatten()).double()
        return linear + (self.value - linear.detach())

    def _step(self) -> None:
        self.stage, self.steps = next(self.stages), self.steps + 1
        values, misses = torch.stack([self.stage.point.value, self.stage.point.miss]).tolist()
        self.value, self.miss = self.weight * sum(values), max(misses)
        self.idle = self.progress.idle(self.miss)
