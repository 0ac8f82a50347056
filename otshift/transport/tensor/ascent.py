"""Climbing the semi-dual: Sinkhorn steps, extrapolated, and Newton steps if those are slow."""

import math
from collections.abc import Iterator
from itertools import count, islice
from typing import Any, NamedTuple, SupportsFloat

import torch
from torch import Tensor

from otshift.transport.tensor.gibbs import Gibbs, Heat, Matrix

MEMORY = 12  # Anderson's method combines this many earlier steps.
LEAP = 5  # It goes at most this many heats past a plain step, or further while that pays.
NEWTON_COLUMNS = 3000
COOLING = 3  # From one stage to the next, roughly.
SETTLED = 0.02  # Potentials whose columns miss by less are nearly right.
# For each attempt to anneal: the miss, or else the number of steps, that ends a stage, and how many
# steps the miss then has to halve.
ATTEMPTS = (SETTLED, 30, 60), (1e-5, 200, 400), (1e-8, 2000, math.inf)
REFRESH = 20  # Steps between two looks at the Hessian's diagonal.
MOST_GAIN = 1000


class Iterate(NamedTuple):
    """`f` meets the rows' weights, given `g`. Then `next_g` would meet the columns'."""

    f: Tensor
    g: Tensor
    next_g: Tensor
    value: Tensor  # Of the semi-dual: a lower bound, but for rounding.
    miss: Tensor  # How much mass the columns have too much or too little.


def evaluate(matrix: Matrix, g: Tensor, heat: Heat) -> Iterate:
    f, next_g = matrix.step(g, heat)
    value = torch.linalg.vecdot(matrix.a, f) + torch.linalg.vecdot(matrix.b, g)
    excess = ((g - next_g) / heat).clamp_(max=600).expm1_().abs_()
    return Iterate(f, g, next_g, value, torch.linalg.vecdot(matrix.b, excess))


def ascend(matrix: Matrix, g: Tensor, heat: Heat) -> Iterator[Iterate]:
    """Yield ever better potentials. A leap that loses value is replaced by a plain step."""
    point = evaluate(matrix, g, heat)
    yield point
    yield (point := evaluate(matrix, point.next_g, heat))  # Easy problems end before any leap.
    leaper: _Anderson | _Newton = _Anderson(matrix.b)
    columns, reach = g.shape[-1], torch.full_like(g[..., :1], LEAP)
    epsilon = torch.finfo(matrix.dtype).eps
    size = torch.linalg.vecdot(matrix.b, g.abs()) + point.value.abs()
    noise = 4 * epsilon * heat + 2e-15 * size[..., None]  # Of the value.
    for step in count():
        if step == 20 + columns // 4 and isinstance(matrix, Gibbs) and _suits_newton(matrix):
            leaper = _Newton(matrix)
        elif step % REFRESH == REFRESH - 1 and isinstance(leaper, _Anderson):
            leaper = _Anderson(matrix.b, _gains(matrix, point, heat))
        leap = leaper.leap(point, heat)
        share = (reach * heat / leap.abs().amax(dim=-1, keepdim=True)).clamp(max=1)
        leap = leap * share
        trial = evaluate(matrix, point.next_g + leap.nan_to_num(0), heat)
        lost = ~((point.value - trial.value)[..., None] <= noise)
        leaper.learn(lost)
        reach = torch.where(lost, LEAP, torch.where(share < 1, 1.5 * reach, reach))
        if lost.any():
            trial = evaluate(matrix, torch.where(lost, point.next_g, trial.g), heat)
        point = trial
        yield point


def cool(
    matrix: Matrix, g: Tensor, hottest: Heat, coldest: Heat, resume: Tensor | None = None
) -> Iterator[Iterate]:
    """Anneal from potentials that suit `hottest`, and then yield the iterates at `coldest`.

    Cooling in haste, or skipping it to `resume` from other potentials, can freeze some mass in the
    wrong place. Then it is done again, with more care.
    """
    ratio = hottest / coldest
    stages = math.ceil(math.log(ratio.max() if isinstance(ratio, Tensor) else ratio, COOLING) - 0.4)

    def annealed(g: Tensor, settled: float, most_steps: int) -> Tensor:
        for k in range(stages):
            heat = hottest * (coldest / hottest) ** (k / stages)
            for point in islice(ascend(matrix, g, heat), most_steps):
                if point.miss.max() < settled:
                    break
            g = point.next_g
        return g

    for settled, most_steps, patience in ATTEMPTS:
        start, resume = annealed(g, settled, most_steps) if resume is None else resume, None
        progress = Progress()
        for point in ascend(matrix, start, coldest):
            yield point
            if stages > 0 and progress.idle(point.miss.max()) > patience:
                break


class Progress:
    """Counts the steps since an error last halved."""

    def __init__(self) -> None:
        self.record, self.since = math.inf, 0

    def idle(self, error: SupportsFloat) -> int:
        halved = float(error) < self.record / 2
        self.record, self.since = (float(error), 0) if halved else (self.record, self.since + 1)
        return self.since


def _gains(matrix: Any, point: Iterate, heat: Heat) -> Tensor | None:
    """Return the inverse of the Hessian's diagonal, in units of a plain step.

    A column whose rows send nearly all they have to it gets back most of what a step moves, so it
    needs a far longer one.
    """
    if matrix.symmetric:  # It needs none, and has no `returns`.
        return None
    kept = matrix.returns(point.f, point.g, heat) * ((point.next_g - point.g) / heat).exp()
    return 1 / (1 - kept.nan_to_num(0)).clamp(1 / MOST_GAIN, 1)


def _suits_newton(matrix: Gibbs) -> bool:
    return matrix.kept is not None and matrix.b.shape[-1] <= NEWTON_COLUMNS and not matrix.symmetric


class _Anderson:
    """Guesses the fixed point as the mixture of the latest steps whose residuals cancel best."""

    def __init__(self, b: Tensor, gains: Tensor | None = None) -> None:
        self.gains, self.roots = gains, (b if gains is None else b / gains).sqrt()
        self.history = b.new_zeros((2, *b.shape[:-1], MEMORY, b.shape[-1]))
        self.last: Tensor | None = None
        self.steps = 0

    def leap(self, point: Iterate, heat: Heat) -> Tensor:
        step, extra = (point.next_g - point.g) / heat, torch.zeros_like(point.g)
        if self.gains is not None:  # Damped, and only logarithmic once it is long.
            extra = ((self.gains - 1) * step * 0.7).asinh()
        residual, extra = self.roots * (step + extra), extra * heat
        last, self.last = self.last, torch.stack([residual, point.next_g + extra])
        if last is None:
            return extra
        change = self.last - last
        length = change[0].norm(dim=-1, keepdim=True).clamp_(min=1e-100)
        self.history[..., self.steps % MEMORY, :] = change / length
        self.steps += 1
        residuals, steps = self.history[..., : self.steps, :]
        gram = residuals @ residuals.mT
        gram.diagonal(dim1=-2, dim2=-1).add_(1e-8)
        mixture = torch.linalg.solve_ex(gram, residuals @ residual[..., None]).result
        return extra - (mixture.mT @ steps)[..., 0, :]

    def learn(self, lost: Tensor) -> None:
        self.history *= ~lost[..., None]


class _Newton:
    """Levenberg-Marquardt steps. They cost a matrix product, but weak links do not slow them."""

    def __init__(self, matrix: Gibbs) -> None:
        self.matrix = matrix
        self.damping = torch.ones_like(matrix.b[..., :1])

    def leap(self, point: Iterate, heat: Heat) -> Tensor:
        a, b = self.matrix.a, self.matrix.b
        plan = self.matrix.plan(point.f, point.g, heat).double()
        gradient = b - plan.sum(dim=-2)
        plan /= a.sqrt().clamp_(min=1e-150)[..., None]
        hessian = (plan.mT @ plan.masked_fill_(plan < 1e-100, 0)).neg_()  # A graph's Laplacian.
        diagonal = hessian.diagonal(dim1=-2, dim2=-1).zero_()
        ridge = (self.damping * point.miss[..., None] / LEAP).clamp_(1e-13, 1e3)
        diagonal += ridge * b.clamp(min=1e-150) - hessian.sum(dim=-1)
        factor = torch.linalg.cholesky_ex(hessian).L
        step = heat * torch.cholesky_solve(gradient[..., None], factor)[..., 0]
        return torch.where(b > 0, point.g + step - point.next_g, 0)

    def learn(self, lost: Tensor) -> None:
        self.damping = (self.damping * torch.where(lost, 8, 0.5)).clamp_(min=1e-6)
