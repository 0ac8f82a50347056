"""LDROT's accuracy on the target, beside its ablations and skada. Target labels only score."""

import time
import warnings
from functools import partial
from itertools import permutations, product

import numpy as np
import pytest
import torch
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import otshift

SEEDS = (0, 1, 2)
DOMAINS = {
    "office31": ("amazon", "dslr", "webcam"),
    "officecaltech_surf": ("amazon", "caltech", "dslr", "webcam"),
    "amazonreviews": ("books", "dvd", "electronics", "kitchen"),
}
NO_SHIFT = {"feature_weight": 0, "label_weight": 0}
SOURCE_ONLY = {**NO_SHIFT, "entropy_weight": 0, "vat_weight": 0, "neighbour_weight": 0}
ABLATIONS = {
    "no_weights": {"temperature": None},
    "no_labels": {"label_weight": 0},
    "no_weights_or_labels": {"temperature": None, "label_weight": 0},
    "no_shift": NO_SHIFT,
    "no_entropy": {"entropy_weight": 0},
    "no_vat": {"vat_weight": 0},
    "no_neighbours": {"neighbour_weight": 0},
}
DIGITS = {"network": "large", "width": 32, "batch_size": 64, "steps": 500}


def ldrot(x, y, target, seed, **options):
    model = otshift.LDROT(random_state=seed, progress=False, **options)
    return model.fit(x, y, target).predict(target)


def logistic(x, y, target, seed):
    x, target = (side.reshape(len(side), -1) for side in (x, target))
    return LogisticRegression(max_iter=1000).fit(x, y).predict(target)


def packed(x, y, target):
    """Return both domains as skada takes them."""
    domains = np.repeat([1, -2], [len(x), len(target)])
    return np.vstack([x, target]), np.append(y, np.full(len(target), -1)), domains


def shallow(x, y, target, seed, name, unit_rows, **options):
    import skada

    warnings.simplefilter("ignore")
    x, target = (normalize(side) if unit_rows else side for side in (x, target))
    scale = 10 / np.linalg.norm(x, axis=1).mean()
    rows, labels, domains = packed(scale * x.astype(float), y, scale * target.astype(float))
    adapter = getattr(skada, f"{name}Adapter")(**options)
    model = skada.make_da_pipeline(adapter, LogisticRegression(max_iter=1000))
    return model.fit(rows, labels, sample_domain=domains).predict(rows[len(x) :])


def deep_jdot(x, y, target, seed, **options):
    """The same small network, for 400 steps of 128 rows a side."""
    from skada.deep import DeepJDOT

    class Network(torch.nn.Sequential):
        def forward(self, x, sample_weight=None):
            return super().forward(x)

    torch.manual_seed(seed)
    rows, labels, domains = packed(x, y, target)
    small = otshift.nn.LDROTNetwork.small(x.shape[1], y.max() + 1)
    model = DeepJDOT(
        Network(small.generator, small.source_head), "0", batch_size=128, train_split=None,
        max_epochs=400 * 128 // len(x), optimizer=torch.optim.Adam, lr=1e-3, verbose=0, **options,
    )  # fmt: skip
    model.fit({"X": rows, "sample_domain": domains}, labels)
    return model.predict(rows[len(x) :], sample_domain=domains[len(x) :])


def accuracies(method, tasks, seeds=SEEDS):
    """Return the percentage for each seed and task. Each fit has one core."""
    jobs = list(product(seeds, tasks.values()))
    predictions = Parallel(-1)(delayed(method)(*a, b[0], seed) for seed, (a, b) in jobs)
    scores = [np.mean(p == b[1]) for p, (_, (_, b)) in zip(predictions, jobs, strict=True)]
    return 100 * np.reshape(scores, (len(seeds), -1))


@pytest.fixture
def score(report):
    def run(name, method, tasks, seeds=SEEDS):
        table = accuracies(method, tasks, seeds)
        each = ", ".join(f"{t} {v:.1f}" for t, v in zip(tasks, table.mean(axis=0), strict=True))
        report(f"{name}: {table.mean():.2f}, by seed {table.mean(axis=1).round(1)}; {each}")
        return table.mean()

    return run


@pytest.fixture
def domain(load):
    def numbered(name):
        x, y = load(name)
        return x, np.unique(y, return_inverse=True)[1]

    return numbered


@pytest.fixture
def tasks_of(domain):
    return lambda family: {
        f"{a[0]}>{b[0]}".upper(): (domain(f"{family}_{a}"), domain(f"{family}_{b}"))
        for a, b in permutations(DOMAINS[family], 2)
    }


@pytest.mark.parametrize("family", DOMAINS)
def test_against_the_source_alone(family, tasks_of, score):
    tasks = tasks_of(family)
    adapted = score("LDROT", ldrot, tasks)
    network = score("source only", partial(ldrot, **SOURCE_ONLY), tasks)
    assert adapted > max(network, score("logistic regression", logistic, tasks, [0]))


@pytest.mark.parametrize("name", ABLATIONS)
def test_ablation(name, tasks_of, score):
    assert score(name, partial(ldrot, **ABLATIONS[name]), tasks_of("office31")) > 50


def test_skada_shallow(tasks_of, score):
    methods = [
        ("CORAL", {}),
        ("SubspaceAlignment", {"n_components": 128}),
        ("LinearOTMapping", {"reg": 0.1}),
        ("OTMapping", {}),
        ("EntropicOTMapping", {"reg_e": 0.01, "norm": "max"}),
        ("ClassRegularizerOTMapping", {"reg_e": 2, "reg_cl": 2}),
        ("OTLabelProp", {"n_iter_max": 10**7}),
    ]
    tasks, scores = tasks_of("office31"), []
    for (name, options), unit_rows in product(methods, (False, True)):
        method = partial(shallow, name=name, unit_rows=unit_rows, **options)
        scores.append(score(f"{name}, unit rows {unit_rows}", method, tasks, [0]))
    assert max(scores) > 50


def test_skada_deep_jdot(tasks_of, score):
    """Its two weights are chosen by the target's labels, which favours it."""
    tasks, grid = tasks_of("office31"), [(1e-3, 1e-2), (1e-2, 1e-2), (1e-2, 0.1)]
    methods = [partial(deep_jdot, reg_dist=dist, reg_cl=cl) for dist, cl in grid]
    best = max(methods, key=lambda method: score(method.keywords, method, tasks, [0]))
    assert score(f"best, {best.keywords}", best, tasks) > 50


def test_digits(load, score):
    def small(name):
        x, y = load(name, 10_000)
        images = torch.from_numpy(x.reshape(-1, 1, 28, 28))
        return torch.nn.functional.interpolate(images, 16, mode="area").numpy(), y

    mnist, usps = small("mnist_train"), small("usps_train")
    tasks = {"M>U": (mnist, usps), "U>M": (usps, mnist)}
    adapted = score("LDROT", partial(ldrot, **DIGITS), tasks)
    network = score("source only", partial(ldrot, **DIGITS, **SOURCE_ONLY), tasks)
    assert adapted > max(network, score("logistic regression", logistic, tasks, [0]))


def test_uneven_classes(domain, score):
    def thinned(name, keep):
        x, y = domain(name)
        rows = np.random.default_rng(1).random(len(y)) < np.asarray(keep)[y]
        return x[rows], y[rows]

    rare, tail, third = [1, 0.15], np.geomspace(1, 0.1, 31), np.arange(31) % 3 == 0
    tasks = {
        "rare in the target": (domain("amazonreviews_dvd"), thinned("amazonreviews_books", rare)),
        "rare in both": [thinned(f"amazonreviews_{d}", rare) for d in ("electronics", "kitchen")],
        "long tail in both": [thinned(f"office31_{d}", tail) for d in ("amazon", "webcam")],
        "a third of the classes": (domain("office31_amazon"), thinned("office31_dslr", third)),
    }
    chosen = score("auto", ldrot, tasks)
    score("logistic regression", logistic, tasks, [0])
    assert chosen > score("uniform", partial(ldrot, target_priors="uniform"), tasks)


def test_time(tasks_of, report):
    for name, (a, b) in tasks_of("office31").items():
        start = time.perf_counter()
        predictions = ldrot(*a, b[0], seed=0)
        report(f"{name}: {time.perf_counter() - start:.1f} s")
        assert len(predictions) == len(b[1])
