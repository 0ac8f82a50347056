"""The passes at each precision, by torch and by the Triton kernels: on CUDA, or interpreted."""

from dataclasses import replace

import numpy as np
import oracle
import pytest
import torch
from problems import assert_proves, blobs
from scipy.spatial.distance import cdist

from otshift import solve_otdd
from otshift.transport.cost import Cost
from otshift.transport.ground import Euclidean, Manhattan
from otshift.transport.tensor import entropic, ladder, passes
from otshift.transport.tensor.arcs import arc_costs
from otshift.transport.tensor.matrices import matrix_of
from otshift.transport.tensor.sparse import Arcs, Scaling
from otshift.transport.tensor.tiles import ALL

GROUNDS = {
    "squared": (Euclidean(2), 70),
    "narrow": (Euclidean(2), 3),
    "root": (Euclidean(1), 20),
    "fourth": (Euclidean(4), 20),
    "manhattan": (Manhattan(), 5),
}


@pytest.fixture(params=["torch", "interpreter", pytest.param("cuda", marks=pytest.mark.cuda)])
def place(request, monkeypatch):
    monkeypatch.setenv("OTSHIFT_FUSE_DIFFERENCES", "1")
    if request.param == "interpreter":
        if torch.cuda.is_available():
            pytest.skip("the kernels are compiled here")
        pytest.importorskip("triton", "3.7")  # Earlier interpreters fail on numpy 2.4.
        monkeypatch.setattr(ladder, "can_fuse", lambda _: True)
    return "cuda" if request.param == "cuda" else "cpu"


def problem(name, place, rows=140, columns=150):
    """A cost on `place`, and its matrix. The points are far from 0, and some nearly coincide."""
    (ground, width), random = GROUNDS[name], np.random.default_rng(0)
    x, y = (50 + random.normal(size=(count, width)) for count in (rows, columns))
    y[:10] = x[:10] + 1e-5
    x = x.astype(np.float32)
    table, classes = random.random((3, 4)), (np.arange(rows) % 3, np.arange(columns) % 4)
    cost = Cost(ground, *(torch.tensor(z, device=place) for z in (x, y)), 0.7, table, *classes)
    distances = cdist(x, y, "minkowski", p=ground.order)
    return cost, 0.7 * distances**ground.power + table[np.ix_(*classes)]


def each_precision(cost):
    rungs = ladder.Ladder(cost)
    yield rungs.tiles
    while rungs.sharpen():
        yield rungs.tiles


def uniform(count, place):
    return torch.full((count,), 1 / count, dtype=torch.float64, device=place)


@pytest.mark.parametrize("name", GROUNDS)
def test_the_transform_is_never_too_high_and_names_the_best_column(place, name):
    cost, matrix = problem(name, place, columns=30)
    g = np.random.default_rng(1).normal(size=30) * matrix.std()
    reduced, random = matrix - g, torch.Generator(place).manual_seed(0)
    for tiles in each_precision(cost):
        f, best = passes.least(tiles, torch.tensor(g, device=place), 2, 1e-9, random)
        loss = reduced.min(axis=1) - f.cpu().numpy()
        missed = float(tiles.left.errors.max() + tiles.right.errors.max())
        bound = tiles.shortfall(missed, matrix.max()) + 8 * tiles.epsilon * np.abs(g).max() + 1e-9
        assert loss.min() >= 0
        assert loss.max() <= bound <= 0.05 * matrix.max()
        named = np.take_along_axis(reduced, best.cpu().numpy(), axis=1).min(axis=1)
        assert (named - reduced.min(axis=1)).max() <= bound
        assert matrix.max() <= tiles.largest
    assert loss.max() <= 1e-9 + 1e-12 * matrix.max()


@pytest.mark.parametrize("name", GROUNDS)
def test_steps_and_marginals_agree_with_the_tiles(place, name, monkeypatch):
    monkeypatch.setattr(passes, "_busy_length", lambda _: 256)
    cost, matrix = problem(name, place, columns=300)
    a, b, heat = uniform(140, place), uniform(300, place), matrix.std() / 3
    g = torch.linspace(-heat, heat, 300, dtype=torch.float64, device=place)
    for tiles in each_precision(cost):
        costs, gibbs = tiles.block(ALL).double(), matrix_of(tiles, a, b, keep=False)
        assert (costs.cpu().numpy() <= matrix).all()
        f, next_g = gibbs.step(g, heat)
        plan = ((f[:, None] + g - costs) / heat).exp() * a[:, None] * b
        sent, received, _ = gibbs.marginals(f, g, heat)
        close = {"rtol": 1e-3 if tiles.epsilon > 1e-10 else 1e-11, "atol": 0}
        for got, expected in [(plan.sum(1), a), (sent, a), (received, plan.sum(0))]:
            torch.testing.assert_close(got, expected, **close)
        torch.testing.assert_close(b * ((g - next_g) / heat).exp(), received, **close)
        returns = (plan.square() / a[:, None]).sum(dim=0) / b
        torch.testing.assert_close(
            gibbs.returns(f, g, heat), returns, rtol=3 * close["rtol"], atol=0
        )
        assert float(sent.sum()) == pytest.approx(float(received.sum()), abs=1e-13)


@pytest.mark.parametrize("name", GROUNDS)
def test_arcs_and_sparse_steps(place, name):
    cost, matrix = problem(name, place, 20, 70)
    rows, columns = torch.tensor(np.indices((20, 70)).reshape(2, -1), device=place)
    costs = arc_costs(cost, rows[:99], columns[:99]).cpu()
    np.testing.assert_allclose(costs, matrix.ravel()[:99], rtol=1e-12)

    arcs = Arcs(rows, columns, torch.tensor(matrix.ravel(), device=place))
    a, b, heat = uniform(20, place), uniform(70, place), np.ptp(matrix) / 10
    scaling = Scaling(arcs, a, b, torch.zeros_like(b), heat, lean=False)
    miss, value = scaling.iterate(6)
    assert miss < 0.05
    assert value == pytest.approx(np.vdot(oracle.entropic_plan(matrix, heat), matrix), rel=0.02)


def test_no_class_term_and_a_whole_solve(place, monkeypatch):
    monkeypatch.setattr(entropic, "SMALL", 0)
    a, b = blobs(0, 40, 30), blobs(1, 50, 30)
    result = solve_otdd(a, b, label_weight=0, reg=15, tol=0.01, device=place)
    assert_proves(result, oracle.entropic_otdd(a, b, label_weight=0, reg=15), 7, tol=0.01)


@pytest.mark.cuda
@pytest.mark.parametrize("width", [17, 784, 5000])
def test_tensor_cores_round_within_the_bound(width):
    """Terms of one sign are the worst case for sums that truncate, and these round one way too."""
    random = torch.Generator("cuda").manual_seed(0)
    signs = torch.tensor([1.0, -1.0], device="cuda").repeat(128)[:, None]
    x, y = (signs * (1 + torch.rand(256, width, generator=random, device="cuda")) for _ in "xy")
    cost = Cost.between(Euclidean(2), x, 1.00049 * y.half().float())
    exact = torch.cdist(cost.x.double(), cost.y.double()).square()
    for tiles in each_precision(cost):
        for column in range(0, 256, 51):
            one = replace(tiles, right=tiles.right.take(slice(column, column + 1)))
            f = passes.least(one, exact.new_zeros(1), 1, 0, random).transform
            assert (f <= exact[:, column] * (1 + 1e-11)).all()
            missed = tiles.left.errors + tiles.right.errors[column]
            assert (exact[:, column] * (1 - 1e-11) - f <= tiles.shortfall(missed, f)).all()
