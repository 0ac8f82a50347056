"""What a user would write with POT or geomloss, following the OTDD paper. Nothing is halved."""

import numpy as np
import ot
import torch
from geomloss import SamplesLoss
from scipy.spatial.distance import cdist


def by_class(x, y):
    return [x[y == label].astype(np.float64) for label in np.unique(y)]


def linear_programme(costs):
    return float(ot.emd2([], [], costs.astype(np.float64, copy=False), numItermax=10**10))


def gaussian_table(a, b):
    """One matrix root for each pair of classes, in float64: float32 fails to converge on MNIST."""

    def root(matrix):
        spectrum, basis = torch.linalg.eigh(matrix)
        return basis * spectrum.clip(0) ** 0.5 @ basis.T

    def fit(rows):
        centred = torch.asarray(rows - rows.mean(axis=0))
        return rows.mean(axis=0), centred.T @ centred / len(rows)

    targets, table = [fit(rows) for rows in by_class(*b)], []
    for mean, covariance in map(fit, by_class(*a)):
        half = root(covariance)
        table.append(
            [
                np.sum((mean - m) ** 2)
                + float((covariance + c - 2 * root(half @ c @ half)).trace())
                for m, c in targets
            ]
        )
    return np.array(table)


def exact_table(a, b):
    targets = by_class(*b)
    return np.array([[linear_programme(ot.dist(u, v)) for v in targets] for u in by_class(*a)])


def row_costs(a, b, table):
    costs = ot.dist(a[0], b[0])
    rows, columns = (np.unique(y, return_inverse=True)[1] for _, y in (a, b))
    costs += table[rows[:, None], columns]
    return costs


def with_pot(a, b, table=gaussian_table):
    """The dense network simplex: right, and quadratic in memory."""
    return linear_programme(row_costs(a, b, table(a, b))) ** 0.5


def with_pot_exact(a, b):
    return with_pot(a, b, exact_table)


def with_geomloss(a, b):
    """Sinkhorn with the default annealing, to ε = 0.2, and no debiasing: approximate."""
    costs = torch.from_numpy(row_costs(a, b, gaussian_table(a, b)))[None]
    source, target = (torch.from_numpy(x)[None] for x, _ in (a, b))

    def cost(first, _):  # geomloss also asks for the transpose.
        return costs if first.data_ptr() == source.data_ptr() else costs.mT

    loss = SamplesLoss(cost=cost, blur=0.2**0.5, debias=False, backend="tensorized")
    return float(loss(source, target)) ** 0.5


def label_shift_with_pot(u, v):
    return linear_programme(cdist(u, v, "cityblock"))


def tiled_product(a, b, side=4096):
    """One float32 product of the two feature matrices, tile by tile into one buffer."""
    (x, _), (y, _), out = a, b, np.empty((side, side), np.float32)
    for i in range(0, len(x), side):
        for j in range(0, len(y), side):
            u, v = x[i : i + side], y[j : j + side]
            np.matmul(u, v.T, out=out[: len(u), : len(v)])
