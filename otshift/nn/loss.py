"""What the losses share: from a cost between rows to a transport cost with gradients."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from otshift.nn.batches import Batch, checked_batches, whole
from otshift.nn.envelope import entropic_cost, least_cost
from otshift.nn.potential import improve, potentials_of, semi_dual
from otshift.options import checked_reg, count, flag, number
from otshift.runtime.devices import plain_precision
from otshift.transport.tensor.tiles import ALL, by_rows

Costs = Callable[[slice], Tensor]  # From some rows of the second batch to their columns.


class TransportLoss(nn.Module):
    """Subclasses say what it costs to move a row."""

    labelled = True  # Whether batches need more than features.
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
        self._optimizers: dict[tuple[torch.dtype, torch.device], torch.optim.Optimizer] = {}

    def lower_bound(self, a: Any, b: Any) -> float:
        """Return the semi-dual of `potential` on all of the data: at most the true entropic value.

        The values on single batches are no such bound. Each side is one batch of all its rows, or
        an iterable of batches. The features are held in memory, and the costs are streamed.
        """
        network, reg = self.potential, self.reg
        if network is None or reg is None:
            raise ValueError("lower_bound evaluates the loss's potential, but it was given none.")
        network = copy.deepcopy(network).eval()  # With no dropout, and no trace in batch norms.
        device = next(network.parameters()).device
        with torch.no_grad(), plain_precision():
            left, right = checked_batches(*(whole(side, device, self.labelled) for side in (a, b)))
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
        else:
            within = [self._costs(side, side)(ALL) for side in (a, b) if self.debias]
            value = entropic_cost(costs, within, self.reg, self.tol, self.symmetric).clamp(min=0)
        return self._reported(value).to(costs.dtype)

    def _by_network(self, network: nn.Module, x: Tensor, costs: Tensor, reg: float) -> Tensor:
        trainable = [parameter for parameter in network.parameters() if parameter.requires_grad]
        if self.training and torch.is_grad_enabled() and trainable:
            kind = trainable[0].dtype, trainable[0].device
            if kind not in self._optimizers:  # Adam's state does not follow `to`.
                floor = max(torch.finfo(kind[0]).tiny, 1e-8)
                adam = torch.optim.Adam(
                    network.parameters(), self.ascent_rate, eps=floor, fused=True
                )
                self._optimizers = {kind: adam}
            for _ in range(self.ascent_steps):
                improve(network, self._optimizers[kind], x, costs, reg)
        with torch.no_grad():
            potentials = potentials_of(network, x)
        return semi_dual(potentials, costs, reg).mean()
