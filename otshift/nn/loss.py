"""What the losses share: from a cost between rows to a transport cost with gradients."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from otshift.nn.batches import Batch, checked_batches, whole
from otshift.nn.envelope import entropic_cost, least_cost
from otshift.nn.potential import ascend, potentials_of, semi_dual
from otshift.options import checked_reg, count, flag, number
from otshift.runtime.devices import plain_precision
from otshift.transport.tensor.tiles import ALL, by_rows

Costs = Callable[[slice], Tensor]  # From some rows of the second batch to their columns.


class TransportLoss(nn.Module):
    """Subclasses say what it costs to move a row."""

    symmetric = True  # Whether the cost between a batch and itself is.

    def __init__(
        self, reg: float | None, debias: bool | None, tol: float, potential: nn.Module | None,
        ascent_steps: int, ascent_rate: float,
    ) -> None:  # fmt: skip
        super().__init__()
        self.reg, self.tol = checked_reg(reg), number("tol", tol, least=0, below=1)
        self.debias = potential is None if debias is None else flag("debias", debias)
        self.ascent_steps = count("ascent_steps", ascent_steps) or 0
        self.ascent_rate = number("ascent_rate", ascent_rate, least=0)
        if potential is not None and not isinstance(potential, nn.Module):
            raise ValueError(f"potential must be a torch module, not {type(potential).__name__}.")
        if potential is not None and (self.reg is None or self.debias):
            raise ValueError("potential climbs the entropic semi-dual: it needs reg, not debias.")
        self.potential = potential
        self._optimizer: torch.optim.Optimizer | None = None

    def lower_bound(self, a: Any, b: Any) -> float:
        """Return the semi-dual of `potential` on all of the data: at most the true entropic value.

        The values on single batches are no such bound. Each side is one batch of all its rows, or
        an iterable of batches. The features are held in memory, and the costs are streamed.
        """
        network, reg = self.potential, self.reg
        if network is None or reg is None:
            raise ValueError("lower_bound evaluates the loss's potential, but it was given none.")
        device = next(network.parameters()).device
        with torch.no_grad(), plain_precision():
            left, right = checked_batches(whole(a, device), whole(b, device))
            n, m = len(left.x), len(right.x)
            potentials = by_rows(
                lambda rows: potentials_of(network, left.x[rows]), n, 2**12, left.x
            )
            costs = self._costs(*(side._replace(x=side.x.double()) for side in (left, right)))
            terms = by_rows(lambda j: semi_dual(potentials.double(), costs(j), reg), m, n, left.x)
            return float(self._reported(terms.mean()))

    def _costs(self, a: Batch, b: Batch) -> Costs:
        raise NotImplementedError

    def _reported(self, cost: Tensor) -> Tensor:
        return cost

    def _value(self, a: Batch, b: Batch, costs: Tensor) -> Tensor:
        if not costs.detach().sum().isfinite():
            raise ValueError(
                f"The costs between rows overflow {costs.dtype}. Rescale the features."
            )
        if self.reg is None:
            value = least_cost(costs, self.tol)
        elif self.potential is not None:
            value = self._by_network(self.potential, a.x, costs, self.reg)
        elif self.debias:
            own = [self._costs(side, side)(ALL) for side in (a, b)]
            offset = entropic_cost(own, self.reg, self.tol, symmetric=self.symmetric)
            value = entropic_cost([costs], self.reg, self.tol, float(offset.detach())) - offset
            value = value.clamp(min=0)
        else:
            value = entropic_cost([costs], self.reg, self.tol)
        return self._reported(value).to(costs.dtype)

    def _by_network(self, network: nn.Module, x: Tensor, costs: Tensor, reg: float) -> Tensor:
        if self.training and torch.is_grad_enabled():
            if self._optimizer is None:
                self._optimizer = torch.optim.Adam(network.parameters(), self.ascent_rate)
            for _ in range(self.ascent_steps):
                ascend(network, self._optimizer, x, costs, reg)
        with torch.no_grad():
            potentials = potentials_of(network, x)
        return semi_dual(potentials, costs, reg).mean()
