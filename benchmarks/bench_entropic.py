"""`reg` and the loss on the CPU, beside the fastest peer that is within the same tolerance."""

from functools import partial

import numpy as np
import pytest
import torch
from baselines import gaussian_table
from entropic_peers import CPU_PEERS, SCALINGS, distance, fastest, row_costs
from geomloss import SamplesLoss

from otshift import otdd, solve_otdd
from otshift.nn import OTDDLoss

PAIRS = {
    "mnist-fashion": ("mnist_train", "fashion_train"),
    "kmnist-emnist": ("kmnist_test", "emnist_a_to_m"),
}


def numbered(data):
    return data[0], np.unique(data[1], return_inverse=True)[1]


@pytest.mark.parametrize("share", [0.1, 0.01])
@pytest.mark.parametrize("rows", [1000, 10_000])
@pytest.mark.parametrize(
    ("pair", "kind"),
    [(pair, "gaussian") for pair in PAIRS]
    + [("mnist-fashion", kind) for kind in ("features", "features-biased")],
)
def test_reg(compare, report, load, pair, kind, rows, share):
    """`reg` is that share of the mean cost. Without labels, the time is the solver's alone."""
    a, b = (numbered(load(name, rows)) for name in PAIRS[pair])
    options = {"label_weight": int(kind == "gaussian"), "debias": kind != "features-biased"}
    sides = [(a, b), (a, a), (b, b)][: 3 if options["debias"] else 1]

    def tables(compute):
        return [compute(*side) if options["label_weight"] else None for side in sides]

    known = tables(lambda *side: np.asarray(solve_otdd(*side, tol=0.01).class_costs))
    reg = share * float(row_costs(a, b, known[0]).mean())
    reference = solve_otdd(a, b, reg=reg, tol=3e-4, **options).lower  # The dual is far closer.
    peers = CPU_PEERS
    if rows > 1000:  # Trying them all would take many minutes, so choose the library on a part.
        u, v = ((x[:1000], y[:1000]) for x, y in (a, b))
        part = distance(CPU_PEERS["POT torch float64"][-1], u, v, known, reg)
        name, _ = fastest(peers, lambda s: distance(s, u, v, known, reg), part)
        peers = {name: peers[name]}
    name, solver = fastest(peers, lambda s: distance(s, a, b, known, reg), reference)

    def peer():
        return distance(solver, a, b, tables(gaussian_table), reg)

    report(f"the peer is {name}, at {next(iter(solver.keywords.items()))}")
    rounds = 1 if options["label_weight"] else 2 if rows > 1000 else 10
    value, _ = compare(
        partial(otdd, a, b, reg=reg, **options), partial(peer), baseline_rounds=rounds
    )
    assert reference <= value <= reference * (1 + 1.1e-3)


@pytest.mark.parametrize("share", [0.1, 0.01])
@pytest.mark.parametrize("rows", [128, 256, 512, 1024])
@pytest.mark.parametrize("pair", PAIRS)
def test_loss(compare, report, load, pair, rows, share):
    """Forward and backward, on features alone, which is all that geomloss knows."""
    x, y = (torch.tensor(load(name, rows)[0], requires_grad=True) for name in PAIRS[pair])
    reg = share * float(torch.cdist(x, y).square().mean().detach())
    reference = otdd(x, y, label_weight=0, reg=reg, tol=1e-7)

    def step(loss):
        value = loss(x, y)
        torch.autograd.grad(value, (x, y))
        return float(value.detach())

    def geomloss(scaling):
        halved = SamplesLoss(blur=(reg / 2) ** 0.5, scaling=scaling, backend="tensorized")
        return step(lambda x, y: (2 * halved(x, y)).sqrt())

    ours = partial(step, OTDDLoss(label_weight=0, reg=reg))
    error = abs(ours() / reference - 1)
    peers = {"geomloss": (*SCALINGS, 0.99)}
    scalings = [fastest(peers, geomloss, reference, tol)[1] or 0.99 for tol in (1e-3, error)]
    report(f"error {error:.1e}; geomloss to 1e-3, and to that, at scalings {scalings}")
    compare(ours, *(partial(geomloss, s) for s in scalings), rounds=20, baseline_rounds=20)
    assert error <= 1e-3
