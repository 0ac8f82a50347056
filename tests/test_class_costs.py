"""Each route to the Bures cost, and its error bounds."""

import numpy as np
import oracle
import pytest
from problems import blobs

from otshift import Dataset
from otshift.distance.class_costs import from_moments
from otshift.distance.sample import Sample
from otshift.transport.certificate import Tolerance


def gaussian_costs(a, b, tol):
    samples = (Sample.of(Dataset(*side), "cpu") for side in (a, b))
    return from_moments("gaussian", *samples, Tolerance(tol, 1e-9, 2))


def awkward(seed, columns, sizes):
    """Classes with a decaying spectrum, dependent columns, and constant columns of their own."""
    x, y = blobs(seed, columns=columns, sizes=sizes)
    x *= np.logspace(0, -6, columns)
    x[:, 1] = x[:, 0] - x[:, 2]
    x[np.random.default_rng(seed).random((len(sizes), columns))[y] < 0.1] = 0.3
    return x, y


@pytest.mark.parametrize("tol", [0.5, 1e-3, 1e-10])
@pytest.mark.parametrize(
    ("columns", "sizes"),
    [(5, (700, 30, 5, 4, 2, 1)), (60, (3,) * 40), (330, (600, 280, 100, 7, 1)), (700, (300, 290))],
)
def test_bounds_hold_the_oracle(columns, sizes, tol):
    a, b = awkward(0, columns, sizes), awkward(1, columns, sizes[::-1])
    costs, truth = gaussian_costs(a, b, tol), oracle.class_costs(a, b)
    assert (costs.lower <= truth * (1 + 1e-13)).all()
    assert (truth <= costs.upper * (1 + 1e-13)).all()
    np.testing.assert_allclose(costs.value, truth, rtol=1e-5)
    np.testing.assert_allclose(costs.lower, costs.upper, rtol=min(2 * tol + 1e-9, 1e-4))


def test_classes_that_nearly_coincide_keep_their_digits():
    x, y = awkward(0, 40, (5000, 20))
    stretch = 1e-5
    costs = gaussian_costs((x, y), (x * (1 + stretch), y), 1e-3)
    truth = [stretch**2 * np.square(x[y == k]).sum(axis=1).mean() for k in (0, 1)]
    np.testing.assert_allclose(costs.value.diagonal(), truth, rtol=1e-4)
    assert (costs.lower.diagonal() <= truth).all()
    assert (truth <= costs.upper.diagonal()).all()


def test_classes_with_no_varying_column_in_common():
    x, y = blobs(0, 400, 600, classes=1)
    a, b = (x * (np.arange(600) < 300), y), (x * (np.arange(600) >= 300), y)
    np.testing.assert_allclose(gaussian_costs(a, b, 1e-3).value, oracle.class_costs(a, b))
