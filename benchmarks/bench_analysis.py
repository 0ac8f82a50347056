"""Matrices, rankings, the permutation test, wrong labels and Dask."""

import itertools
import time

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

import otshift

IMAGES = ("mnist_train", "fashion_train", "usps_train", "kmnist_test", "emnist_a_to_m")
REVIEWS = tuple(f"amazonreviews_{name}" for name in ("books", "dvd", "electronics", "kitchen"))


@pytest.fixture
def sample(load):
    def drawn(name, seed, count=1000):
        x, y = load(name)
        rows = np.random.default_rng(seed).choice(len(y), count, replace=False)
        return x[rows], y[rows]

    return drawn


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def against(ours, theirs):
    """Return both results and the ratio of their times, each the better of two."""
    (result, seconds), (other, other_seconds) = (
        min(runs, key=lambda run: run[1])
        for runs in zip(*([timed(ours), timed(theirs)] for _ in range(2)), strict=True)
    )
    return (
        result,
        other,
        f"{seconds:.3g} s against {other_seconds:.3g} s: {other_seconds / seconds:.2f}x",
    )


@pytest.mark.parametrize("names", [IMAGES, REVIEWS], ids=["images", "reviews"])
def test_matrix(report, sample, names):
    sets = [sample(names[k % len(names)], k) for k in range(20)]
    matrix, loop, text = against(
        lambda: otshift.pairwise(sets),
        lambda: [otshift.otdd(*pair) for pair in itertools.combinations(sets, 2)],
    )
    assert np.asarray(matrix)[np.triu_indices(20, 1)] == pytest.approx(loop, rel=1e-3)
    report(text)


@pytest.mark.parametrize(
    ("target", "names"),
    [
        ("mnist_test", IMAGES[1:] * 3 + IMAGES[:1]),
        ("fashion_train", (IMAGES[:1] + IMAGES[2:]) * 3 + IMAGES[1:2]),
        ("mnist_test", IMAGES),
        ("fashion_train", IMAGES),
        ("usps_test", IMAGES),
        ("mnist_test", IMAGES[1:]),
        ("usps_test", IMAGES[:2] + IMAGES[3:]),
        (REVIEWS[0], REVIEWS),
    ],
    ids=[
        "MNIST-3",
        "Fashion-3",
        "MNIST",
        "Fashion",
        "USPS",
        "MNIST-without-its-own",
        "USPS-without-its-own",
        "reviews",
    ],
)
def test_top_three(report, sample, target, names):
    top_three(report, sample(target, 99), [sample(names[k % len(names)], k) for k in range(50)])


@pytest.mark.parametrize("name", ["fashion_train", "kmnist_test"])
def test_top_three_of_graded_sources(report, sample, name):
    """Each source has noise, a change of contrast and flipped labels, in random amounts."""
    random, sources = np.random.default_rng(0), []
    for seed in range(50):
        noise, contrast, flips = random.uniform([0, 0.4, 0], [0.4, 1.6, 0.5])
        x, y = wrong_labels(*sample(name, seed), random, flips)
        sources.append(((contrast * x + random.normal(0, noise, x.shape)).astype(x.dtype), y))
    top_three(report, sample(name, 99), sources)


def top_three(report, target, sources):
    top, full, text = against(
        lambda: otshift.rank_sources(target, sources, top=3),
        lambda: otshift.rank_sources(target, sources),
    )
    assert top[:] == full[:3]
    report(text)


@pytest.mark.parametrize(
    "names", [IMAGES[1:2] * 2, IMAGES[:2], IMAGES[3:], REVIEWS[:2]], ids="-".join
)
def test_permutations(report, sample, names):
    a, b = (sample(name, seed) for seed, name in enumerate(names))
    x, y = map(np.concatenate, zip(a, b, strict=True))

    def loop():
        halves = (np.split(np.random.default_rng([0, k]).permutation(2000), 2) for k in range(199))
        return otshift.otdd(a, b), [otshift.otdd((x[i], y[i]), (x[j], y[j])) for i, j in halves]

    result, (_, null), text = against(lambda: otshift.permutation_test(a, b), loop)
    assert result.null_distribution == pytest.approx(null, rel=1e-3)
    report(f"{text}; {result.statistic:.3f} against {result.same_population:.3f}")


def wrong_labels(x, y, random, share):
    wrong = random.random(len(y)) < share
    return x, np.where(wrong, (y + random.integers(1, y.max() + 1, len(y))) % (y.max() + 1), y)


SHIFTS = {
    "flipped labels": lambda x, y, amount, random, other: wrong_labels(x, y, random, amount),
    "noise": lambda x, y, amount, random, other: (x + random.normal(0, amount / 2, x.shape), y),
    "darker": lambda x, y, amount, random, other: ((1 - amount) * x, y),
    "rows from MNIST": lambda x, y, amount, random, other: (
        np.where(random.random((len(x), 1)) < amount, other, x), y,
    ),
}  # fmt: skip


@pytest.mark.parametrize(
    ("shift", "amount"), [("darker", 0), *itertools.product(SHIFTS, (0.1, 0.3))]
)
def test_rejections(report, sample, shift, amount):
    """200 rows a side of Fashion-MNIST, with 39 splits."""
    pvalues = []
    for seed in range(100 if amount else 600):
        (x, y), other = sample("fashion_train", seed, 400), sample("mnist_train", seed, 200)[0]
        b = SHIFTS[shift](x[200:], y[200:], amount, np.random.default_rng([seed, 1]), other)
        a, options = (x[:200], y[:200]), {"n_permutations": 39, "random_state": seed}
        pvalues.append(otshift.permutation_test(a, b, **options).pvalue)
    report(f"{np.mean(np.array(pvalues) <= 0.05):.1%} of {len(pvalues)} are rejected at 5%")


@pytest.mark.parametrize("name", IMAGES)
def test_wrong_labels(report, sample, name):
    areas = []
    for seed in range(3):
        x, y = sample(name, seed, 7000)
        noisy = wrong_labels(x[:5000], y[:5000], np.random.default_rng(seed), 0.1)
        result = otshift.solve_otdd(noisy, (x[5000:], y[5000:]))
        scores, seconds = timed(lambda result=result: result.label_error_scores)
        candidates = scores, result.row_shares, result.potentials[0]
        areas.append([roc_auc_score(noisy[1] != y[:5000], each) for each in candidates])
    report(f"AUC of scores, shares, potentials {np.mean(areas, axis=0).round(3)}; {seconds:.2f} s")


@pytest.mark.parametrize("work", ["matrix", "permutations", "one problem"])
def test_two_workers_against_one(report, sample, work):
    sets = [sample(IMAGES[k % 5], k) for k in range(20)]
    large = [sample(name, 0, 40_000) for name in IMAGES[:2]]
    call = {
        "matrix": lambda: np.asarray(otshift.pairwise(sets)),
        "permutations": lambda: otshift.permutation_test(sets[1], sets[6]).null_distribution,
        "one problem": lambda: otshift.otdd(*large),
    }[work]
    runs, local = [], {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": None}
    for count in (1, 2):
        with (
            LocalCluster(n_workers=count, threads_per_worker=1, **local) as cluster,
            Client(cluster),
            joblib.parallel_config(backend="dask"),
            threadpool_limits(1),  # The caller's own work gains nothing from the second core.
        ):
            runs.append(min((timed(call) for _ in range(2)), key=lambda run: run[1]))
    (expected, one), (result, two) = runs
    np.testing.assert_allclose(result, expected, rtol=1e-9)
    report(f"{two:.3g} s against {one:.3g} s: {one / two:.2f}x")
