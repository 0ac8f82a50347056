"""Fitting a copy of a classifier without each fold."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.svm import LinearSVC

from otshift.arrays import Floats, Integers
from otshift.data.labels import Classes
from otshift.runtime.blas import single_threaded_blas
from otshift.shift.learning.folds import Folds
from otshift.shift.learning.model import Model, framed
from otshift.shift.learning.rows import Rows
from otshift.shift.learning.threads import side_by_side


def cross_fit(
    classifier: Any, rows: Rows, y: Integers, classes: Classes, folds: Folds, weighted: bool = False
) -> tuple[list[Model], Floats]:
    """Return a model for each fold, and each row's probabilities from the one that never saw it."""
    template, names = _seeded(classifier, folds.seed), _as_labels(classes)
    place = {name: k for k, name in enumerate(names)}
    probabilities = np.empty((len(y), len(classes)))

    def fit(fold: int) -> Model:
        held_out = folds.of_row == fold
        x, labels, weights = rows.x[~held_out], names[y[~held_out]], rows.weights[~held_out]
        extra = {"sample_weight": weights / weights.mean()} if weighted else {}
        fitted = clone(template) if (labels != labels[0]).any() else DummyClassifier()
        fitted.fit(framed(x, rows.columns), labels, **extra)
        places = np.array([place[name] for name in fitted.classes_])
        model = Model(fitted, rows.columns, places, len(classes)).scaled_to(x)
        probabilities[held_out] = model(rows.x[held_out])
        return model

    values = 0 if _shares_a_generator(template) else rows.x.size
    with single_threaded_blas():
        return side_by_side(fit, range(len(folds)), values, "classifier"), probabilities


def _seeded(classifier: Any, seed: int) -> Any:
    """Return a copy in which no part draws from numpy's global generator."""
    unseeded = [
        name
        for name, value in classifier.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    return clone(classifier).set_params(**dict.fromkeys(unseeded, seed % 2**32))


def _shares_a_generator(classifier: Any) -> bool:
    """liblinear and libsvm have one generator for all threads, so their fits must take turns."""
    return any(
        isinstance(value, LinearSVC)
        or (isinstance(value, str) and value == "liblinear")
        or (name.endswith("probability") and value is True)
        for name, value in [("", classifier), *classifier.get_params().items()]
    )


def _as_labels(classes: Classes) -> np.ndarray:
    """Keep the users' names where scikit-learn takes them, since `class_weight` refers to them."""
    kinds = set(map(type, classes))
    whole = kinds == {float} and not (np.array(classes) % 1).any()
    return np.array(classes if whole or kinds in ({str}, {int}, {bool}) else range(len(classes)))
