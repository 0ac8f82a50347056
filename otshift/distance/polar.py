"""Bures costs in torch, for a GPU: many pairs at once, by matrix products alone.

The sum of the singular values of `M = F F'ᵀ` is `<Q, M>`, where `Q` is the polar factor of `M`.
Newton-Schulz steps approach `Q`, and the bounds hold for whichever `Q` they reach.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from otshift.arrays import EPSILON, Floats, Integers, alike
from otshift.distance.sample import Sample
from otshift.runtime.devices import beside, in_blocks, on_host
from otshift.runtime.progress import stage

STACK_ROWS = 8192
RESOLVED = 1e-7  # Singular values above this share of the Frobenius norm are brought to 1.
RIDGE = 1e-11  # Lets a singular matrix through a Cholesky factorisation, and is paid for.


class Stack(NamedTuple):
    """The factors of some classes' covariances over their traces, padded with zeros."""

    classes: Integers
    factors: Tensor  # (classes, rows, columns)
    errors: Floats  # Bounds on the Bures distance between `FᵀF` and the true matrix.


def stacked_factors(sample: Sample) -> list[Stack]:
    heights = np.minimum(np.bincount(sample.codes), sample.x.shape[1]) * (sample.traces > 0)
    return [_stack(sample, group, heights[group].max()) for group in alike(heights, STACK_ROWS)]


def _stack(sample: Sample, classes: Integers, height: int) -> Stack:
    """A factor is the class's centred rows or, if they outnumber the columns, a Cholesky factor."""
    width = sample.x.shape[1]
    factors = sample.x.new_zeros((len(classes), height, width), dtype=torch.float64)
    counts = np.bincount(sample.codes)[classes]
    for k, factor, count in zip(classes, factors, counts, strict=True):
        blocks = sample.deviations(k, None, np.sqrt(sample.traces[k]))
        if count <= width:
            factor[:count] = torch.cat(list(blocks))
            continue
        for block in blocks:
            factor.addmm_(block.T, block)

    # The squared Bures distance is at most the nuclear norm of the difference (Powers-Størmer).
    tall, errors = np.flatnonzero(counts > width), np.zeros(len(classes))
    if len(tall):
        covariances = factors[beside(tall, factors)]
        covariances.diagonal(dim1=1, dim2=2).mul_(1 + RIDGE).add_(RIDGE / width)
        triangles, failed = torch.linalg.cholesky_ex(covariances)
        factors[beside(tall, factors)] = triangles.mT.nan_to_num(0) * (failed == 0)[:, None, None]
        rounding = np.sqrt(width) * (counts[tall] + width) * EPSILON / 2
        errors[tall] = np.sqrt(2 * RIDGE + rounding + on_host(failed != 0))
    return Stack(classes, factors, errors)


def bures_table(a: Sample, b: Sample, left: list[Stack], right: list[Stack]) -> Floats:
    """Return the lower bound, the estimate and the upper bound for every pair: (3, k, k')."""
    fidelity = np.zeros((3, len(a.classes), len(b.classes)))
    show = stage("class costs", len(left) * len(right))
    for done, (one, other) in enumerate(product(left, right)):

        def fill(part: slice, one: Stack = one, other: Stack = other) -> None:
            products = torch.einsum("aik,bjk->abij", one.factors[part], other.factors)
            norms = on_host(_nuclear_norms(products.flatten(0, 1)))
            fidelity[:, one.classes[part, None], other.classes] = norms.reshape(
                3, *products.shape[:2]
            )

        in_blocks(fill, len(one.classes), len(one.classes))
        show(done + 1)

    traces = a.traces[:, None] + b.traces
    rounding = 4 * (a.x.shape[1] + 64) ** 1.5 * EPSILON * traces
    costs = traces - 2 * np.outer(np.sqrt(a.traces), np.sqrt(b.traces)) * fidelity[::-1]
    moved = _moved(a, left)[:, None] + _moved(b, right)
    lower = np.maximum(np.sqrt(np.maximum(costs[0] - rounding, 0)) - moved, 0) ** 2
    upper = (np.sqrt(np.maximum(costs[2] + rounding, 0)) + moved) ** 2
    return np.array([lower, costs[1].clip(lower, upper), upper])


def _moved(sample: Sample, stacks: list[Stack]) -> Floats:
    errors = np.zeros(len(sample.classes))
    for stack in stacks:
        errors[stack.classes] = stack.errors
    return errors * np.sqrt(sample.traces)


def _nuclear_norms(matrices: Tensor) -> Tensor:
    """Return the lower bound, the estimate and the upper bound for each matrix: (3, matrices).

    No singular value of `Q` exceeds 1, so `<Q, M>` is a lower bound. With `M Qᵀ ≈ L Lᵀ`, the upper
    bound is that of `L (Lᵀ Q)`, which is at most `|L| |Lᵀ Q|`, and of what that leaves of `M`.
    """
    matrices = matrices if matrices.shape[1] <= matrices.shape[2] else matrices.mT
    height, width = matrices.shape[1:]
    sizes = torch.linalg.matrix_norm(matrices)
    matrices = matrices / sizes.clamp(min=1e-150)[:, None, None]
    polar = polar_factors(matrices, RESOLVED)
    symmetric = matrices @ polar.mT
    estimate = symmetric.diagonal(dim1=1, dim2=2).sum(dim=1)
    symmetric.diagonal(dim1=1, dim2=2).add_(10 * RIDGE)
    triangle = torch.linalg.cholesky_ex(symmetric).L.nan_to_num_(0, 0, 0)
    turned, norm = triangle.mT @ polar, torch.linalg.matrix_norm
    rest = norm(torch.baddbmm(matrices, triangle, turned, alpha=-1))
    upper = (norm(triangle) * norm(turned) + height**0.5 * rest).fmin(sizes.new_tensor(height**0.5))
    rounding = 4 * (height + 4) * (width + 4) * EPSILON
    return sizes * torch.stack([estimate * (1 - rounding), estimate, upper * (1 + rounding)])


def polar_factors(matrices: Tensor, resolved: float) -> Tensor:
    """Bring to 1 the singular values that are above `resolved` of their matrix's Frobenius norm.

    Each step stretches `[least, 1]` as far as a cubic can (Chen and Chow, 2014), and leaves no
    value above 1. The matrices should be no taller than wide.
    """
    peaks = matrices.abs().amax(dim=(1, 2), keepdim=True)
    polar = matrices / peaks.masked_fill_(peaks == 0, 1)
    polar /= torch.linalg.matrix_norm(polar, keepdim=True).clamp_(min=1)
    least = resolved
    while least < 1 - resolved:
        floor = max(least, 0.02)  # Or else the largest values would land next to 0.
        gain = (3 / (1 + floor + floor**2)) ** 0.5
        polar = torch.baddbmm(polar, polar @ polar.mT, polar, beta=1.5 * gain, alpha=-0.5 * gain**3)
        least = 1.5 * gain * least - 0.5 * (gain * least) ** 3
    return polar
