"""`otdd` on a GPU. The features are there already, unless a benchmark says otherwise."""

from functools import partial

import numpy as np
import pytest
import torch
from entropic_peers import SCALINGS, distance, fastest, flash_sinkhorn, geomloss, row_costs

from otshift import label_shift, otdd, solve_otdd
from otshift.nn import OTDDLoss

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"),
]

PAIRS = {
    "mnist-fashion": ("mnist_train", "fashion_train"),
    "fashion-kmnist": ("fashion_train", "kmnist_test"),
}


@pytest.fixture
def on_gpu(load):
    def move(name, rows=None):
        x, y = load(name, rows)
        return torch.tensor(x).cuda(), torch.tensor(np.unique(y, return_inverse=True)[1]).cuda()

    return move


def gaussian_table(a, b):
    """One matrix root for each class of `a`, and a batch of eigenvalues for each pair's trace."""

    def fit(x, y):
        groups = [x[y == k].double() for k in range(int(y.max()) + 1)]
        means = torch.stack([rows.mean(dim=0) for rows in groups])
        return means, torch.stack([rows.T.cov(correction=0) for rows in groups])

    (means, covariances), (other_means, others) = fit(*a), fit(*b)
    spectra, bases = torch.linalg.eigh(covariances)
    roots = (bases * spectra.clamp(min=0).sqrt()[:, None]) @ bases.mT
    cross = torch.linalg.eigvalsh(roots[:, None] @ others @ roots[:, None]).clamp(min=0).sqrt()
    traces = torch.einsum("kii->k", covariances)[:, None] + torch.einsum("kii->k", others)
    return (torch.cdist(means, other_means) ** 2 + traces - 2 * cross.sum(dim=2)).float()


def half_product(a, b):
    """One float16 product of the two feature matrices, tile by tile."""
    x, y = a[0].half(), b[0].half()
    for rows in x.split(max(2**30 // len(y), 128)):
        rows @ y.T
    torch.cuda.synchronize()


def peak_gigabytes(call):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    value = call()
    return value, (torch.cuda.max_memory_allocated() - before) / 1e9


def tuned(solver, a, b, table, reference, report):
    """Return the peer's quickest setting within 0.1% of the unregularised distance."""
    peers = {
        reg: [partial(solver, reg=reg, scaling=scaling) for scaling in SCALINGS]
        for reg in (0.01, 0.03, 0.1, 0.2)
    }

    def run(setting):
        return setting(a, b, table) ** 0.5

    run(peers[0.1][0])  # Compiles and tunes its kernels.
    _, setting = fastest(peers, run, reference)
    report(f"{solver.__name__} needs {setting.keywords}")
    return setting


@pytest.mark.parametrize("pair", PAIRS)
def test_beside_geomloss(compare, report, on_gpu, pair):
    a, b = (on_gpu(name, 20_000) for name in PAIRS[pair])
    reference = otdd(a, b, tol=1e-4)
    setting = tuned(geomloss, a, b, gaussian_table(a, b), reference, report)

    def with_geomloss():
        return setting(a, b, gaussian_table(a, b)) ** 0.5

    value, _ = compare(partial(otdd, a, b), partial(with_geomloss), baseline_rounds=2)
    assert value == pytest.approx(reference, rel=1e-3)


@pytest.mark.parametrize("rows", [20_000, 60_000])
@pytest.mark.parametrize("pair", PAIRS)
def test_the_outer_solve(compare, report, on_gpu, pair, rows):
    pytest.importorskip("flash_sinkhorn")
    a, b = (on_gpu(name, rows) for name in PAIRS[pair])
    reference = solve_otdd(a, b, tol=1e-4)
    table = torch.tensor(np.asarray(reference.class_costs)).float().cuda()
    solvers = [flash_sinkhorn, geomloss][: 2 if rows == 20_000 else 1]
    peers = [partial(tuned(s, a, b, table, reference.upper, report), a, b, table) for s in solvers]
    compare(partial(otdd, a, b, class_costs=reference.class_costs), *peers, baseline_rounds=3)


@pytest.mark.parametrize("share", [0.1, 0.01])
def test_reg(compare, report, on_gpu, share):
    pytest.importorskip("flash_sinkhorn")
    a, b = on_gpu("mnist_train", 20_000), on_gpu("fashion_train", 20_000)
    table = gaussian_table(a, b)
    reg = share * float(row_costs(a, b, table).mean())
    ours = partial(otdd, a, b, class_costs=table, reg=reg, debias=False)
    reference, peers = ours(tol=1e-5), []
    for solver in (flash_sinkhorn, geomloss):
        settings = [partial(solver, scaling=scaling) for scaling in SCALINGS]
        _, setting = fastest({"": settings}, lambda s: distance(s, a, b, [table], reg), reference)
        peers.append(partial(setting, a, b, table, reg))
    compare(ours, *peers, baseline_rounds=3)


@pytest.mark.parametrize(
    "options",
    [{}, {"solver": "lp"}, {"method": "exact"}, {"reg": 2.7}, {"tol": 1e-5}],
    ids=["default", "lp", "exact", "reg", "tight"],
)
def test_all_of_mnist_and_fashion(compare, report, on_gpu, options):
    data = on_gpu("mnist_train"), on_gpu("fashion_train")
    report(f"{peak_gigabytes(partial(otdd, *data, **options))[1]:.2f} GB above the inputs")
    calls = partial(otdd, *data, **options), partial(half_product, *data)
    compare(*calls, rounds=1 if options else 3, baseline_rounds=3)


def test_from_numpy_arrays(compare, load):
    compare(partial(otdd, load("mnist_train"), load("fashion_train"), device="cuda"))


@pytest.mark.parametrize("name", ["mnist_train", "fashion_train"])
def test_two_halves_of_one_set(compare, on_gpu, name):
    x, y = on_gpu(name)
    compare(partial(otdd, (x[::2], y[::2]), (x[1::2], y[1::2])), rounds=2)


def test_a_million_rows(compare, report, on_gpu):
    """Each image is drawn about 17 times, with noise of its own."""
    random = torch.Generator("cuda").manual_seed(0)

    def enlarged(x, y):
        rows = torch.randint(len(x), (10**6,), generator=random, device="cuda")
        return x[rows] + 0.1 * torch.randn(10**6, 784, generator=random, device="cuda"), y[rows]

    data, peaks = [enlarged(*on_gpu(name)) for name in PAIRS["mnist-fashion"]], []

    def run():
        value, peak = peak_gigabytes(partial(otdd, *data))
        peaks.append(peak)
        return value

    compare(run, partial(half_product, *data), rounds=1)
    report(f"{peaks[0]:.1f} GB above the inputs")


@pytest.mark.parametrize("fused", ["1", "0"])
def test_label_shift(compare, monkeypatch, fused):
    monkeypatch.setenv("OTSHIFT_FUSE_DIFFERENCES", fused)
    random = np.random.default_rng(0)
    u, v = (random.dirichlet(np.full(10, alpha), 60_000) for alpha in (0.05, 0.2))
    compare(partial(label_shift, u, v, device="cuda"), partial(label_shift, u, v), rounds=2)


@pytest.mark.parametrize("rows", [128, 1024])
def test_loss(compare, on_gpu, rows):
    a, b = (on_gpu(name, rows) for name in PAIRS["mnist-fashion"])

    def step(**options):
        value = OTDDLoss(reg=2.7, **options)((a[0].requires_grad_(), a[1]), b)
        value.backward()
        return value.item()

    compare(step, partial(step, label_weight=0), rounds=10, baseline_rounds=10)
