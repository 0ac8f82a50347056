"""Entropic transport with POT, geomloss and flash-sinkhorn, each told the least work that will do.

None of them knows its error. So each is run at rising effort, off the clock, until it is within the
tolerance of a reference value, and only that setting is timed.
"""

import time
import warnings
from functools import partial

import numpy as np
import ot
import torch
from geomloss import SamplesLoss

STEPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
SCALINGS = (0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97)


def row_costs(a, b, table):
    """`a` and `b` are features and class numbers, in numpy or in torch."""
    costs = ot.dist(a[0], b[0])
    if table is not None:
        costs += table[a[1]][:, b[1]]
    return costs


def pot(a, b, table, reg, steps, convert):
    """Sinkhorn's scaling, which is several times faster than POT's log-domain form."""
    a, b = ((convert(x), y) for x, y in (a, b))
    costs = row_costs(a, b, None if table is None else convert(table))
    u, v = (convert(np.full(count, 1 / count)) for count in costs.shape)
    with warnings.catch_warnings(action="ignore"):
        log = ot.sinkhorn(u, v, costs, reg, numItermax=steps, stopThr=0, log=True)[1]
        sides = (log["u"] / u, log["v"] / v)
        return reg * sum(np.log(np.asarray(side, float)).mean() for side in sides)


def geomloss(a, b, table, reg, scaling):
    a, b = ((torch.as_tensor(x), y) for x, y in (a, b))
    costs = row_costs(a, b, None if table is None else torch.as_tensor(table).to(a[0]))[None]
    sides = iter([costs, costs.mT])  # It asks for the matrix, and then for its transpose.
    loss = SamplesLoss(
        cost=lambda *_: next(sides), blur=reg**0.5, scaling=scaling, debias=False,
        backend="tensorized",
    )  # fmt: skip
    return float(loss(a[0][None], b[0][None]))


def flash_sinkhorn(a, b, table, reg, scaling):
    from flash_sinkhorn import SamplesLoss

    loss = SamplesLoss(blur=reg**0.5, scaling=scaling, label_cost_matrix=table, lambda_y=1.0)
    return float(loss(a[0], b[0], label_x=a[1], label_y=b[1]))


CPU_PEERS = {
    **{
        f"POT {name} {dtype}": [
            partial(pot, steps=steps, convert=partial(xp.asarray, dtype=getattr(xp, dtype)))
            for steps in STEPS
        ]
        for name, xp in (("numpy", np), ("torch", torch))
        for dtype in ("float64", "float32")
    },
    "geomloss": [partial(geomloss, scaling=scaling) for scaling in SCALINGS],
}


def distance(solver, a, b, tables, reg):
    """With three tables, between `a` and `b` and within each, the value is debiased."""
    terms = zip(((a, b), (a, a), (b, b)), tables, (1, -0.5, -0.5), strict=False)
    value = sum(sign * solver(*pair, table, reg) for pair, table, sign in terms)
    return value**0.5 if value > 0 else np.nan


def fastest(peers, run, reference, tol=1e-3):
    """Return the name and setting that reach `reference` soonest when `run` is called on them."""
    best, winner = np.inf, (None, None)
    for name, settings in peers.items():
        for setting in settings:
            start = time.perf_counter()
            error = abs(run(setting) / reference - 1)
            seconds = time.perf_counter() - start
            if error <= tol and seconds < best:
                best, winner = seconds, (name, setting)
            if error <= tol or seconds > 1.5 * best or not np.isfinite(error):
                break
    return winner
