"""`estimate_priors` beside QuaPy: error, coverage, the test of p(x | y), and time."""

import time
from collections import defaultdict

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from otshift import PriorEstimator

quantifiers = pytest.importorskip("quapy.method.aggregative")
pytestmark = pytest.mark.filterwarnings("ignore")

SETS = {  # Rows of the source, and of each target.
    "fashion_train": (6000, 1000),
    "mnist_train": (6000, 1000),
    "emnist_a_to_m": (3000, 300),
    "kmnist_test": (3000, 500),
    "usps_train": (2000, 300),
    "amazonreviews_kitchen": (1000, 400),
    "agnews": (3000, 1000),
    "dbpedia": (2000, 300),
}
CONCENTRATIONS = (10, 1, 0.3, 0.1)  # Of the Dirichlet shifts, from mild to strong.
SPLITS, DRAWS = 5, 10
METHODS = ("bayes", "em", "bbse", "bbse_soft", "rlls")
PEERS = {
    "EMQ-BCTS": lambda model: quantifiers.EMQ.EMQ_BCTS(model),
    "PACC": lambda model: quantifiers.PACC(model),
    "KDEy": lambda model: quantifiers.KDEyML(model, random_state=0),
}


def base_classifier():
    return LogisticRegression(max_iter=200)


def split(data, rows, seed):
    """Return a source, and a function that draws shifted targets from the other rows."""
    x, y = data[0], np.unique(data[1], return_inverse=True)[1]
    random = np.random.default_rng([seed, 2027])
    source, pool = np.split(random.permutation(len(y)), [rows])
    by_class = [pool[y[pool] == k] for k in range(y.max() + 1)]

    def draw(size, concentration):
        priors = random.dirichlet(np.full(len(by_class), concentration))
        counts = random.multinomial(size, priors)
        parts = zip(by_class, counts, strict=True)
        chosen = np.concatenate([random.choice(part, n, n > len(part)) for part, n in parts])
        return x[chosen], priors, counts / size

    return (x[source], y[source]), draw


def covers(interval, truth):
    return ((interval[:, 0] <= truth) & (truth <= interval[:, 1])).mean()


def fitted_peers(source):
    """Fit QuaPy's methods on one cross-validation, which is the same for all three."""
    model = base_classifier()
    peers = {name: make(model) for name, make in PEERS.items()}
    held_out = peers["PACC"].classifier_fit_predict(*source)
    peers["EMQ-BCTS"].train_prevalence = np.bincount(source[1]) / len(source[1])
    for peer in peers.values():
        peer.aggregation_fit(*held_out)
    return peers


def listed(table, digits):
    return ", ".join(f"{name} {np.mean(values):.{digits}f}" for name, values in table.items())


def test_error_and_coverage(load, report):
    errors, coverage = (defaultdict(lambda: defaultdict(list)) for _ in range(2))
    for name, (rows, size) in SETS.items():
        for seed in range(SPLITS):
            source, draw = split(load(name), rows, seed)
            peers, own = fitted_peers(source), PriorEstimator(source)
            ours = PriorEstimator(source, classifier=base_classifier())
            for concentration in CONCENTRATIONS * DRAWS:
                x, priors, shares = draw(size, concentration)
                estimates = {method: ours.estimate(x, method=method) for method in METHODS}
                estimates["default classifier"] = own.estimate(x)
                found = {method: estimate.priors for method, estimate in estimates.items()}
                found |= {method: peer.predict(x) for method, peer in peers.items()}
                for row in (name, f"concentration {concentration}", "all"):
                    for method, guess in found.items():
                        errors[row][method].append(np.abs(guess - shares).sum())
                    for method, estimate in estimates.items():
                        coverage[row][method].append(covers(estimate.interval, priors))
                    bayes = estimates["bayes"]
                    coverage[row]["bayes, sample"].append(covers(bayes.sample_interval, shares))
                    coverage[row]["false alarms"].append(not bayes.assumption_holds)
    for row in errors:
        report(f"{row}: L1 {listed(errors[row], 4)}")
    for row in coverage:
        report(f"{row}: coverage {listed(coverage[row], 3)}")
    assert np.mean(errors["all"]["bayes"]) <= min(np.mean(errors["all"][peer]) for peer in PEERS)
    assert 0.92 <= np.mean(coverage["all"]["bayes"]) <= 0.98


@pytest.mark.parametrize("classifier", [None, base_classifier()], ids=["default", "logistic"])
def test_the_test_on_mnist_and_usps(load, report, classifier):
    alarms, usps = defaultdict(list), load("usps_train")[0]
    for seed in range(40):
        source, draw = split(load("mnist_train"), 3000, seed)
        estimator = PriorEstimator(source, classifier=classifier)
        targets = [("MNIST", draw(1000, concentration)[0]) for concentration in CONCENTRATIONS * 6]
        for size in (30, 1000):
            rows = np.random.default_rng(seed).choice(len(usps), size, replace=False)
            targets.append((f"{size} rows of USPS", usps[rows]))
        for name, x in targets:
            alarms[name].append(not estimator.estimate(x).assumption_holds)
    report(f"rejected: {listed(alarms, 3)}")
    assert np.mean(alarms["MNIST"]) < 0.08
    assert all(alarms["1000 rows of USPS"])


def timed(fit, targets):
    """Return the seconds to fit and estimate once, and then for each further target."""
    start = time.perf_counter()
    estimate = fit()
    estimate(targets[0])
    first = time.perf_counter()
    for x in targets[1:]:
        estimate(x)
    return first - start, (time.perf_counter() - first) / (len(targets) - 1)


@pytest.mark.parametrize("name", SETS)
def test_time(load, report, name):
    rows, size = SETS[name]
    source, draw = split(load(name), rows, 0)
    targets = [draw(size, concentration)[0] for concentration in CONCENTRATIONS * 3]

    def peer(make, jobs):
        quantifier = make(base_classifier())
        quantifier.n_jobs = jobs
        with threadpool_limits(1 if jobs > 1 else None):
            return quantifier.fit(*source).predict

    def ours(classifier):
        return PriorEstimator(source, classifier=classifier).estimate

    fits = {
        "otshift": lambda: ours(base_classifier()),
        "default classifier": lambda: ours(None),
        **{label: lambda make=make: peer(make, 1) for label, make in PEERS.items()},
        "EMQ-BCTS, two jobs": lambda: peer(PEERS["EMQ-BCTS"], 2),
        "PACC, two jobs": lambda: peer(PEERS["PACC"], 2),
    }
    times = {
        label: np.min([timed(fit, targets) for _ in range(2)], 0) for label, fit in fits.items()
    }
    report(", ".join(f"{label} {a:.3g} s + {b * 1e3:.3g} ms" for label, (a, b) in times.items()))
