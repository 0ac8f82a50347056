"""The class costs of the OTDD between two batches, with gradients."""

from collections.abc import Callable
from functools import cached_property
from itertools import combinations, product

import numpy as np
import torch
from torch import Tensor

from otshift.arrays import Integers, alike
from otshift.data.labels import Coded, as_array, encoded
from otshift.distance.polar import polar_factors
from otshift.nn.batches import Batch
from otshift.nn.distances import squared_euclidean
from otshift.nn.envelope import least_cost
from otshift.runtime.devices import beside

STACK_ROWS = 2048


class Classes:
    """A batch's rows by class."""

    def __init__(self, batch: Batch) -> None:
        if batch.y is None:
            raise ValueError("A batch has no labels. Pass an (x, y) pair, or set label_weight=0.")
        labels = as_array(batch.y)
        if labels.size != len(labels) or (labels.dtype.kind == "f" and (labels % 1 > 0).any()):
            raise ValueError("The OTDD needs one class for each row, such as y.argmax(dim=1).")
        codes = encoded(Coded.of(labels.ravel()))[0]
        self.x, self.codes, self.counts = batch.x, beside(codes, batch.x), np.bincount(codes)
        self.members = np.split(np.argsort(codes, kind="stable"), np.cumsum(self.counts)[:-1])

    @cached_property
    def shares(self) -> Tensor:
        """Each row's weight within each class: (classes, rows)."""
        indicators = torch.nn.functional.one_hot(self.codes).T.to(self.x.dtype)
        return indicators / indicators.sum(dim=1, keepdim=True)

    @cached_property
    def means(self) -> Tensor:
        return self.shares @ self.x

    @cached_property
    def deviations(self) -> Tensor:
        return self.x - self.means[self.codes]

    @cached_property
    def traces(self) -> Tensor:
        return self.shares @ torch.linalg.vecdot(self.deviations, self.deviations)

    @cached_property
    def factors(self) -> list[tuple[Tensor, Tensor]]:
        """Some classes at a time, with their `F` for `FᵀF = Σ`: (classes, rows, columns)."""
        groups = alike(self.counts * (self.counts > 1), STACK_ROWS)
        return [(beside(group, self.x), self._stack(group)) for group in groups]

    def _stack(self, group: Integers) -> Tensor:
        counts = self.counts[group, None]
        rows = np.array([np.resize(self.members[k], counts.max()) for k in group])
        scales = self.x.new_tensor((np.arange(counts.max()) < counts) / np.sqrt(counts))
        factors = self.deviations[beside(rows, self.x)] * scales[..., None]
        if factors.shape[1] <= factors.shape[2]:
            return factors
        return torch.linalg.qr(factors.detach()).Q.mT @ factors  # The gradient lies in that span.

    @cached_property
    def standard_deviations(self) -> Tensor:
        result = torch.zeros_like(self.means)
        for group, factors in self.factors:
            result = result.index_put((group,), torch.linalg.vector_norm(factors, dim=1))
        return result


def from_moments(method: str, a: Classes, b: Classes) -> Tensor:
    """Return the table of any method but `"exact"`."""
    table = squared_euclidean(a.means, b.means)
    if method == "diagonal":
        return table + squared_euclidean(a.standard_deviations, b.standard_deviations)
    if method != "means":
        table = table + a.traces[:, None] + b.traces
    if method == "gaussian":
        for (i, left), (j, right) in product(a.factors, b.factors):
            cross = _nuclear_norms(torch.einsum("aik,bjk->abij", left, right))
            table = table.index_put((i[:, None], j), -2 * cross, accumulate=True)
    return table


def _nuclear_norms(matrices: Tensor) -> Tensor:
    """Each is the largest `<Q, M>` over contractions `Q`, so its gradient is the best `Q`."""
    matrices = matrices if matrices.shape[-2] <= matrices.shape[-1] else matrices.mT
    resolved = 1e-9 if matrices.dtype == torch.float64 else 1e-4
    polar = polar_factors(matrices.detach().flatten(0, 1), resolved)
    return (polar.view(matrices.shape) * matrices).sum(dim=(-2, -1))


def by_transport(
    a: Classes, b: Classes, ground: Callable[[Tensor, Tensor], Tensor], tol: float
) -> Tensor:
    """Return the table of `"exact"`."""
    left, right = (
        side.x[beside(np.concatenate(side.members), side.x)].split(side.counts.tolist())
        for side in (a, b)
    )
    pairs = list(combinations(range(len(left)), 2) if a is b else np.ndindex(len(left), len(right)))
    table = a.x.new_zeros((len(left), len(right)))
    if pairs:
        costs = torch.stack([least_cost(ground(left[i], right[j]), tol) for i, j in pairs])
        table = table.index_put(tuple(beside(np.transpose(pairs), a.x)), costs)
    return table + table.T if a is b else table
