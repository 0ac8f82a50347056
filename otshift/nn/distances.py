"""Differentiable distances between all the rows of two batches."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from otshift.runtime.devices import plain_precision
from otshift.transport.tensor.tiles import product


class _SquaredEuclidean(torch.autograd.Function):
    """Written out, the backward pass of a batch against itself takes one product and not two."""

    @staticmethod
    def forward(context: Any, x: Tensor, y: Tensor | None) -> Tensor:
        centre = x.mean(dim=0)  # Or else a common offset would cancel the product's digits.
        u = x - centre
        v = u if y is None else y - centre
        context.save_for_backward(u, v)
        context.own = y is None
        matrix = product(u, v)
        torch.add(torch.linalg.vecdot(v, v), matrix, alpha=-2, out=matrix)
        matrix.add_(torch.linalg.vecdot(u, u)[:, None])
        return matrix.fill_diagonal_(0) if y is None else matrix

    @staticmethod
    @once_differentiable
    def backward(context: Any, masses: Tensor) -> tuple[Tensor | None, ...]:
        def pull(masses: Tensor, u: Tensor, v: Tensor) -> Tensor:
            with plain_precision():
                return (
                    product(masses, v.T).addcmul_(masses.sum(dim=1)[:, None], u, value=-1).mul_(-2)
                )

        (u, v), (to_x, to_y) = context.saved_tensors, context.needs_input_grad
        if context.own:
            return pull(masses + masses.T, u, u), None
        return pull(masses, u, v) if to_x else None, pull(masses.T, v, u) if to_y else None


def squared_euclidean(x: Tensor, y: Tensor) -> Tensor:
    return _SquaredEuclidean.apply(x, None if y is x else y)  # type: ignore[no-untyped-call]


def euclidean(x: Tensor, y: Tensor) -> Tensor:
    """A root would double the digits that a product loses, so this one is taken in float64."""
    u = x.double()
    return root(squared_euclidean(u, u if y is x else y.double()), 2).to(x.dtype)


def cosine(x: Tensor, y: Tensor) -> Tensor:
    """A row of zeros, which a ReLU can give, is at 1 from every row."""
    return 1 - _directions(x) @ _directions(y).T


def manhattan(u: Tensor, v: Tensor) -> Tensor:
    return torch.cdist(u, v, 1)


def kullback_leibler(u: Tensor, v: Tensor) -> Tensor:
    """`KL(u | v)`. Probabilities count as at least 1e-12 inside the logarithms."""
    log_u, log_v = u.clamp(min=1e-12).log(), v.clamp(min=1e-12).log()
    return torch.linalg.vecdot(u, log_u)[:, None] - u @ log_v.T


def root(values: Tensor, power: float) -> Tensor:
    """Return `values ** (1 / power)`. At 0 and below, it is 0 and has no gradient."""
    flat = values <= 0
    return values.masked_fill(flat, 1).pow(1 / power).masked_fill(flat, 0)


def _directions(x: Tensor) -> Tensor:
    lengths = torch.linalg.vector_norm(x, dim=1, keepdim=True)
    return x / lengths.masked_fill(lengths == 0, 1)
