"""The definitions, written as plainly as possible in float64. Slow, and trusted by reading."""

import numpy as np
import ot
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, rel_entr

METHODS = ["means", "diagonal", "gaussian", "exact", "upper_bound"]  # In increasing order.


def normalised(weights, count):
    weights = np.ones(count) if weights is None else np.asarray(weights, float)
    return weights / weights.sum()


def least_cost(costs, a=None, b=None):
    unit = costs.max() or 1
    a, b = normalised(a, costs.shape[0]), normalised(b, costs.shape[1])
    return unit * float(ot.emd2(a, b, costs / unit, numItermax=10**9))


def class_cost(u, a, v, b, method, p, metric):
    if method == "exact":
        return least_cost(cdist(u, v, metric) ** p, a, b)
    a, b = a / a.sum(), b / b.sum()
    means = np.sum((a @ u - b @ v) ** 2)
    f, g = np.sqrt(a)[:, None] * (u - a @ u), np.sqrt(b)[:, None] * (v - b @ v)
    if method == "diagonal":
        return means + np.sum((np.linalg.norm(f, axis=0) - np.linalg.norm(g, axis=0)) ** 2)
    if method == "upper_bound":
        return means + np.sum(f**2) + np.sum(g**2)
    if method == "gaussian":
        return means + max(np.sum(f**2) + np.sum(g**2) - 2 * np.linalg.norm(f @ g.T, "nuc"), 0)
    return means


def class_costs(a, b, method="gaussian", p=2, metric="euclidean", weights=(None, None)):
    sides = []
    for (x, y), w in zip((a, b), weights, strict=True):
        x, y, w = np.asarray(x, float), np.asarray(y), normalised(w, len(x))
        sides.append([(x[y == label], w[y == label]) for label in np.unique(y)])
    return np.array([[class_cost(*u, *v, method, p, metric) for v in sides[1]] for u in sides[0]])


def row_costs(
    a, b, method="gaussian", p=2, metric="euclidean", feature_weight=1, label_weight=1,
    weights=(None, None),
):  # fmt: skip
    codes = [np.unique(y, return_inverse=True)[1] for _, y in (a, b)]
    labels = class_costs(a, b, method, p, metric, weights)[np.ix_(*codes)]
    return feature_weight * cdist(a[0], b[0], metric) ** p + label_weight * labels


def otdd(a, b, method="gaussian", *, p=2, weights=(None, None), **options):
    return least_cost(row_costs(a, b, method, p, weights=weights, **options), *weights) ** (1 / p)


def label_shift(u, v, p=1, weights=(None, None)):
    return least_cost((np.abs(u[:, None] - v) ** p).sum(axis=2), *weights)


def entropic_plan(costs, reg, a=None, b=None):
    """POT's log-domain Sinkhorn, run to convergence."""
    a, b = normalised(a, costs.shape[0]), normalised(b, costs.shape[1])
    plan = ot.sinkhorn(a, b, costs, reg, "sinkhorn_log", numItermax=10**5, stopThr=1e-11)
    assert np.abs(plan.sum(axis=0) - b).sum() < 1e-9
    return plan


def entropic_cost(costs, reg, a=None, b=None):
    plan = entropic_plan(costs, reg, a, b)
    product = np.outer(plan.sum(axis=1), plan.sum(axis=0))
    return float(np.vdot(plan, costs) + reg * rel_entr(plan, product).sum())


def own_entropic_cost(costs, reg, weights=None):
    """Between a side and itself, where POT's alternation can need millions of steps."""
    weights, f = normalised(weights, len(costs)), np.zeros(len(costs))
    for _ in range(200):
        f = (f - reg * logsumexp((f - costs) / reg, b=weights, axis=1)) / 2
    return 2 * float(weights @ f)


def entropic(costs_between, a, b, reg, debias, weights=(None, None)):
    """`costs_between(a, b, weights)` is the cost matrix of two sides."""
    value = entropic_cost(costs_between(a, b, weights), reg, *weights)
    for side, w in zip((a, b), weights, strict=True) if debias else ():
        value -= own_entropic_cost(costs_between(side, side, (w, w)), reg, w) / 2
    return value


def entropic_otdd(a, b, method="gaussian", *, reg, debias=True, weights=(None, None), **options):
    def costs(a, b, weights):
        return row_costs(a, b, method, weights=weights, **options)

    return entropic(costs, a, b, reg, debias, weights) ** (1 / options.get("p", 2))


def entropic_label_shift(u, v, reg, debias=True, p=1):
    return entropic(lambda u, v, _: (np.abs(u[:, None] - v) ** p).sum(axis=2), u, v, reg, debias)
