"""The parts of LDROT, each against its formula."""

from itertools import islice

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, rel_entr
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from otshift.nn import (
    BalancedBatches,
    LDROTLoss,
    LDROTNetwork,
    similarity_weights,
    virtual_adversarial_loss,
)
from otshift.nn.ldrot.objective import views


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


def test_balanced_batches_have_each_class_alike():
    labels = np.repeat(["b", "a", "c"], [50, 3, 20])
    batches = list(islice(BalancedBatches(labels, 12), 100))
    assert all(
        np.unique(labels[rows], return_counts=True)[1].tolist() == [4] * 3 for rows in batches
    )
    assert len(torch.cat(batches).unique()) == len(labels)


def test_batches_follow_shares_and_weights():
    labels, weights = torch.tensor([1, 0, 0, 0, 1]), [1, 3, 1, 0, 1]
    batches = BalancedBatches(labels, 7, shares=[4, 1], weights=weights)
    loader = DataLoader(TensorDataset(torch.arange(5)), batch_sampler=batches)
    rows = torch.cat([rows for [rows] in islice(loader, 500)])
    assert rows.bincount() / len(rows) == pytest.approx([0.1, 0.6, 0.2, 0, 0.1], abs=0.02)


def test_each_target_row_has_its_own_percentile():
    similarities = torch.rand(12, 5) + torch.arange(5)
    weights = similarity_weights(similarities, classes=3)
    assert (weights > 1).sum(dim=0).tolist() == [4] * 5
    cuts = np.quantile(similarities, 2 / 3, axis=0, method="inverted_cdf")
    assert weights.numpy() == pytest.approx(np.exp((similarities.numpy() - cuts) / 0.5), rel=1e-5)


def test_the_adversary_finds_the_one_direction_that_matters():
    x, direction = torch.randn(50, 6, dtype=torch.float64), torch.randn(6, dtype=torch.float64)
    step = 0.01 * x.var(dim=0, correction=0).sum().sqrt() * direction.norm()
    p = (x @ direction).sigmoid()
    loss = virtual_adversarial_loss(lambda x: torch.stack([x @ direction, 0 * x[:, 0]], 1), x, 0.01)
    assert loss.item() == pytest.approx((p * (1 - p) * step**2 / 2).mean().item(), rel=0.02)


def test_the_adversary_does_not_mistake_dropout_for_its_own_work():
    network = nn.Sequential(nn.Dropout(), nn.Linear(6, 3))
    assert virtual_adversarial_loss(network, torch.randn(20, 6), 1e-6).item() < 1e-6


def test_each_term_is_its_formula():
    network = LDROTNetwork.around(nn.Linear(4, 5), torch.zeros(2, 4), classes=3)
    nn.init.normal_(network.target_head[1].weight)
    source, target, neighbours = torch.randn(9, 4), *torch.randn(2, 7, 4)
    loss = LDROTLoss(network, feature_weight=0.3, label_weight=0.2, ascent_steps=0)
    terms = loss(source, torch.arange(9) % 3, target, neighbours, ramp=0.5)
    with torch.no_grad():
        z, others = network.generator(source), network.generator(target)
        p, q, near = (
            logits.softmax(dim=1).numpy()
            for logits in (network.source_head(z), network(target), network(neighbours))
        )
        weights = similarity_weights(views(source, z) @ views(target, others).T, 3).numpy()
        potential = network.potential(z).numpy()
    costs = 0.3 * weights * cdist(z, others, "cosine") + 0.2 * rel_entr(p[:, None], q).sum(axis=2)
    expected = {
        "shift": potential.mean() - 0.1 * logsumexp((potential - costs) / 0.1, 0, b=1 / 9).mean(),
        "entropy": -(q * np.log(q)).sum(axis=1).mean(),
        "neighbour": 1 - (q * near).sum(axis=1).mean(),
    }
    values = {name: term.item() for name, term in terms.items()}
    assert {name: values[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    rest = sum(weight * values[name] for name, weight in loss.weights.items())
    assert values["total"] == pytest.approx(values["source"] + rest / 2)


def test_the_loss_trains_the_potential_and_leaves_the_rest_to_the_caller():
    network = LDROTNetwork.small(4, 3, width=8)
    before = network.potential[0].weight.clone()
    LDROTLoss(network)(torch.randn(9, 4), torch.arange(9) % 3, torch.randn(7, 4))[
        "total"
    ].backward()
    assert not network.potential[0].weight.equal(before)
    assert network.potential[0].weight.grad is None
    assert all(parameter.grad.any() for parameter in network.classifier_parameters())


@pytest.mark.parametrize("shape", [(8, 9), (1, 8, 8), (3, 8, 12), (12, 8, 3)])
def test_the_large_network_takes_each_layout_at_any_scale(shape):
    network, x = LDROTNetwork.large(shape, 5, width=4).eval(), torch.rand(2, *shape)
    assert network(x).shape == (2, 5)
    assert torch.allclose(network(x), network(255 * x - 7), atol=1e-5)
