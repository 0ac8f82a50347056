"""The quickest scripts that we could write on POT and QuaPy. They check and prove nothing."""

from itertools import combinations

import numpy as np
import ot
from scipy import sparse
from scipy.spatial.distance import cdist


def least_cost(costs, a=(), b=()):
    return float(
        ot.emd2(np.array(a), np.array(b), costs.astype(float, copy=False), numItermax=10**10)
    )


def factor(rows):
    """Return `F`, with `FᵀF` the covariance and as few rows as possible."""
    centred = (rows - rows.mean(axis=0)) / len(rows) ** 0.5
    return centred if len(rows) <= rows.shape[1] else np.linalg.qr(centred, mode="r")


def bures(left, right):
    """Stack the factors of each height, and take roots of the eigenvalues of Gram matrices."""

    def stacks(factors):
        heights = np.array([len(f) for f in factors])
        groups = (np.flatnonzero(heights == height) for height in set(heights))
        return [(group, np.array([factors[k] for k in group])) for group in groups]

    table = np.add.outer(*([np.vdot(f, f) for f in side] for side in (left, right)))
    for columns, v in stacks(right):
        for rows, u in stacks(left):
            products = np.tensordot(u, v, (2, 2)).swapaxes(1, 2)
            grams = products @ products.mT if u.shape[1] <= v.shape[1] else products.mT @ products
            table[np.ix_(rows, columns)] -= 2 * (np.linalg.eigvalsh(grams).clip(0) ** 0.5).sum(-1)
    return table


def otdd(a, b, method="gaussian", label_weight=1, p=2, metric="euclidean"):
    x, other = (side[0].toarray() if sparse.issparse(side[0]) else side[0] for side in (a, b))
    if not label_weight and x.shape[1] == 1:
        return float(
            ot.wasserstein_1d(x.ravel().astype(float), other.ravel().astype(float), p=p)
        ) ** (1 / p)
    x, other = x.astype(float), other.astype(float)
    costs = ot.dist(x, other) if metric == "euclidean" else ot.dist(x, other, metric)
    if (metric, p) in [("euclidean", 1), ("cosine", 2)]:
        costs = np.sqrt(costs) if p == 1 else costs**2
    if label_weight:
        codes = [np.unique(y, return_inverse=True)[1] for _, y in (a, b)]
        left, right = ([np.flatnonzero(y == k) for k in range(y.max() + 1)] for y in codes)
        if method == "exact":
            table = np.array([[least_cost(costs[np.ix_(i, j)]) for j in right] for i in left])
        else:
            left, right = [x[i] for i in left], [other[j] for j in right]
            table = ot.dist(*(np.array([r.mean(axis=0) for r in side]) for side in (left, right)))
        if method == "gaussian":
            table += bures(list(map(factor, left)), list(map(factor, right)))
        costs += table[codes[0]][:, codes[1]]
    return max(least_cost(costs), 0) ** (1 / p)


def label_shift(u, v):
    if u.ndim == v.ndim == 1:
        classes, codes = np.unique(np.concatenate([u, v]), return_inverse=True)
        shares = (
            np.bincount(c, minlength=len(classes)) / len(c) for c in np.split(codes, [len(u)])
        )
        return least_cost(2 - 2 * np.eye(len(classes)), *shares)
    if u.ndim == 1:
        return least_cost(2 - 2 * v.T, np.bincount(u, minlength=v.shape[1]) / len(u))
    if u.shape[1] == 2:
        return 2 * float(ot.wasserstein_1d(u[:, 0], v[:, 0]))
    return least_cost(cdist(u, v, "cityblock"))


def pairwise(datasets):
    return sum(otdd(a, b) for a, b in combinations(datasets, 2))


def rank_sources(target, sources):
    return min(otdd(source, target) for source in sources)


def permutation_test(a, b, n_permutations):
    (x, y), random = map(np.concatenate, zip(a, b, strict=True)), np.random.default_rng(0)
    for _ in range(n_permutations):
        otdd(*((x[rows], y[rows]) for rows in np.split(random.permutation(len(y)), [len(a[1])])))
    return otdd(a, b)


def estimate_priors(source, target, classifier=None):
    """QuaPy's adjusted count of probabilities, which cross-fits as otshift does."""
    from quapy.method.aggregative import PACC
    from sklearn.base import clone
    from sklearn.linear_model import LogisticRegression

    return float(PACC(clone(classifier or LogisticRegression())).fit(*source).predict(target)[0])
