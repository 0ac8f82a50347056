import re
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from problems import probabilities
from scipy.special import softmax
from sklearn.datasets import load_digits, make_circles
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.svm import LinearSVC

from otshift import Dataset, PriorEstimator, estimate_priors

METHODS = ["bayes", "em", "bbse", "bbse_soft", "rlls"]
each_method = pytest.mark.parametrize("method", METHODS)


def mixture(seed, sizes, separation=2.5):
    y = np.repeat(np.arange(len(sizes)), sizes)
    means = separation * np.eye(len(sizes))
    return np.random.default_rng(seed).normal(size=(len(y), len(sizes))) + means[y], y


def miscalibrated(x):
    return softmax(4 * x + np.linspace(0, 3, x.shape[1]), axis=1)


def precomputed(source, target, method="bayes"):
    return estimate_priors(source, target, classifier="precomputed", method=method)


def hard(*counts):
    return np.repeat(np.eye(len(counts)), counts, axis=0)


def assert_valid(estimate):
    assert estimate.priors.min() >= 0
    assert estimate.priors.sum() == pytest.approx(1, abs=1e-12)
    wide, narrow = estimate.interval.T, estimate.sample_interval.T
    ends = [0 * wide[0], wide[0], narrow[0], estimate.priors, narrow[1], wide[1], 1 + 0 * wide[1]]
    assert np.diff(ends, axis=0).min() >= -1e-5


SOURCE, TARGET = mixture(0, (300, 300, 300)), mixture(1, (60, 180, 360))[0]
RECALL_90 = np.vstack([hard(450, 50), hard(50, 450)]), np.repeat([0, 1], 500)


@each_method
def test_a_known_confusion_matrix(method):
    close = 3e-3 if method == "bayes" else 1e-4 if method == "em" else 1e-9
    assert precomputed(RECALL_90, hard(260, 740), method).priors == pytest.approx(
        [0.2, 0.8], abs=close
    )
    beyond = precomputed(RECALL_90, hard(950, 50), method)
    assert beyond.priors == pytest.approx([1, 0], abs=close)
    assert_valid(beyond)
    assert beyond.assumption_holds is None
    assert "cannot be tested" in repr(beyond)


def test_the_interval_counts_both_sides():
    def width(source_copies, target_copies):
        source = [np.repeat(part, source_copies, axis=0) for part in RECALL_90]
        estimate = precomputed(tuple(source), hard(260, 740).repeat(target_copies, 0), "bbse")
        return np.ptp(estimate.interval[1])

    source, target = (0.2**2 + 0.8**2) * 0.09 / 500, 0.74 * 0.26 / 1000  # By the delta method.
    for copies in ((1, 1), (100, 1), (1, 100)):
        error = np.sqrt(source / copies[0] + target / copies[1]) / 0.8
        assert width(*copies) == pytest.approx(2 * 1.96 * error, rel=0.03)


@each_method
@pytest.mark.parametrize("sizes", [(40, 25, 10), (400, 250, 100)])
@pytest.mark.parametrize("classifier", ["precomputed", None])
def test_the_same_rows_on_both_sides_have_weight_1(method, sizes, classifier):
    x, y = mixture(0, sizes)
    x = miscalibrated(x)
    estimate = estimate_priors((x, y), x[::-1], classifier=classifier, method=method)
    np.testing.assert_allclose(estimate.weights, 1, atol=1e-6)
    assert estimate.assumption_holds


@each_method
@pytest.mark.parametrize("exactly", [False, True])
def test_classes_that_cannot_be_told_apart(method, exactly):
    def side(seed, sizes):
        x, y = mixture(seed, sizes, separation=0)
        x[:, 0] += 5 * (y == 0)
        return miscalibrated(x[:, [0, 1, 1]] if exactly else x), y

    said_so = 0
    for seed in range(0, 40, 2):
        estimate = precomputed(side(seed, (300,) * 3), side(seed + 1, (600, 1400, 0))[0], method)
        assert_valid(estimate)
        assert estimate.priors[0] == pytest.approx(0.3, abs=0.08)
        wide = np.ptp(estimate.interval[1:], axis=1).min() > 0.65
        said_so += wide and bool(re.search(r"says little about .* 1, 2\.", repr(estimate)))
    assert said_so >= 18


@each_method
@pytest.mark.parametrize("classifier", [None, LogisticRegression()])
def test_five_labelled_and_seven_unlabelled_rows(method, classifier):
    source, target = mixture(0, (2, 3), 8), mixture(1, (3, 4), 8)[0]
    estimate = estimate_priors(source, target, classifier=classifier, method=method)
    assert_valid(estimate)
    assert np.ptp(estimate.interval, axis=1).min() > 0.6


@each_method
@given(
    st.integers(0, 10**6),
    st.lists(st.sampled_from([2, 3, 20, 300]), min_size=2, max_size=5),
    st.sampled_from([1, 7, 200]),
    st.sampled_from([0.002, 0.3, 1e4]),
)
def test_any_probabilities_give_a_point_of_the_simplex(method, seed, sizes, rows, concentration):
    y = np.repeat(np.arange(len(sizes)), sizes)
    x = probabilities(seed, len(y), len(sizes), concentration)
    x = np.eye(len(sizes))[y] if seed % 5 == 0 else x
    assert_valid(precomputed((x, y), probabilities(seed + 1, rows, len(sizes), 0.05), method))


@pytest.mark.parametrize(
    "classifier",
    [
        None,
        LogisticRegression(),
        RandomForestClassifier(20),
        KNeighborsClassifier(1),
        GaussianNB(),
        LinearSVC(),
        NearestCentroid(),
        LogisticRegression().fit(*mixture(2, (200, 30, 30))),
        LinearSVC().fit(*mixture(2, (200, 30, 30))),
    ],
    ids=lambda classifier: type(classifier).__name__,
)
def test_any_classifier_and_one_fit_for_every_method(classifier):
    estimator = PriorEstimator(SOURCE, classifier=classifier)
    for method in METHODS:
        estimate = estimator.estimate(TARGET, method=method)
        assert estimate.priors == pytest.approx([0.1, 0.3, 0.6], abs=0.04)
        assert estimate.method == method
    again = estimate_priors(SOURCE, TARGET, classifier=classifier, method=method)
    assert (again.priors.tolist(), again.pvalue) == (estimate.priors.tolist(), estimate.pvalue)


def test_the_default_classifier_needs_no_scaling_and_no_linear_boundary():
    (x, y), (pool, labels) = (make_circles(900, noise=0.06, random_state=k) for k in (0, 1))
    target = np.vstack([pool[labels == 0][:100], pool[labels == 1][:400]])
    source, target = (np.c_[part * [1e-6, 1e6] + [0, 1e9], 0 * part] for part in (x, target))
    estimate = estimate_priors((source, y), target)
    assert estimate.priors == pytest.approx([0.2, 0.8], abs=0.03)
    assert np.ptp(estimate.sample_interval[0]) < 0.08


def test_discrete_features():
    estimate = estimate_priors((RECALL_90[0][:, 1], RECALL_90[1]), hard(260, 740)[:, 1])
    assert estimate.priors == pytest.approx([0.2, 0.8], abs=0.01)
    assert estimate.assumption_holds is not False
    blind = estimate_priors((np.ones((900, 2)), SOURCE[1]), np.ones((50, 2)))
    assert blind.interval.tolist() == [[0, 1]] * 3
    assert "says little about the shares of 0, 1, 2" in repr(blind)


def test_coverage_false_alarms_and_error_by_simulation():
    random, trials = np.random.default_rng(0), []
    for seed in range(60):
        x, y = mixture(seed, (150, 100, 60, 40), 2)
        estimator = PriorEstimator((miscalibrated(x), y), classifier="precomputed")
        for concentration in (0.3, 1, 3, 30):
            priors = random.dirichlet(np.full(4, concentration))
            sizes = random.multinomial(300, priors)
            target = miscalibrated(mixture(random, sizes, 2)[0])
            ours, bbse = (estimator.estimate(target, method=name) for name in ("bayes", "bbse"))
            pairs = (ours.interval, priors), (ours.sample_interval, sizes / 300)
            covered = [
                ((ends[:, 0] <= truth) & (truth <= ends[:, 1])).mean() for ends, truth in pairs
            ]
            errors = [np.abs(found.priors - sizes / 300).sum() for found in (ours, bbse)]
            trials.append([*covered, not ours.assumption_holds, *errors])
    population, sample, alarms, error, bbse_error = np.mean(trials, axis=0)
    assert 0.92 < population < 0.98
    assert 0.92 < sample < 0.98
    assert 0.01 < alarms < 0.1
    assert error < 0.9 * bbse_error


def test_a_change_of_the_classes_themselves_is_noticed():
    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    source, pool = order[:1000], order[1000:]
    estimator = PriorEstimator((x[source], y[source]))
    for same in (pool[y[pool] < 4], source[y[source] > 6]):
        assert "No sign that p(x | y) changed" in repr(estimator.estimate(x[same]))
    for changed in (x[pool] * 0.8, np.roll(x[pool], 1, axis=1)):
        estimate = estimator.estimate(changed)
        assert estimate.assumption_holds is False
        assert repr(estimate).splitlines()[-1].startswith("p(x | y) changed")
    known = source[y[source] < 9]
    assert estimate_priors((x[known], y[known]), x[pool]).assumption_holds is False


def test_a_classifier_that_has_seen_the_source_is_noticed():
    forest = RandomForestClassifier(20, random_state=0).fit(*mixture(0, (300, 300), 1))
    source, target = mixture(0, (300, 300), 1), mixture(1, (100, 300), 1)[0]
    estimate = estimate_priors(source, target, classifier=forest)
    assert "or the model was trained on the source's rows" in repr(estimate)


def test_weights_adjust_and_shift():
    source = RECALL_90[0], np.array(["no", "yes"])[RECALL_90[1]]
    estimate = precomputed(source, hard(260, 740), "bbse")
    assert estimate.classes == ("no", "yes")
    assert estimate.weights == pytest.approx([0.4, 1.6])
    assert estimate.shift == pytest.approx(0.6)
    assert estimate.sample_weights(["yes", "yes", "no"]) == pytest.approx([1.6, 1.6, 0.4])
    frame = pd.DataFrame({"yes": [0.5, 0.2], "no": [0.5, 0.8]})
    for rows in ([[0.5, 0.5], [0.8, 0.2]], torch.tensor([[0.5, 0.5], [0.8, 0.2]]), frame):
        np.testing.assert_allclose(estimate.adjust(rows), [[0.2, 0.8], [0.5, 0.5]], 1e-6)
    assert estimate.adjust([0.5, 0.2]) == pytest.approx([0.8, 0.5])
    assert precomputed(source, hard(950, 50), "bbse").adjust([[0, 1]]).tolist() == [[0, 1]]
    assert "yes     0.500   0.800  [0.756, 0.843]    1.60" in repr(estimate)
    with pytest.raises(ValueError, match=r"row 0 .* softmax"):
        estimate.adjust([[3.0, -1.0]])
    with pytest.raises(ValueError, match="'maybe'"):
        estimate.sample_weights(["maybe"])
    with pytest.raises(FrozenInstanceError):
        estimate.priors = None


def test_probabilities_and_classifiers_are_matched_to_classes_by_name():
    x, y = miscalibrated(SOURCE[0]), np.array(["a", "b", "c"])[SOURCE[1]]
    expected = precomputed((x, y), miscalibrated(TARGET)).priors
    frame = pd.DataFrame(miscalibrated(TARGET), columns=list("abc"))[list("cab")]
    assert precomputed((x, y), frame).priors == pytest.approx(expected)
    model = LogisticRegression().fit(mixture(2, (300,) * 3)[0], y)
    turned = estimate_priors(Dataset(SOURCE[0], y, classes="cab"), TARGET, classifier=model)
    assert turned.classes == ("a", "b", "c")  # As the columns of the model's probabilities.
    assert turned.priors == pytest.approx([0.1, 0.3, 0.6], abs=0.03)
    scores = precomputed((RECALL_90[0][:, 1], RECALL_90[1]), hard(260, 740)[:, 1], "bbse")
    assert scores.priors == pytest.approx([0.2, 0.8])


@each_method
def test_row_weights(method):
    counted = Dataset([[1, 0], [0, 1]], weights=[26, 74])
    assert precomputed(RECALL_90, counted, method).priors[0] == pytest.approx(0.2, abs=0.25)
    source = Dataset(*RECALL_90, weights=1 + 2 * RECALL_90[1])
    estimate = precomputed(source, Dataset(hard(500, 500), weights=[26] * 500 + [74] * 500), method)
    assert estimate.source_priors == pytest.approx([0.25, 0.75])
    assert estimate.priors == pytest.approx([0.2, 0.8], abs=0.02)
    padded = Dataset(
        np.vstack([SOURCE[0], TARGET]), [*SOURCE[1], *[7] * 600], weights=hard(900, 600)[:, 0]
    )
    expected = estimate_priors(SOURCE, TARGET, method=method, classifier=GaussianNB())
    estimate = estimate_priors(padded, TARGET, method=method, classifier=GaussianNB())
    np.testing.assert_allclose(estimate.interval, expected.interval)


@pytest.mark.parametrize(
    ("source", "target", "options", "message"),
    [
        (SOURCE[0], TARGET, {}, "'source' has no labels"),
        ((SOURCE[0], np.eye(3)[SOURCE[1]]), TARGET, {}, "'source' has probability rows"),
        (SOURCE, TARGET[:, :2], {}, "'source' has 3 columns and 'target' has 2"),
        (SOURCE, TARGET * np.nan, {}, "'target': row 0 has nan"),
        (mixture(0, (9, 1, 9)), TARGET, {}, "too little data.* classes: 1"),
        ((SOURCE[0], [0] * 900), TARGET, {}, "for 2 to 2,000 classes"),
        (SOURCE, TARGET, {"method": "mle"}, "method must be one of 'bayes'"),
        (SOURCE, TARGET, {"classifier": LinearRegression()}, "must be a scikit-learn classifier"),
        (SOURCE, TARGET, {"classifier": "probabilities"}, "unless 'precomputed'"),
        (SOURCE, TARGET, {"classifier": "precomputed"}, "'source': row 0 .* softmax"),
        (RECALL_90, hard(1, 1, 1), {"classifier": "precomputed"}, "'target': .* each of 2 classes"),
        (SOURCE, TARGET, {"classifier": GaussianNB().fit(SOURCE[0], SOURCE[1] + 1)}, "has 0, 3"),
    ],
)
def test_refusals(source, target, options, message):
    with pytest.raises(ValueError, match=message):
        estimate_priors(source, target, **options)


@pytest.mark.parametrize("kind", ["oversampled source", "repeated target", "long tail"])
def test_copies_and_rare_classes_raise_no_false_alarms(kind):
    alarms, covered = [], []
    for seed in range(0, 60, 2):
        sizes = (60, 30, 6, 3) if kind == "long tail" else (60, 60, 15, 15)
        (x, y), target = mixture(seed, sizes, 4), mixture(seed + 1, (50,) * 4, 4)[0]
        copies = np.where(y > 1, 4, 1) if kind == "oversampled source" else 1
        target = np.repeat(target, 8 if kind == "repeated target" else 1, axis=0)
        estimate = estimate_priors((x.repeat(copies, axis=0), y.repeat(copies)), target)
        alarms.append(not estimate.assumption_holds)
        covered.append(np.prod(estimate.sample_interval - 0.25, axis=1) <= 0)
    assert np.mean(alarms) <= 0.14
    assert np.mean(covered) >= 0.9


def test_a_value_that_recurs_by_chance_is_no_copy():
    x, y = mixture(0, (500, 500))
    x[:100] = 0  # Such as an empty document.
    for source in ((x, y), (x.round(), y)):
        estimate = estimate_priors(source, source[0][::2], classifier=GaussianNB())
        assert np.ptp(estimate.sample_interval[0]) < 0.09


def test_a_classifier_that_knows_nothing_raises_no_alarm():
    estimate = estimate_priors(SOURCE, TARGET, classifier=DummyClassifier())
    assert estimate.priors == pytest.approx(estimate.source_priors)
    assert estimate.pvalue > 0.01


def test_columns_in_another_order():
    source, target = (pd.DataFrame(miscalibrated(x)) for x in (SOURCE[0], TARGET))
    expected = precomputed((source, SOURCE[1]), target).priors
    assert precomputed((source, SOURCE[1]), target[[2, 0, 1]]).priors == pytest.approx(expected)
    turned = (source[[2, 0, 1]].rename(columns=str), SOURCE[1]), target[[2, 0, 1]].to_numpy()
    assert precomputed(*turned).priors == pytest.approx(expected)
    prefixed = (source.add_prefix("p"), SOURCE[1]), target[[2, 0, 1]].add_prefix("p")
    assert precomputed(*prefixed).priors == pytest.approx(expected)
    learned = estimate_priors((source, SOURCE[1]), target).priors
    assert estimate_priors((source, SOURCE[1]), target[[2, 0, 1]]).priors == pytest.approx(learned)
    with pytest.raises(ValueError, match="Put the columns in the order 0, 1, 2"):
        precomputed((source.to_numpy()[:, ::-1], SOURCE[1]), target)


def test_a_search_is_seeded_and_a_fitted_classifier_is_kept():
    grid, splitter = {"C": [1e-3, 1]}, KFold(2, shuffle=True)
    search = GridSearchCV(LogisticRegression(solver="saga", tol=0.1), grid, cv=splitter)
    first, second = (estimate_priors(SOURCE, TARGET, classifier=search) for _ in range(2))
    assert first.priors.tolist() == second.priors.tolist()
    assert splitter.random_state is None
    model = GaussianNB().fit(*mixture(2, (50,) * 3))
    estimator = PriorEstimator(SOURCE, classifier=model)
    before = estimator.estimate(TARGET).priors
    model.fit(-SOURCE[0], SOURCE[1])
    assert estimator.estimate(TARGET).priors.tolist() == before.tolist()
