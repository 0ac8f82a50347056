"""One entropic problem of any size, whose interval can be narrowed step by step."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from otshift.arrays import Floats
from otshift.options import SolverOptions
from otshift.runtime.devices import as_tensor, on_host
from otshift.runtime.progress import stage
from otshift.transport.certificate import Solution
from otshift.transport.cost import Cost
from otshift.transport.ground import Precision
from otshift.transport.plan import Plan
from otshift.transport.tensor.ascent import Iterate, ascend, evaluate
from otshift.transport.tensor.batch import COOLING, SETTLED, settle
from otshift.transport.tensor.entropic_bounds import entropic_bounds, entropy
from otshift.transport.tensor.gibbs import Fused, Gibbs, matrix_of
from otshift.transport.tensor.gibbs_plan import GibbsPlan
from otshift.transport.tensor.ladder import Ladder
from otshift.transport.tensor.start import Allowed, coarse_start
from otshift.transport.tensor.stochastic import epochs

SMALL = 2**17  # Up to this many entries, float64 costs no more than float32.
LIGHT = 1e-9  # A weight below this would drown in a float32 matrix.
PATIENCE = 1500  # Steps in which the marginals' error has to halve.


class Entropic:
    """`min <plan, cost> + reg * KL(plan | a b)`. It is `symmetric` if both sides are one."""

    def __init__(
        self, cost: Cost, a: Floats, b: Floats, reg: float, options: SolverOptions,
        symmetric: bool = False,
    ) -> None:  # fmt: skip
        self.flipped = len(a) < len(b)  # The columns are the shorter side from here on.
        if self.flipped:
            cost, a, b = cost.transposed(), b, a
        self.cost, self.a, self.b, self.reg = cost.in_tensors(), a, b, reg
        self.options, self.symmetric = options, symmetric
        self.random = np.random.default_rng(options.seed)
        self.steps_left = math.inf if options.max_iter is None else options.max_iter
        precise = len(a) * len(b) <= SMALL or min(a.min(), b.min()) < LIGHT
        self.ladder = Ladder(self.cost, Precision.DOUBLE if precise else Precision.HALF)
        self.lower, self.upper = 0.0, self.ladder.tiles.largest  # That of the plan `a b`.
        self.potentials = np.zeros_like(a), np.zeros_like(b)  # Those of the lower bound.
        self.sparse_plan: csr_array | None = None  # If such a plan gave the upper bound.
        self.g, self.heat = self._tensor(np.zeros_like(b)), reg  # The heat that `g` suits.
        self.guess: float | None = None
        self.mean_cost = self.upper

    def begin(self, allowed: Allowed) -> float:
        """Start from the problem of a sample, and return its value."""
        start = coarse_start(
            self.cost, self.ladder.tiles, self.a, self.b, self.reg, allowed, self.random
        )
        self.g, self.heat, self.guess, self.mean_cost = start
        return max(self.guess, 0)

    def narrow(self, allowed: Allowed, unregularised: Callable[[], Solution] | None = None) -> None:
        """Narrow the interval to what is allowed, or else as far as it will go.

        Where `reg` is too small to matter, the `unregularised` solution is a short cut.
        """
        stage("Sinkhorn steps", 1)
        if self.guess is None and not self.symmetric:
            self.begin(allowed)
        if unregularised and self.guess and self.reg < min(self.heat, allowed(self.guess)):
            self._adopt(unregularised(), allowed)
        self.guess = 0
        while not self._closes(allowed) and self._climb(allowed) and self.ladder.sharpen():
            pass

    def solution(self) -> Solution:
        (f, g), tiles, a, b = self.potentials, self.ladder.tiles, self.a, self.b
        plan = self.sparse_plan
        if self.flipped:
            f, g, tiles, a, b = g, f, tiles.transposed(), b, a
            plan = None if plan is None else plan.T.tocsr()
        plan = GibbsPlan(tiles, g, a, b, self.reg) if plan is None else plan
        return Solution(plan, f, g, self.lower, self.upper)

    def _closes(self, allowed: Allowed) -> bool:
        return self.upper - self.lower <= allowed(self.upper)

    def _tensor(self, values: Floats) -> Tensor:
        return as_tensor(values, self.cost.x.device)

    def _adopt(self, solution: Solution, allowed: Allowed) -> None:
        """Entropy only adds to the least cost, and adds little to that of a sparse plan."""
        plan, f, g = solution.plan, solution.f, solution.g
        if self.flipped:
            plan, f, g = plan.transposed(), g, f
        matrix = csr_array((plan.masses, plan[:2]), self.cost.shape)  # Adds up repeated arcs.
        matrix.eliminate_zeros()
        plan = Plan(*matrix.tocoo().coords, matrix.data)
        upper = solution.upper + self.reg * entropy(plan, self.a, self.b)
        self.lower, self.potentials = solution.lower, (f, g)
        if upper < self.upper:
            self.upper, self.sparse_plan = upper, matrix
        if self.reg < 2 * allowed(self.upper):
            self.g, self.heat = self._tensor(g), self.reg

    def _climb(self, allowed: Allowed) -> bool:
        """Ascend with the present tiles. Return whether more precise ones could do better."""
        tiles, a, b = self.ladder.tiles, self._tensor(self.a), self._tensor(self.b)
        missed = float(a @ tiles.left.errors + b @ tiles.right.errors)
        noise = tiles.epsilon * tiles.largest
        if noise > self.reg / 8 and self.ladder.rungs[1:]:
            return True
        matrix = matrix_of(
            tiles, a, b, symmetric=self.symmetric, cooling=self.heat > COOLING * self.reg
        )
        price, record, since, next_try = 0.0, math.inf, 0, 0
        for step, point in enumerate(self._iterates(matrix)):
            self.g, self.steps_left = point.next_g, self.steps_left - 1
            value, miss = torch.stack([point.value, point.miss]).tolist()
            record, since = (miss, 0) if miss < record / 2 else (record, since + 1)
            in_noise = miss < 8 * (noise / self.reg + 8 * tiles.epsilon)
            stalled = since > (30 if in_noise else PATIENCE) or self.steps_left <= 0 or not miss > 0
            # What a unit of missed mass adds to the upper bound: a guess, until it is measured.
            price = (
                price or max(self.mean_cost - value, 0) / 2 + self.reg * math.log(len(b) + 1) / 2
            )
            target = allowed(value + min(miss * price, self.upper - value))
            floor = tiles.shortfall(missed, value) + 8 * noise
            if floor > 0.8 * target and self.ladder.rungs and miss < SETTLED:
                return True
            hopeful = min(miss * price, self.upper - value) <= max(target - floor, floor / 8)
            if not (stalled or (hopeful and step >= next_try)):
                continue
            rounding, repair = self._prove(matrix, point)
            if self._closes(allowed) or self.steps_left <= 0:
                return False
            if stalled or (rounding > 0.8 * allowed(self.upper) and repair < 4 * rounding):
                if stalled or self.ladder.rungs or repair < rounding / 8:
                    return in_noise or not stalled
            price = max(price, 1.2 * repair / miss) if repair < math.inf else 4 * price
            next_try = step + 1 + step // 8
        raise AssertionError("The iterates never end.")

    def _iterates(self, matrix: Gibbs | Fused) -> Iterator[Iterate]:
        g, heat = self.g, self.heat
        if self.options.solver == "dual" and self.sparse_plan is None:
            tiles, miss = self.ladder.tiles, math.inf
            for drawn in epochs(tiles, matrix.a, matrix.b, self.reg, self.random):
                yield (point := evaluate(matrix, drawn, self.reg))
                if not point.miss < 0.8 * miss:  # Batches have stopped paying: take all the rows.
                    break
                miss = float(point.miss)
            if point.miss < SETTLED:
                g, heat = point.next_g, self.reg
        while heat > self.reg:
            if heat > 1.5 * self.reg and self.steps_left > 0:
                g = settle(ascend(matrix, g, heat)).next_g
            heat /= COOLING
        self.heat = self.reg
        yield from ascend(matrix, g, self.reg)

    def _prove(self, matrix: Gibbs | Fused, point: Iterate) -> tuple[float, float]:
        """Keep any better bounds. Return what rounding, and what all else, adds to their width."""
        potentials = point.f, torch.minimum(point.g, point.next_g)  # No column gets too much.
        bounds = entropic_bounds(self.cost, self.ladder.tiles, matrix, potentials, self.reg)
        if bounds.lower > self.lower:
            self.lower, self.potentials = bounds.lower, (on_host(point.f), on_host(point.g))
        if bounds.upper < self.upper:
            self.upper, self.sparse_plan = bounds.upper, None
        return bounds.rounding, bounds.upper - bounds.lower - bounds.rounding
