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
from otshift.transport.tensor.ascent import SETTLED, Iterate, Progress, cool, evaluate
from otshift.transport.tensor.entropic_bounds import entropic_bounds, entropy
from otshift.transport.tensor.gibbs import Matrix
from otshift.transport.tensor.gibbs_plan import GibbsPlan
from otshift.transport.tensor.ladder import Ladder
from otshift.transport.tensor.matrices import matrix_of
from otshift.transport.tensor.passes import softmin
from otshift.transport.tensor.start import Allowed, coarse_start
from otshift.transport.tensor.stochastic import epochs
from otshift.transport.tensor.tiles import ALL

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
        self.cost, self.a, self.b, self.reg = cost, a, b, reg
        self.options, self.symmetric = options, symmetric
        self.random = np.random.default_rng(options.seed)
        self.steps_left = math.inf if options.max_iter is None else options.max_iter
        precise = len(a) * len(b) <= SMALL or min(a.min(), b.min()) < LIGHT
        self.ladder = Ladder(cost.in_tensors(), Precision.DOUBLE if precise else Precision.HALF)
        self.lower, self.upper = 0.0, self.ladder.tiles.largest  # That of the plan `a b`.
        self.potentials = np.zeros_like(a), np.zeros_like(b)  # Those of the plan.
        self.sparse_plan: csr_array | None = None  # If such a plan gave the upper bound.
        own = cost.table.diagonal()[cost.row_class] / 2 if symmetric else np.zeros_like(b)
        self.g, self.heat = self._tensor(own), reg  # The heat that `g` suits.
        self.guess = self.mean_cost = self.upper  # Until `begin` has better.
        self.resume: Tensor | None = None  # Potentials that are nearly right at `reg`.
        self.hint: Tensor | None = None  # Ones that may be.

    def begin(self, allowed: Allowed) -> float:
        """Start from the problem of a sample, and return its value."""
        problem = self.cost, self.ladder.tiles, self.a, self.b
        start = coarse_start(*problem, self.reg, allowed, self.random, self.options.max_iter)
        self.g, self.heat, self.guess, self.mean_cost = start
        return max(self.guess, 0)

    def consider(self, own_a: "Entropic", own_b: "Entropic") -> None:
        """If the two sides nearly coincide, plan to start from one side's potentials with itself.

        From any other start, the faint links between such clouds would take thousands of steps.
        """
        own, other = (own_a, own_b) if self.flipped else (own_b, own_a)
        if (len(other.b), len(own.b)) != self.cost.shape:
            return
        f, g = (np.mean(side.potentials, axis=0) for side in (other, own))
        rows = self.random.choice(len(self.a), 64, p=self.a)
        tiles = self.ladder.tiles.take(self._tensor(rows), ALL)
        matching = softmin(tiles, self._tensor(g), self._tensor(self.b), self.reg)
        if abs(float(matching.mean()) - f[rows].mean()) < 2 * self.reg + self._rounding():
            self.hint = self._tensor(g)

    def narrow(self, allowed: Allowed, unregularised: Callable[[], Solution] | None = None) -> None:
        """Narrow the interval to what is allowed, or else as far as it will go.

        Where `reg` is too small to matter, the `unregularised` solution is a short cut.
        """
        stage("Sinkhorn steps", 1)
        if unregularised and self.reg < min(self.heat, allowed(self.guess)):
            self._adopt(unregularised(), allowed)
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

    def _rounding(self) -> float:
        """Return about what the present tiles add to the width, whatever the plan."""
        tiles, a, b = self.ladder.tiles, self._tensor(self.a), self._tensor(self.b)
        missed = float(a @ tiles.left.errors + b @ tiles.right.errors)
        return tiles.shortfall(missed, 0) + 8 * tiles.epsilon * tiles.largest

    def _tensor(self, values: np.ndarray) -> Tensor:
        return as_tensor(values, self.ladder.cost.x.device)

    def _adopt(self, solution: Solution, allowed: Allowed) -> None:
        """Entropy only adds to the least cost, and adds little to that of a sparse plan."""
        plan, f, g = solution.plan, solution.f, solution.g
        if self.flipped:
            plan, f, g = plan.transposed(), g, f
        matrix = csr_array((plan.masses, plan[:2]), self.cost.shape)  # Adds up repeated arcs.
        matrix.eliminate_zeros()
        rows, columns = matrix.tocoo().coords
        plan = Plan(rows, columns, matrix.data)
        upper = solution.upper + self.reg * entropy(plan, self.a, self.b)
        self.lower, self.potentials = solution.lower, (f, g)
        if upper < self.upper:
            self.upper, self.sparse_plan = upper, matrix
        if self.reg < 2 * allowed(self.upper):
            self.resume = self._tensor(g)

    def _climb(self, allowed: Allowed) -> bool:
        """Ascend with the present tiles. Return whether more precise ones could do better."""
        tiles, a, b = self.ladder.tiles, self._tensor(self.a), self._tensor(self.b)
        noise, single = tiles.epsilon * tiles.largest, tiles.table.dtype == torch.float32
        if single and noise > self.reg / 8:
            return True
        cooling = self.resume is None and self.heat > self.reg
        matrix = matrix_of(tiles, a, b, symmetric=self.symmetric, cooling=cooling)
        progress, next_proof, fixed = Progress(), 0, self._rounding()
        price = 0.0  # What a unit of missed mass adds to the upper bound. A guess, until measured.
        for step, point in enumerate(self._iterates(matrix)):
            value, miss = torch.stack([point.value, point.miss]).tolist()
            self.steps_left -= 1
            if miss < SETTLED:  # Good enough to go on from, with other tiles or a tighter goal.
                self.resume = point.next_g
            price = price or (max(self.mean_cost - value, 0) + self.reg * math.log(len(b) + 1)) / 2
            excess = min(miss * price, self.upper - value)
            target, floor = allowed(value + excess), fixed + tiles.shortfall(0, value)
            if floor > 0.8 * target and self.ladder.rungs and miss < SETTLED:
                return True

            in_noise = miss < 64 * tiles.epsilon + single * 8 * noise / self.reg
            stalled = not miss > 0 or progress.idle(miss) > (30 if in_noise else PATIENCE)
            hopeful = step >= next_proof and excess <= max(target - floor, floor / 8)
            if not (hopeful or stalled or self.steps_left <= 0):
                continue
            rounding, rest = self._prove(matrix, point)
            if self._closes(allowed) or self.steps_left <= 0:
                return False
            at_limit = rest < rounding * (4 if self.ladder.rungs else 1 / 8)
            if at_limit and rounding > 0.8 * allowed(self.upper):
                return True
            if stalled:
                return single or in_noise
            price = max(price, 1.2 * rest / miss) if rest < math.inf else 4 * price
            next_proof = step + 1 + step // 8
        raise AssertionError("The iterates never end.")

    def _iterates(self, matrix: Matrix) -> Iterator[Iterate]:
        hint, self.hint = self.hint, None
        if hint is not None and evaluate(matrix, hint, self.reg).miss < SETTLED:
            self.resume = hint
        if self.resume is None and self.options.solver == "dual":
            miss = math.inf
            for drawn in epochs(self.ladder.tiles, matrix.a, matrix.b, self.reg, self.random):
                yield (point := evaluate(matrix, drawn, self.reg))
                if not point.miss < 0.8 * miss:  # Batches have stopped paying: take all the rows.
                    break
                miss = float(point.miss)
        yield from cool(matrix, self.g, self.heat, self.reg, self.resume)

    def _prove(self, matrix: Matrix, point: Iterate) -> tuple[float, float]:
        """Keep any better bounds. Return what rounding, and what all else, adds to their width."""
        potentials = point.f, torch.minimum(point.g, point.next_g)  # No column gets too much.
        bounds = entropic_bounds(self.cost, self.ladder.tiles, matrix, potentials, self.reg)
        self.lower = max(self.lower, bounds.lower)
        if bounds.upper < self.upper:
            self.upper, self.sparse_plan = bounds.upper, None
            self.potentials = on_host(point.f), on_host(point.g)
        return bounds.rounding, bounds.upper - bounds.lower - bounds.rounding
