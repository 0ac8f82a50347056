"""Differentiable distances between all the rows of two batches."""

import torch
from torch import Tensor


def squared_euclidean(x: Tensor, y: Tensor) -> Tensor:
    centre = y.detach().mean(dim=0)  # Or else a common offset would cancel the product's digits.
    u = x - centre
    v = u if y is x else y - centre
    norms = torch.linalg.vecdot(u, u)[:, None] + torch.linalg.vecdot(v, v)
    return torch.addmm(norms, u, v.T, alpha=-2)


def euclidean(x: Tensor, y: Tensor) -> Tensor:
    """A root would double the digits that a product loses, so this one is taken in float64."""
    return root(squared_euclidean(x.double(), y.double()), 2).to(x.dtype)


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
