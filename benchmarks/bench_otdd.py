"""`otdd` with default options. Each result is also checked against POT's, where POT can run."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from baselines import tiled_product, with_geomloss, with_pot, with_pot_exact

from otshift import otdd

PAIRS = {
    "mnist-fashion": ("mnist_train", "fashion_train"),
    "kmnist-emnist": ("kmnist_test", "emnist_a_to_m"),
    "mnist-usps": ("mnist_test", "usps_train"),
    "fashion-kmnist": ("fashion_train", "kmnist_test"),
}


def assert_agrees(value, exact):
    assert exact * (1 - 1e-6) <= value <= exact * (1 + 1e-3)


def clusters(random, rows, columns, classes):
    """Classes around random means, with a decaying spectrum like that of embeddings."""
    y = np.arange(rows) % classes
    x = random.standard_normal((rows, columns), np.float32)
    x += random.standard_normal((classes, columns), np.float32)[y]
    return x / np.sqrt(np.arange(1, columns + 1, dtype=np.float32)), y


def peak_gigabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e9


@pytest.mark.parametrize("rows", [1000, 5000, 10_000])
@pytest.mark.parametrize("pair", PAIRS)
def test_gaussian(compare, load, pair, rows):
    data = [load(name, rows) for name in PAIRS[pair]]
    value, exact, _ = compare(*(partial(f, *data) for f in (otdd, with_pot, with_geomloss)))
    assert_agrees(value, exact)


@pytest.mark.parametrize("pair", PAIRS)
def test_exact(compare, load, pair):
    data = [load(name, 5000) for name in PAIRS[pair]]
    assert_agrees(*compare(partial(otdd, *data, "exact"), partial(with_pot_exact, *data)))


def test_all_of_mnist_and_fashion(compare, report, load):
    data = load("mnist_train"), load("fashion_train")
    report(f"{peak_gigabytes(partial(otdd, *data)):.2f} GB above the inputs")
    compare(partial(otdd, *data), partial(tiled_product, *data), rounds=1)


def test_embeddings(compare, load):
    data = load("office31_amazon"), load("office31_webcam")
    compare(partial(otdd, *data), partial(tiled_product, *data), baseline_rounds=3)


AWKWARD = {
    "gaussian-2d": lambda random, rows: random.normal(size=(rows, 2)),
    "uniform-2d": lambda random, rows: random.random((rows, 2)),
    "ties": lambda random, rows: random.integers(2, size=(rows, 16)).astype(float),
    "duplicates": lambda random, rows: random.integers(5, size=(rows, 3)).astype(float),
}


@pytest.mark.parametrize("other_rows", [20_000, 17_011])
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward(compare, load, kind, other_rows):
    """Two samples of one population, the hardest case: the tolerance is of a tiny distance."""
    random = np.random.default_rng(1)
    data = [(AWKWARD[kind](random, n), random.integers(3, size=n)) for n in (20_000, other_rows)]
    images = load("mnist_train", 20_000), load("fashion_train", 20_000)
    compare(partial(otdd, *data), partial(otdd, *images), rounds=2, baseline_rounds=2)


@pytest.mark.parametrize(
    ("a", "b", "columns"),
    [((10_000, 200), (10_000, 10), 3072), ((20_000, 1000), (20_000, 1000), 512)],
    ids=["200-by-10", "1000-by-1000"],
)
def test_many_classes(compare, report, a, b, columns):
    random = np.random.default_rng(0)
    data = [clusters(random, rows, columns, classes) for rows, classes in (a, b)]
    report(f"{peak_gigabytes(partial(otdd, *data)):.2f} GB above the inputs")
    compare(partial(otdd, *data), partial(tiled_product, *data), rounds=1)
