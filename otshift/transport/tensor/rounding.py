"""The unregularised problem by Sinkhorn's method: anneal on candidate arcs, and round.

Each round streams every pair, which bounds the optimum from below and names promising arcs. Cold
Sinkhorn steps on those arcs give a plan, which is rounded to a feasible one: the upper bound.
"""

import math
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from otshift.arrays import Floats, Integers
from otshift.options import SolverOptions
from otshift.runtime.devices import as_tensor, on_host
from otshift.runtime.progress import stage
from otshift.transport.certificate import Tolerance
from otshift.transport.cost import Cost
from otshift.transport.plan import UNIT, Plan, joined
from otshift.transport.tensor.ascent import ascend
from otshift.transport.tensor.ladder import Ladder
from otshift.transport.tensor.matrices import matrix_of
from otshift.transport.tensor.passes import least
from otshift.transport.tensor.sparse import NEGLIGIBLE, Arcs, Scaling, plan_cost
from otshift.transport.tensor.start import coarse_start

BREADTH = 16  # How many arcs each row and each column names in a pass.
MOST_ROUNDS = 10
DENSE_STEPS, DENSE_MISS = 6, 0.3  # Steps on all pairs come first, until one of these is reached.
BURST = 16  # Sparse steps between two looks at the marginals.
WARM_BURSTS, COLD_BURSTS = 4, 12  # The most at one heat.
JITTER = 3  # In heats, for the first pass. It draws a wider choice of arcs.
# The arcs may hold no feasible plan, and then some potentials would run away. Between two passes,
# they may move this many times the first heat.
BOX = 4
MOST_COOLING = 256  # In one round.
MASS_ERROR = 1e-6  # About this much mass is out of place after steps in float32.


def anneal_and_round(
    cost: Cost, supply: Integers, demand: Integers, tolerance: Tolerance, options: SolverOptions
) -> tuple[tuple[Plan, Floats, Floats], bool]:
    """Return a plan and potentials that are feasible, and whether they are within `tolerance`."""
    job = _Job(cost.in_tensors(), supply, demand, tolerance, options)
    closed = job.run()
    (rows, columns, _), masses, rest = job.plan
    plan = joined(Plan(*map(on_host, (rows, columns, masses))), rest)
    return (plan, on_host(job.potentials[0]), on_host(job.potentials[1])), closed


class _Job:
    plan: tuple[
        Arcs, Tensor, Plan
    ]  # Of cost `upper`: masses on some arcs, and a plan for the rest.

    def __init__(
        self, cost: Cost, supply: Integers, demand: Integers, tolerance: Tolerance,
        options: SolverOptions,
    ) -> None:  # fmt: skip
        self.cost, self.tolerance, self.ladder = cost, tolerance, Ladder(cost)
        self.steps_left = math.inf if options.max_iter is None else options.max_iter
        device, random = cost.x.device, np.random.default_rng(options.seed)
        self.random = torch.Generator(device).manual_seed(int(random.integers(2**62)))
        self.masses = as_tensor(supply, device), as_tensor(demand, device)
        self.a, self.b = (masses.double() / UNIT for masses in self.masses)
        weights = supply / UNIT, demand / UNIT
        self.start = coarse_start(
            cost, self.ladder.tiles, *weights, 0, tolerance.gap, random, options.max_iter
        )
        self.g, self.estimate = self.start.g, self.start.value
        self.anchor = self.g  # That of the latest pass.
        self.lower, self.potentials = 0.0, (torch.zeros_like(self.a), torch.zeros_like(self.b))
        self.upper = math.inf
        self.kept: tuple[Tensor, ...] = ()  # Rows and columns of the arcs of the last round.

    @property
    def allowed(self) -> float:
        return float(self.tolerance.gap(max(self.estimate, self.lower)))

    @property
    def closed(self) -> bool:
        return self.upper < math.inf and self.upper - self.lower <= self.tolerance.gap(self.upper)

    def run(self) -> bool:
        """Make rounds until the interval closes, or they stop narrowing it."""
        self._warm_up()
        hottest = heat = self.start.heat / 2
        widths = [math.inf]
        for number in range(MOST_ROUNDS):
            stage(f"pass {number + 1}", 1)
            arcs = self._scan(self.allowed / 10 if number else JITTER * heat)
            if arcs is None:
                break
            # The first arcs are only good enough to improve the potentials.
            heat = self._anneal(arcs, min(4 * heat, hottest), MOST_COOLING if number else 2)
            widths.append(self.upper - self.lower)
            slow = number > 1 and widths[-1] > widths[-3] / 3
            too_fine = self.allowed < MASS_ERROR * self.start.mean_cost
            if self.closed or slow or too_fine or self.steps_left <= 0:
                break
        return self.closed

    def _warm_up(self) -> None:
        matrix = matrix_of(self.ladder.tiles, self.a, self.b, keep=False)
        steps = int(min(DENSE_STEPS, self.steps_left))
        for point in islice(ascend(matrix, self.g, self.start.heat), steps):
            self.g, self.estimate = point.next_g, float(point.value)
            if point.miss < DENSE_MISS:
                break

    def _scan(self, jitter: float) -> Arcs | None:
        """Raise the lower bound. Unless that closes the interval, return the candidate arcs."""
        tiles, g = self.ladder.tiles, self.g - self.g @ self.b
        self.g = self.anchor = g
        f, best_columns = least(tiles, g, BREADTH, jitter, self.random)
        if self._closes_with(f, g):
            return None
        g, best_rows = least(tiles.transposed(), f, BREADTH, jitter, self.random)
        if self._closes_with(f, g):
            return None
        own_rows, own_columns = (
            torch.arange(len(best), device=g.device)[:, None].expand_as(best).flatten()
            for best in (best_columns, best_rows)
        )
        rows = torch.cat([own_rows, best_rows.flatten(), *self.kept[:1]])
        columns = torch.cat([best_columns.flatten(), own_columns, *self.kept[1:]])
        arcs = Arcs.of(self.cost, rows, columns)
        tight_f, tight_g, _ = arcs.tightened(f, g)
        rounding = float((tight_f - f) @ self.a + (tight_g - g) @ self.b) - jitter
        if rounding > self.allowed / 3 and self.upper < math.inf:
            self.ladder.sharpen()
        return arcs

    def _closes_with(self, f: Tensor, g: Tensor) -> bool:
        value = float(self.a @ f + self.b @ g)
        if value > self.lower:
            self.lower, self.potentials = value, (f, g)
        return self.closed

    def _anneal(self, arcs: Arcs, heat: float, cooling: float) -> float:
        """Cool from `heat`, round the plan, and return the last heat."""
        heat, coldest = max(heat, self.allowed / 2, 1e-280), heat / cooling
        while heat > 1.2 * (floor := max(self.allowed / 2, coldest, 1e-280)):
            self._settle(arcs, heat, WARM_BURSTS, last=False)
            heat = max(heat / 2, floor)
        final = cooling == MOST_COOLING
        scaling = self._settle(arcs, heat, COLD_BURSTS if final else 1, last=final)

        masses, rest = scaling.rounded(*self.masses)
        upper = float(scaling.arcs.costs @ masses.double()) / UNIT + plan_cost(self.cost, rest)
        if upper < self.upper:
            self.upper, self.plan = upper, (scaling.arcs, masses, rest)
        self.kept = arcs.take(arcs.tightened(self.a, self.g)[2] < NEGLIGIBLE * heat)[:2]
        return heat

    def _settle(self, arcs: Arcs, heat: float, bursts: int, last: bool) -> Scaling:
        """Take steps until rounding would add little to the cost.

        Mass that has to cross between clusters makes their potentials drift slowly apart. Momentum
        from burst to burst speeds that up.
        """
        waste = self.allowed / (4 if last else 1)
        momentum, before = torch.zeros_like(self.g), math.inf
        for burst in range(bursts):
            steps = int(min(BURST, max(self.steps_left, 0)))
            scaling = Scaling(
                arcs, self.a, self.b, self.g + momentum, heat, lean=last and burst < 3
            )
            miss, self.estimate = scaling.iterate(steps)
            moved = scaling.g - self.anchor
            reach = BOX * self.start.heat
            g = self.anchor + (moved - moved.median()).clamp_(-reach, reach)
            momentum = (g - self.g) * (burst > 0 and miss < 1.1 * before)
            self.g, self.steps_left, before = g, self.steps_left - steps, miss
            if miss / 2 * (self.start.mean_cost - self.lower) <= waste or not steps:
                break
        return scaling
