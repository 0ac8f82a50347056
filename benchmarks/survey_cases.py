"""Shapes of data for the survey. Each case gives a function's name, its arguments and options."""

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression


def domains(n, m, columns, classes, seed=0, huge=0.0):
    """Two samples around shared class means, the second a little off. One class may be `huge`."""
    random = np.random.default_rng(seed)
    means = random.standard_normal((classes, columns), np.float32)
    sides = []
    for rows, offset in ((n, 0), (m, 0.3)):
        y = np.arange(rows) % classes
        y[: int(huge * rows)] = 0
        random.shuffle(y)
        x = random.standard_normal((rows, columns), np.float32) + means[y]
        x += offset * random.standard_normal(means.shape, np.float32)[y]
        sides.append((x / np.arange(1, columns + 1, dtype=np.float32) ** 0.4, y))
    return sides


def near(rows, columns, noise):
    (x, y), random = domains(rows, 1, columns, 10)[0], np.random.default_rng(1)
    order = random.permutation(rows)
    return (x, y), (x[order] + noise * random.standard_normal(x.shape, np.float32), y[order])


def counts(rows, columns):
    """Texts of about 40 words, whose frequencies follow Zipf's law in an order for each class."""
    random, sides = np.random.default_rng(0), []
    orders = np.array([np.roll(np.arange(columns), 3 * k) for k in range(8)])
    for power in (1.2, 1.25):
        y, places = np.arange(rows) % 8, np.arange(40 * rows) // 40
        words = orders[y[places], random.zipf(power, len(places)) % columns]
        ones = np.ones(len(places), np.float32)
        sides.append((sparse.csr_array((ones, (places, words)), (rows, columns)), y))
    return sides


def labels(rows, classes, kind=int):
    random = np.random.default_rng(0)
    return [random.integers(classes, size=rows).astype(kind) for _ in "ab"]


def probabilities(n, m, classes):
    random, sides = np.random.default_rng(0), []
    for rows, sureness in ((n, 5), (m, 3)):
        logits = random.normal(size=(rows, classes))
        logits[np.arange(rows), random.integers(classes, size=rows)] += sureness
        sides.append(softmax(logits, axis=1))
    return sides


def many(count, *shape):
    return [domains(*shape, seed=seed)[1] for seed in range(count)]


def case(function, make, *shape, **options):
    return lambda: (function, make(*shape), options)


def priors(*shape):
    source, (target, _) = domains(*shape)
    return source, target


def otdd(*shape, **options):
    return case("otdd", domains, *shape, **options)


SMALL = {
    "10x10x1, 1 class": otdd(10, 10, 1, 1),
    "10x10x4096, 2 classes": otdd(10, 10, 4096, 2),
    "60x60x20, 4 classes": otdd(60, 60, 20, 4),
    "250x250x10, 2 classes": otdd(250, 250, 10, 2),
    "300x300x50, 5 classes": otdd(300, 300, 50, 5),
    "300x300x50, exact": otdd(300, 300, 50, 5, method="exact"),
    "300x300x8, 100 classes, exact": otdd(300, 300, 8, 100, method="exact"),
    "500x500x4096, 10 classes": otdd(500, 500, 4096, 10),
    "10x2000x16, 2 classes": otdd(10, 2000, 16, 2),
    "1000x1000x1, 3 classes": otdd(1000, 1000, 1, 3),
    "1000x1000x1, no labels": otdd(1000, 1000, 1, 1, label_weight=0),
    "10 labels": case("label_shift", labels, 10, 2),
    "1000 text labels": case("label_shift", labels, 1000, 30, str),
    "probabilities 20x20x3": case("label_shift", probabilities, 20, 20, 3),
    "probabilities 300x300x10": case("label_shift", probabilities, 300, 300, 10),
    "priors 60x60x5, 2 classes": case("estimate_priors", priors, 60, 60, 5, 2),
    "pairwise, 10 of 50x8": lambda: ("pairwise", [many(10, 1, 50, 8, 3)], {}),
    "rank, 10 of 50x8": lambda: ("rank_sources", [(d := many(11, 1, 50, 8, 3))[0], d[1:]], {}),
    "99 permutations, 50x50x8": case("permutation_test", domains, 50, 50, 8, 3, n_permutations=99),
}
LARGE = {
    "4000x4000x1, 3 classes": otdd(4000, 4000, 1, 3),
    "100000x100000x1, no labels": otdd(100_000, 100_000, 1, 1, label_weight=0),
    "4000x3000x3, 1 class": otdd(4000, 3000, 3, 1),
    "3000x3000x4096, 20 classes": otdd(3000, 3000, 4096, 20),
    "4000x4000x32, 1000 classes": otdd(4000, 4000, 32, 1000),
    "one huge class among 200": case("otdd", domains, 4000, 4000, 64, 200, 0, 0.85),
    "100x100000x32": otdd(100, 100_000, 32, 5),
    "100x100000x512": otdd(100, 100_000, 512, 5),
    "10x100000x4": otdd(10, 100_000, 4, 2),
    "near-identical 4000x64": case("otdd", near, 4000, 64, 1e-4),
    "identical 4000x64": case("otdd", near, 4000, 64, 0),
    "sparse counts 3000x4096": case("otdd", counts, 3000, 4096),
    "4000x4000x64, exact": otdd(4000, 4000, 64, 10, method="exact"),
    "2000x2000x64, 100 classes, exact": otdd(2000, 2000, 64, 100, method="exact"),
    "4000x4000x64, means": otdd(4000, 4000, 64, 10, method="means"),
    "4000x4000x64, p=1": otdd(4000, 4000, 64, 10, method="exact", p=1),
    "4000x4000x64, cosine": otdd(4000, 4000, 64, 10, method="exact", metric="cosine"),
    "100000 labels, 1000 classes": case("label_shift", labels, 100_000, 1000),
    "100000 text labels": case("label_shift", labels, 100_000, 30, str),
    "probabilities 100000x100000x2": case("label_shift", probabilities, 100_000, 100_000, 2),
    "probabilities 4000x4000x3": case("label_shift", probabilities, 4000, 4000, 3),
    "probabilities 2000x2000x1000": case("label_shift", probabilities, 2000, 2000, 1000),
    "probabilities 100x100000x10": case("label_shift", probabilities, 100, 100_000, 10),
    "labels against 50000x100": lambda: (
        "label_shift", [labels(50_000, 100)[0], probabilities(1, 50_000, 100)[1]], {},
    ),
    "priors 100000x100000x20, 5 classes": case("estimate_priors", priors, 100_000, 100_000, 20, 5),
    "priors 100000x100000x20, the same classifier": case(
        "estimate_priors", priors, 100_000, 100_000, 20, 5, classifier=LogisticRegression()
    ),
    "priors 3000x3000x4096, the same classifier": case(
        "estimate_priors", priors, 3000, 3000, 4096, 10, classifier=LogisticRegression()
    ),
    "priors 3000x3000x4096, 10 classes": case("estimate_priors", priors, 3000, 3000, 4096, 10),
    "priors 6000x6000x32, 200 classes": case("estimate_priors", priors, 6000, 6000, 32, 200),
    "pairwise, 6 of 1500x32": lambda: ("pairwise", [many(6, 1, 1500, 32, 5)], {}),
    "rank, 8 of 1500x32": lambda: ("rank_sources", [(d := many(9, 1, 1500, 32, 5))[0], d[1:]], {}),
    "19 permutations, 1500x32": case(
        "permutation_test", domains, 1500, 1500, 32, 5, n_permutations=19
    ),
}  # fmt: skip
