"""Sinkhorn steps on a few candidate arcs for each row, and their rounding to a feasible plan."""

from typing import NamedTuple

import torch
from torch import Tensor

from otshift.runtime.devices import as_tensor, on_host
from otshift.transport.cost import Cost
from otshift.transport.plan import UNIT, Plan, north_west
from otshift.transport.tensor import ladder
from otshift.transport.tensor.arcs import arc_costs

OVERSHOOT = 0.85
LEAN = 3  # A lean plan has about this many arcs for each point.
NEGLIGIBLE = 12  # Arcs of more than this many heats are left out of the steps.


class Arcs(NamedTuple):
    """Distinct arcs, sorted by row, with their accurate costs."""

    rows: Tensor
    columns: Tensor
    costs: Tensor

    @classmethod
    def of(cls, cost: Cost, rows: Tensor, columns: Tensor) -> "Arcs":
        keys = torch.unique(rows * cost.shape[1] + columns)
        rows, columns = keys // cost.shape[1], keys % cost.shape[1]
        return cls(rows, columns, arc_costs(cost, rows, columns))

    def take(self, chosen: Tensor) -> "Arcs":
        places = chosen.nonzero()[:, 0]
        return Arcs(*(part[places] for part in self))

    def tightened(self, f: Tensor, g: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the c-transform of `g` over these arcs, that of the result, and their slack."""
        slack = self.costs - g[self.columns]
        f = f.scatter_reduce(0, self.rows, slack, "amin", include_self=False)
        slack -= f[self.rows]
        rise = torch.zeros_like(g).scatter_reduce(
            0, self.columns, slack, "amin", include_self=False
        )
        return f, g + rise, slack.sub_(rise[self.columns])


class Scaling:
    """The plan `exp(u + v - slack / heat)` on the arcs that are nearly tight for `g`."""

    def __init__(
        self, arcs: Arcs, a: Tensor, b: Tensor, g: Tensor, heat: float, lean: bool
    ) -> None:
        _, self.tight_g, slack = arcs.tightened(a, g)
        near = Arcs(arcs.rows, arcs.columns, torch.stack([arcs.costs, slack], dim=1))
        reach = slack.new_tensor(NEGLIGIBLE * heat)
        if lean and (share := LEAN * (len(a) + len(b)) / len(slack)) < 1:
            sample = slack[:: len(slack) // 2**14 + 1]
            reach = sample.quantile(share).clamp(NEGLIGIBLE * heat / 4, NEGLIGIBLE * heat)
        near = near.take(slack < reach)
        self.arcs = near._replace(costs=near.costs[:, 0])
        self.gains = (near.costs[:, 1] / -heat).float()
        self.log_b, self.heat = b.log().float(), heat
        self.u, self.v = a.log().float(), self.log_b + ((g - self.tight_g) / heat).float().clamp(-3)
        columns, order = near.columns.sort(stable=True)
        self.by_row = _Side.of(near.rows, near.columns, self.gains, a)
        self.by_column = _Side.of(columns, near.rows[order], self.gains[order], b)

    @property
    def g(self) -> Tensor:
        return self.tight_g + self.heat * (self.v - self.log_b).double()

    def iterate(self, steps: int) -> list[float]:
        """Take over-relaxed steps. Return what the columns then miss, and the plan's cost."""
        for step in range(steps):
            overshoot = OVERSHOOT if 0 < step < steps - 2 else 0.0
            self.by_row.rescale(self.u, self.v, overshoot)
            self.by_column.rescale(self.v, self.u, overshoot)
        self.by_row.rescale(self.u, self.v, 0.0)
        next_v = self.v.clone()
        self.by_column.rescale(next_v, self.u, 0.0)
        miss = ((self.v - next_v + self.log_b).exp_() - self.log_b.exp()).abs_().sum()
        return torch.stack([miss.double(), self._masses() @ self.arcs.costs]).tolist()

    def _masses(self) -> Tensor:
        return (self.gains + self.u[self.arcs.rows] + self.v[self.arcs.columns]).double().exp_()

    def rounded(self, supply: Tensor, demand: Tensor) -> tuple[Tensor, Plan]:
        """Return integer masses on the arcs that overfill no point, and a plan for the rest."""
        rows, columns, _ = self.arcs
        masses = self._masses().mul_(UNIT).long()
        sides = (columns, demand), (rows, supply)
        for points, due in sides:  # Integers add up the same in any order.
            got = torch.zeros_like(due).index_add_(0, points, masses)
            kept = (due.double() / got.clamp(min=1)).clamp_(max=1) * (1 - 1e-15)
            masses = (masses * kept[points]).long()
        demand, supply = (due.index_add(0, points, masses, alpha=-1) for points, due in sides)
        return masses, north_west(on_host(supply), on_host(demand))


class _Side(NamedTuple):
    """The arcs of each point of one side, in compressed sparse rows."""

    starts: Tensor
    others: Tensor
    gains: Tensor
    logs: Tensor  # Of the points' weights.

    @classmethod
    def of(cls, points: Tensor, others: Tensor, gains: Tensor, weights: Tensor) -> "_Side":
        starts = torch.searchsorted(points, torch.arange(len(weights) + 1, device=points.device))
        return cls(starts, others.int(), gains, weights.log().float())

    def rescale(self, own: Tensor, other: Tensor, overshoot: float) -> None:
        """Set `own` to meet the weights, and then go on by `overshoot` times the change."""
        if ladder.can_fuse(own.device):
            from otshift.transport.tensor.fused import sparse_step

            sparse_step(*self, own, other, overshoot)
            return
        masses = (self.gains + other[self.others]).double().exp_()
        target = self.logs - torch.segment_reduce(masses, "sum", offsets=self.starts).log()
        own.copy_(target + overshoot * (target - own).clamp_(-1, 1))


def plan_cost(cost: Cost, plan: Plan) -> float:
    rows, columns, masses = (as_tensor(part, cost.x.device) for part in plan)
    return float(arc_costs(cost, rows, columns) @ masses.double()) / UNIT
