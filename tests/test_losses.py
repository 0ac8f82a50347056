"""`OTDDLoss` and `ShiftLoss`."""

import copy

import numpy as np
import oracle
import pytest
import torch
from problems import blobs, probabilities
from scipy.spatial.distance import cdist
from scipy.special import rel_entr
from torch.utils.data import DataLoader, TensorDataset

import otshift
from otshift.nn import OTDDLoss, PotentialNetwork, ShiftLoss

A, B = blobs(0, columns=5, sizes=[12, 9, 2, 1]), blobs(1, 20, 5)
U, V = probabilities(0, 24, 3, 1), probabilities(1, 20, 3, 1)
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def batch(x, y, **where):
    return torch.tensor(x, **where).requires_grad_(), torch.tensor(y)


@pytest.mark.parametrize("place", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("reg", "debias"), [(None, True), (3, True), (3, False)])
@pytest.mark.parametrize("method", oracle.METHODS)
def test_it_is_the_dataset_distance(method, reg, debias, dtype, place):
    a, b = (batch(*side, dtype=dtype, device=place) for side in (A, B))
    value = OTDDLoss(method, reg=reg, debias=debias)(a, b)
    exact = (
        oracle.entropic_otdd(A, B, method, reg=reg, debias=debias)
        if reg
        else oracle.otdd(A, B, method)
    )
    assert (value.shape, value.dtype, value.device.type) == ((), dtype, place)
    assert value.item() == pytest.approx(exact, rel=1e-3)
    assert all(g.isfinite().all() and g.any() for g in torch.autograd.grad(value, (a[0], b[0])))


@pytest.mark.parametrize("reg", [None, 2])
@pytest.mark.parametrize(
    "options",
    [
        *({"method": method} for method in oracle.METHODS),
        {"method": "exact", "p": 1},
        {"method": "exact", "metric": "cosine", "feature_weight": 3},
        {"label_weight": 0, "root": False},
    ],
    ids=str,
)
def test_gradcheck(options, reg):
    (x, y), (other_x, other_y) = batch(*A), batch(*B)
    loss = OTDDLoss(reg=reg, tol=1e-10, **options)
    assert torch.autograd.gradcheck(
        lambda u, v: loss((u, y), (v, other_y)), (x, other_x), fast_mode=True
    )


@pytest.mark.parametrize("reg", [None, 20])
@pytest.mark.parametrize("method", ["gaussian", "diagonal", "exact"])
def test_wide_batches_with_constant_columns(method, reg):
    a, b = blobs(0, 30, 200), blobs(1, 30, 200)
    a[0][:, :50] = b[0][:, :50] = 1
    (x, y), loss = batch(*a), OTDDLoss(method, reg=reg, tol=1e-10)
    assert torch.autograd.gradcheck(lambda u: loss((u, y), batch(*b)), x, fast_mode=True)
    single = batch(*a, dtype=torch.float32)
    OTDDLoss(method, reg=reg)(single, batch(*b, dtype=torch.float32)).backward()
    (expected,) = torch.autograd.grad(loss((x, y), batch(*b)), x)
    assert (single[0].grad - expected).norm() < 0.01 * expected.norm()


@pytest.mark.parametrize("reg", [None, 1])
@pytest.mark.parametrize("x", [A[0], np.zeros_like(A[0])], ids=["spread", "one point"])
def test_a_batch_against_itself_has_a_finite_gradient(x, reg):
    a = batch(x, A[1])
    value = OTDDLoss(reg=reg)(a, batch(x, A[1]))
    value.backward()
    assert value.item() < 1e-3
    assert a[0].grad.abs().max() < 0.01


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_huge_costs_with_a_small_reg(dtype):
    a, b = ((100 * x, y) for x, y in (A, B))
    value = OTDDLoss(reg=0.1)(batch(*a, dtype=dtype), batch(*b, dtype=dtype))
    assert value.item() == pytest.approx(oracle.otdd(a, b), rel=1e-3)


@pytest.mark.parametrize("rows", [128, 127])
@pytest.mark.parametrize("noise", [0.3, 0.01])
def test_batches_that_nearly_coincide(noise, rows):
    x, moves = np.random.default_rng(0).normal(size=(2, 128, 8))
    a, b = torch.tensor(3 * x[:rows]), torch.tensor(3 * x + noise * moves)
    exact = otshift.otdd(a, b, label_weight=0, reg=10, tol=1e-5)
    assert OTDDLoss(label_weight=0, reg=10)(a, b).item() == pytest.approx(exact, rel=1e-3)


def test_labels_are_read_as_everywhere_else():
    names = [[1, "1", (2, 3), "b"][k] for k in A[1]]
    assert OTDDLoss()((batch(*A)[0], names), batch(*B)).item() == pytest.approx(oracle.otdd(A, B))


def test_a_large_batch_of_images_with_named_labels():
    a, b = blobs(0, 300, 192), blobs(1, 280, 192)
    images = (torch.tensor(x).float().reshape(-1, 3, 8, 8).requires_grad_() for x, _ in (a, b))
    left, right = zip(images, ([f"class {k}" for k in y] for _, y in (a, b)), strict=True)
    for reg in (None, 30):
        with torch.autocast("cpu"):
            value = otshift.nn.OTDDLoss(reg=reg)(left, right)
        assert value.item() == pytest.approx(otshift.otdd(a, b, reg=reg), rel=1e-3)
        precise = batch(*a)
        OTDDLoss(reg=reg)(precise, batch(*b)).backward()
        (gradient,) = torch.autograd.grad(value, left[0])
        assert (gradient.flatten(1) - precise[0].grad).norm() < 0.1 * precise[0].grad.norm()


@pytest.mark.parametrize("place", DEVICES)
@pytest.mark.parametrize("reg", [None, 0.5])
@pytest.mark.parametrize(
    ("metric", "label_metric"),
    [("euclidean", "l1"), ("cosine", "kl"), ("sqeuclidean", "sqeuclidean")],
)
def test_the_shift_loss_and_its_gradients(metric, label_metric, reg, place):
    weights = np.random.default_rng(0).random((24, 20))
    if label_metric == "kl":
        labels = rel_entr(U[:, None], V).sum(axis=2)
    else:
        labels = cdist(U, V, label_metric.replace("l1", "cityblock"))
    costs = 0.3 * weights * cdist(A[0], B[0], metric) + labels
    exact = oracle.entropic_cost(costs, reg) if reg else oracle.least_cost(costs)
    loss = ShiftLoss(
        metric=metric,
        label_metric=label_metric,
        feature_weight=0.3,
        reg=reg,
        debias=False,
        tol=1e-10,
    )

    def value(x, u, other_x, v, weights):
        return loss((x, u.softmax(dim=1)), (other_x, v.softmax(dim=1)), weights)

    inputs = A[0], np.log(U), B[0], np.log(V), weights
    inputs = [torch.tensor(part, device=place, requires_grad=True) for part in inputs]
    assert value(*inputs).item() == pytest.approx(exact, rel=1e-8)
    assert torch.autograd.gradcheck(value, inputs, fast_mode=True, nondet_tol=1e-12)


@pytest.mark.parametrize("reg", [None, 0.1])
def test_without_features_it_is_the_label_shift(reg):
    loss = ShiftLoss(feature_weight=0, reg=reg)
    for u, v in ((U, V), (A[1], B[1]), (B[1], V)):
        value = loss(batch(np.zeros(len(u)), u), batch(np.zeros(len(v)), v))
        assert value.item() == pytest.approx(otshift.label_shift(u, v, reg=reg), rel=2e-3)


@pytest.mark.parametrize("place", DEVICES)
@pytest.mark.parametrize("kind", [OTDDLoss, ShiftLoss])
def test_a_potential_network_climbs_to_the_entropic_value_from_below(kind, place):
    torch.manual_seed(0)
    a, b = (
        TensorDataset(torch.tensor(x).float(), torch.tensor(y))
        for x, y in (blobs(0, 256, 2), blobs(1, 256, 2))
    )
    exact = kind(reg=1, debias=False, tol=1e-9)(
        *((x.double(), y) for x, y in (a.tensors, b.tensors))
    ).item()
    loss = kind(reg=1, potential=PotentialNetwork(2, (32, 32)), ascent_rate=0.005).to(place)
    streams = [DataLoader(side, 128, shuffle=True) for side in (a, b)]
    before = loss.lower_bound(*streams)
    for _ in range(20):
        for (x, y), (other_x, other_y) in zip(*streams, strict=True):
            x = x.to(place).requires_grad_()
            loss((x, y), (other_x.to(place), other_y)).backward()
    assert x.grad.any()
    assert all(parameter.grad is None for parameter in loss.parameters())
    after = loss.lower_bound(*streams)
    assert before < after <= exact
    assert exact - after < (exact - before) / 4
    assert after == pytest.approx(loss.lower_bound(a.tensors, b.tensors))

    frozen = copy.deepcopy(loss).eval()
    whole = [(x.to(place), y) for x, y in (a.tensors, b.tensors)]
    assert frozen(*whole).item() == frozen(*whole).item() == pytest.approx(after, rel=1e-4)


def test_a_lower_bound_from_any_stream_leaves_the_network_alone():
    layers = torch.nn.BatchNorm1d(5), torch.nn.Dropout(), PotentialNetwork(5)
    loss = OTDDLoss(reg=1, label_weight=0, potential=torch.nn.Sequential(*layers))
    x, y = torch.tensor(A[0]).float(), torch.tensor(B[0]).float()
    expected = pytest.approx(loss.lower_bound(x, y))
    assert loss.lower_bound(x.chunk(2), y.chunk(2)) == expected
    assert loss.lower_bound(*(DataLoader(TensorDataset(z), 7) for z in (x, y))) == expected
    assert loss.potential.training
    assert not layers[0].running_mean.any()


def test_a_potential_can_change_its_type_or_be_frozen():
    loss, a = OTDDLoss(reg=1, potential=PotentialNetwork(5)), batch(*A)
    for change in (loss.float, loss.double, loss.half, lambda: loss.requires_grad_(False)):
        change()
        assert torch.autograd.grad(loss(a, batch(*B)), a[0])[0].isfinite().all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: OTDDLoss("bures"), "method must be"),
        (lambda: OTDDLoss(p=1), 'method="exact"'),
        (lambda: OTDDLoss(reg=-1), "reg must be"),
        (lambda: ShiftLoss(label_metric="l2"), "label_metric must be"),
        (lambda: ShiftLoss(potential=PotentialNetwork(2)), "needs reg"),
        (lambda: ShiftLoss(reg=1, debias=True, potential=PotentialNetwork(2)), "not debias"),
        (lambda: ShiftLoss(reg=1).lower_bound(batch(*A), batch(*B)), "given none"),
        (lambda: OTDDLoss()(batch(*A), batch(B[0], 3)), "a label for each row"),
        (lambda: ShiftLoss()(batch(*A), (batch(*B)[0], ["cat"] * 20)), "class numbers"),
        (lambda: OTDDLoss()(A, B), "real tensor"),
        (lambda: OTDDLoss()(batch(*A), batch(B[0][:, :2], B[1])), "5 columns and 'b' has 2"),
        (lambda: OTDDLoss()(batch(*A), batch(B[0], A[1])), "20 rows of features but 24"),
        (lambda: OTDDLoss()(batch(*A), batch(B[0][:0], [])), "'b' is empty"),
        (lambda: OTDDLoss()(batch(*A), batch(*B)[0]), "no labels"),
        (lambda: OTDDLoss()(batch(*A), batch(B[0], V)), "one class for each row"),
        (
            lambda: OTDDLoss()(batch(*A), batch(np.where(B[1][:, None] > 1, np.nan, B[0]), B[1])),
            "row 2",
        ),
        (
            lambda: OTDDLoss()(*(batch(1e25 * x, y, dtype=torch.float32) for x, y in (A, B))),
            "overflow",
        ),
        (lambda: ShiftLoss()(batch(A[0], U), batch(B[0], np.log(V))), "'b': row 0 .* softmax"),
        (lambda: ShiftLoss()(batch(*A), batch(B[0], V)), "class numbers from 0 to 2"),
        (lambda: ShiftLoss(reg=1)(batch(*A), batch(*B), torch.ones(24, 20)), "debias=False"),
        (lambda: ShiftLoss()(batch(*A), batch(*B), torch.ones(20, 24)), r"shape \(24, 20\)"),
        (
            lambda: ShiftLoss(reg=1, potential=torch.nn.Linear(5, 2))(batch(*A), batch(*B)),
            "one number",
        ),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(ValueError, match=message):
        make()
