import warnings

import numpy as np
import oracle
import pandas as pd
import pytest
from problems import blobs
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.multiclass import OutputCodeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from threadpoolctl import threadpool_limits

from otshift import Dataset, label_shift, solve_label_shift
from otshift.shift.learning.crossfit import cross_fit
from otshift.shift.learning.folds import Folds
from otshift.shift.learning.rows import Rows

A, B = blobs(0, 120), blobs(1, sizes=(70, 20, 10))


def separated(seed, sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(seed).normal(size=(len(y), 4)) + 12 * np.eye(4)[y], y


def test_a_fitted_labeler_is_used_as_it_is():
    model, other = LogisticRegression().fit(*A), LogisticRegression().fit(*B)
    coefficients = model.coef_.copy()
    expected = oracle.label_shift(model.predict_proba(A[0]), model.predict_proba(B[0]))
    for a, b in ((A, B), (A[0], B[0])):
        assert label_shift(a, b, labeler=model) == pytest.approx(expected, rel=1e-3)
    np.testing.assert_array_equal(model.coef_, coefficients)
    expected = oracle.label_shift(model.predict_proba(A[0]), other.predict_proba(B[0]))
    assert label_shift(A, B, labeler=(model, other)) == pytest.approx(expected, rel=1e-3)


def test_a_fitted_labeler_without_probabilities_gives_its_predictions():
    model = SVC().fit(*A)
    expected = label_shift(model.predict(A[0]), model.predict(B[0]))
    assert label_shift(A, B, labeler=model) == pytest.approx(expected)


@pytest.mark.parametrize("copies", [1, 3])
def test_no_row_is_predicted_by_a_model_that_saw_it(copies):
    random = np.random.default_rng(0)
    x, y = (np.repeat(part, copies, 0) for part in (random.random((400, 3)), np.arange(400) % 2))
    rows = Rows.of(Dataset(x, y))
    folds = Folds.of(x, y, rows.weights, 0)
    _, held_out = cross_fit(KNeighborsClassifier(1), rows, y, (0, 1), folds)
    assert 0.4 < (held_out.argmax(axis=1) == y).mean() < 0.6
    assert np.bincount(2 * folds.of_row + y).tolist() == [50 * copies] * 8


@pytest.mark.parametrize(
    "labeler",
    [
        LogisticRegression(C=100),
        RandomForestClassifier(10),
        make_pipeline(StandardScaler(), KNeighborsClassifier(3)),
        RidgeClassifier(),
        LinearSVC(),
        SVC(decision_function_shape="ovo"),
        OutputCodeClassifier(LogisticRegression(), code_size=6),
    ],
    ids=lambda labeler: type(labeler).__name__,
)
def test_any_classifier_recovers_separated_labels(labeler):
    a, b = separated(0, (40, 40, 40, 40)), separated(1, (80, 20))
    before = repr(labeler), np.random.get_state()[1].tolist()  # noqa: NPY002
    result = solve_label_shift(a, b, labeler=labeler)
    assert result.shift == pytest.approx(label_shift(a, b), abs=0.06)
    assert result.setting == "partial"
    assert label_shift(a, b, labeler=labeler) == result.shift
    assert (repr(labeler), np.random.get_state()[1].tolist()) == before  # noqa: NPY002
    assert not hasattr(labeler, "classes_")


def test_each_side_has_its_own_labelling_function():
    noisy = A[0], np.random.default_rng(0).permutation(A[1])
    assert label_shift(A, noisy) == 0
    assert label_shift(A, noisy, labeler=LogisticRegression()) > 0.4


def test_the_order_of_rows_and_the_names_of_classes_do_not_matter():
    order = np.random.default_rng(0).permutation(120)
    assert label_shift(A, (A[0][order], A[1][order]), labeler=KNeighborsClassifier()) == 0
    assert label_shift(A, Dataset(*A, classes=[2, 0, 1]), labeler=KNeighborsClassifier()) == 0
    expected = label_shift(A, B, labeler=LogisticRegression(class_weight={0: 5}))
    named = [(x, np.array(["ant", "bee", "cat"])[y]) for x, y in (A, B)]
    assert label_shift(*named, labeler=LogisticRegression(class_weight={"ant": 5})) == expected
    paired = [(x, [(label, "pair") for label in y]) for x, y in (A, B)]
    assert label_shift(*paired, labeler=LogisticRegression(class_weight={0: 5})) == expected


def test_sides_may_differ_in_columns_and_have_tiny_classes():
    wide = np.hstack([B[0], B[0]]), B[1]
    assert 0 < label_shift(A, wide, labeler=LogisticRegression()) < 2
    lonely = separated(0, (30, 1))
    one_class = lonely[0], np.zeros(31, int)
    assert 0 < label_shift(lonely, one_class, labeler=LogisticRegression()) < 0.1


def test_weights():
    a, b = separated(0, (50, 50)), separated(1, (50, 50))
    weighted = Dataset(*a, weights=1 + 2 * a[1])
    assert label_shift(weighted, b, labeler=LogisticRegression()) == pytest.approx(0.5, abs=0.02)
    padded = Dataset(np.vstack([A[0], B[0]]), [*A[1], *B[1] + 5], weights=[1] * 120 + [0] * 100)
    assert label_shift(padded, A, labeler=KNeighborsClassifier()) == 0
    with pytest.raises(ValueError, match="KNeighborsClassifier takes no sample_weight"):
        label_shift(weighted, b, labeler=KNeighborsClassifier())


def test_a_pipeline_can_choose_columns_by_name():
    a, b = ((pd.DataFrame(x, columns=list("wxyz")), y) for x, y in (A, B))
    labeler = make_pipeline(make_column_transformer(("passthrough", ["x"])), LogisticRegression())
    narrow = [(x[:, 1:2], y) for x, y in (A, B)]
    expected = label_shift(*narrow, labeler=labeler[-1])
    assert label_shift(a, b, labeler=labeler) == pytest.approx(expected, abs=0.1)
    labeler.fit(*a)
    assert label_shift(a[0], a[0][list("zyxw")], labeler=labeler) == 0


def test_threads_change_neither_the_number_nor_the_warning_filters():
    a, b = blobs(0, 1100, 200), blobs(1, 1100, 200)
    value = label_shift(a, b, labeler=LogisticRegression(C=1e-3))
    filters = list(warnings.filters)
    assert label_shift(a, b, labeler=LogisticRegression(C=1e-3)) == value
    assert warnings.filters == filters
    with threadpool_limits(1):
        assert label_shift(a, b, labeler=LogisticRegression(C=1e-3)) == value


@pytest.mark.parametrize(
    ("b", "labeler", "message"),
    [
        (B, LinearRegression(), "must be a scikit-learn classifier"),
        (B, LogisticRegression, "must be a scikit-learn classifier"),
        (B, "logistic", "must be a scikit-learn classifier"),
        (B[0], LogisticRegression(), "'b' has no labels.*estimate_priors"),
        ((None, B[1]), LogisticRegression(), "'b' has no features"),
        ((B[0], np.eye(3)[B[1]]), LogisticRegression(), "'b' has probability rows"),
        (B[0], None, "estimate_priors"),
        (B[0].reshape(-1, 2, 2), None, "estimate_priors"),
        ((B[0], None), None, "'b' has no labels.*estimate_priors"),
        (B[0][:, 0], None, "estimate_priors"),
        (Dataset(B[0]), None, "estimate_priors"),
    ],
)
def test_refusals(b, labeler, message):
    with pytest.raises(ValueError, match=message):
        label_shift(A, b, labeler=labeler)
