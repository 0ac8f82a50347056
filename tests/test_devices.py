"""The unregularised problem in torch: `solver="sinkhorn"`, `device=`, and tensors on a GPU."""

import pickle

import numpy as np
import oracle
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from problems import assert_proves, blobs, datasets, probabilities, spread

from otshift import ConvergenceError, Dataset, label_shift, otdd, solve_label_shift, solve_otdd
from otshift.data import dataset, features
from otshift.distance import polar
from otshift.distance.sample import Sample
from otshift.transport.lp import multiscale
from otshift.transport.tensor import entropic, tiles

A, B = blobs(0, 400, 24), blobs(1, 310, 24, classes=5)
GPU_CODE = ["as on a GPU", pytest.param("cuda", marks=pytest.mark.cuda)]


@pytest.mark.parametrize("solver", ["auto", "lp", "sinkhorn"])
@pytest.mark.parametrize("method", oracle.METHODS)
def test_every_solver_gives_the_same_proof(device, method, solver):
    result = solve_otdd(A, B, method, solver=solver, device=device)
    costs, (f, g), plan = oracle.row_costs(A, B, method), result.potentials, result.plan.toarray()
    assert_proves(result, oracle.least_cost(costs) ** 0.5, spread(A, B))
    assert (f[:, None] + g <= costs + 1e-9).all()
    assert np.vdot(plan, costs) <= result.upper**2 * (1 + 1e-12)
    np.testing.assert_allclose(plan.sum(axis=1), 1 / 400, rtol=1e-9)
    np.testing.assert_allclose(plan.sum(axis=0), 1 / 310, rtol=1e-9)


def test_rounding_closes_an_ordinary_problem_without_the_simplex(device, monkeypatch):
    monkeypatch.delattr(multiscale, "solve_multiscale")
    result = solve_otdd(A, B, solver="sinkhorn", device=device)
    assert_proves(result, oracle.otdd(A, B), spread(A, B))


@given(datasets(), st.sampled_from(["gaussian", "exact"]))
def test_awkward_small_problems(device, sides, method):
    result = solve_otdd(*sides, method, solver="sinkhorn", device=device)
    assert_proves(result, oracle.otdd(*sides, method), spread(*sides))


@pytest.mark.parametrize("solver", ["auto", "sinkhorn"])
@pytest.mark.parametrize("kind", ["plane", "ties", "itself", "offset", "huge", "tiny", "lopsided"])
def test_awkward_clouds(device, solver, kind):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(900, 20)), random.normal(size=(850, 20))
    x, y = {
        "plane": (x[:, :2], y[:, :2]),
        "ties": (x > 0, y > 0),
        "itself": (x, x[::-1]),
        "offset": (x + 1e7, y + 1e7),
        "huge": (x * 1e30, y * 1e30),
        "tiny": (x * 1e-30, y * 1e-30),
        "lopsided": (x[:3], y),
    }[kind]
    a, b = ((z.astype(float), np.zeros(len(z))) for z in (x, y))
    result = solve_otdd(a, b, label_weight=0, solver=solver, device=device)
    assert_proves(result, oracle.otdd(a, b, "means", label_weight=0), spread(a, b))


@pytest.mark.parametrize(("metric", "p"), [("euclidean", 1), ("cosine", 1), ("cosine", 2)])
def test_metrics_and_powers(device, metric, p):
    result = solve_otdd(A, B, "exact", metric=metric, p=p, solver="sinkhorn", device=device)
    assert_proves(result, oracle.otdd(A, B, "exact", metric=metric, p=p), spread(A, B))


@pytest.mark.parametrize("solver", ["auto", "lp", "sinkhorn"])
@pytest.mark.parametrize("p", [1, 2, 3])
def test_label_shift(device, solver, p):
    u, v = probabilities(0, 400, 10), probabilities(1, 300, 10, 0.1)
    result = solve_label_shift(u, v, p=p, solver=solver, device=device)
    assert_proves(result, oracle.label_shift(u, v, p))


def test_stopping_early_raises_with_the_interval(device):
    with pytest.raises(ConvergenceError) as caught:
        otdd(A, B, solver="sinkhorn", max_iter=1, device=device)
    assert caught.value.lower <= oracle.otdd(A, B) <= caught.value.upper


@pytest.mark.parametrize("device", GPU_CODE, indirect=True)
@pytest.mark.parametrize("columns", [1, 12, 90])
def test_bures_bounds_hold_before_any_refinement(device, columns):
    a, b = (blobs(seed, columns=columns, sizes=[1, 2, 30, 31, 200]) for seed in (0, 1))
    a[0][:, ::3], b[0][:, 1::4] = 1, 2
    a[0][:, -1] = a[0][:, columns // 2]
    samples = [Sample.of(Dataset(*side), device + ":0") for side in (a, b)]
    lower, value, upper = polar.bures_table(*samples, *map(polar.stacked_factors, samples))
    exact = oracle.class_costs(a, b) - oracle.class_costs(a, b, "means")
    assert (lower - 1e-12 <= exact).all()
    assert (exact <= upper + 1e-12).all()
    assert (upper - lower).max() <= 1e-4 * exact.max()
    np.testing.assert_allclose(value, exact, atol=1e-5 * exact.max())


@pytest.mark.parametrize("method", ["gaussian", "exact"])
def test_a_dataset_is_at_zero_from_itself(device, method):
    shuffled = tuple(part[np.random.default_rng(0).permutation(400)] for part in A)
    assert otdd(A, shuffled, method, device=device) <= 1e-6 * spread(A)


@pytest.mark.parametrize("device", GPU_CODE, indirect=True)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
def test_tensors_stay_where_they_are(device, dtype, monkeypatch):
    if device == "cpu":
        for module in (features, dataset):
            monkeypatch.setattr(
                module, "device_of", lambda x: "cpu:0" if torch.is_tensor(x) else "cpu"
            )
    x = torch.tensor(4 * A[0], device=device).to(dtype).reshape(400, 4, 6)
    data = Dataset(x, torch.tensor(A[1], device=device))
    assert data.x.device == x.device
    assert (data.device, data.row_shape) == (f"{device}:0", (4, 6))
    assert dtype != torch.float32 or data.x.data_ptr() == x.data_ptr()
    for copy in (data, pickle.loads(pickle.dumps(data))):
        assert_proves(solve_otdd(copy, B), oracle.otdd((data.x.cpu().numpy(), A[1]), B), 4)

    data.x[:2] = data.x[:2].flip(1)
    assert_proves(solve_otdd(data, B), oracle.otdd((data.x.cpu().numpy(), A[1]), B), 4)
    data.x[7, 2] = torch.nan
    with pytest.raises(ValueError, match="row 7 has nan in column 2"):
        otdd(data, B)


@pytest.mark.cuda
@pytest.mark.parametrize("reg", [None, 5])
def test_features_never_leave_the_gpu(monkeypatch, reg):
    sizes, numpy = [], torch.Tensor.numpy
    monkeypatch.setattr(
        torch.Tensor, "numpy", lambda t, **k: sizes.append(t.numel()) or numpy(t, **k)
    )
    a, b = ((torch.tensor(x).cuda(), y) for x, y in (blobs(0, 3000, 300), blobs(1, 3000, 300)))
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        value = otdd(a, b, reg=reg)
    assert 0 < max(sizes) < 3000 * 100
    assert value == otdd(a, b, reg=reg)
    assert value == pytest.approx(otdd(a, b, reg=reg, device="cpu"), rel=1e-3)


@pytest.mark.parametrize(
    "options",
    [{"solver": "sinkhorn"}, {"solver": "sinkhorn", "method": "exact"}, {"reg": 5}],
    ids=str,
)
def test_running_out_of_memory_leads_to_smaller_tiles(monkeypatch, options):
    expected, block, refusals = otdd(A, B, **options), tiles.TensorTiles.block, []

    def small_block(self, rows):
        if len(self.left.terms[rows]) * self.shape[1] > 30_000:
            refusals.append(rows)
            raise torch.OutOfMemoryError
        return block(self, rows)

    monkeypatch.setattr(tiles.TensorTiles, "block", small_block)
    assert otdd(A, B, **options) == pytest.approx(expected, rel=1e-3)
    assert refusals


@pytest.mark.cuda
@pytest.mark.parametrize("options", [{}, {"reg": 30, "tol": 1e-6}], ids=str)
def test_a_gpu_with_little_memory_left(options):
    a, b = blobs(0, 12_000, 256, classes=20), blobs(1, 12_000, 256, classes=20)
    expected = otdd(a, b, device="cuda", **options)
    torch.cuda.empty_cache()
    total, used = torch.cuda.mem_get_info()[1], torch.cuda.memory_reserved()
    torch.cuda.set_per_process_memory_fraction((used + 500e6) / total)
    try:
        assert otdd(a, b, device="cuda", **options) == pytest.approx(expected, rel=1e-3)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize("options", [{"solver": "sinkhorn"}, {"reg": 5}], ids=str)
def test_low_precision_settings_do_not_reach_the_proof(device, monkeypatch, options):
    monkeypatch.setattr(entropic, "SMALL", 0)
    a, b = (blobs(seed, 200, 80) for seed in (0, 1))
    exact = oracle.entropic_otdd(a, b, reg=5) if "reg" in options else oracle.otdd(a, b)
    with torch.autocast(device, torch.bfloat16):
        assert_proves(solve_otdd(a, b, device=device, **options), exact, spread(a, b))
    torch.set_float32_matmul_precision("medium")
    try:
        assert_proves(solve_otdd(a, b, device=device, **options), exact, spread(a, b))
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("metric", [otdd, label_shift])
def test_a_device_that_is_not_there(metric):
    absent = f"cuda:{torch.cuda.device_count()}" if torch.cuda.is_available() else "cuda"
    with pytest.raises(ValueError, match=f"device='{absent}' is not there"):
        metric(A, B, device=torch.device(absent))
    for unknown in ("gpu", "mps", "cuda:x", 0):
        with pytest.raises(ValueError, match="device must be"):
            metric(A, B, device=unknown)


@pytest.mark.cuda
def test_a_metric_function_runs_on_the_cpu():
    options = {"metric": lambda u, v: np.abs(u[:, None] - v).sum(axis=2), "label_weight": 0}
    assert otdd(torch.tensor(A[0]).cuda(), B, **options) == otdd(A, B, **options)
    with pytest.raises(ValueError, match="metric function"):
        otdd(A, B, device="cuda", **options)
