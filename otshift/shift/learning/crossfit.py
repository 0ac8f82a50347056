"""Fitting a copy of a classifier without each fold."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

from otshift.arrays import Floats, Integers
from otshift.data.labels import Classes, places_among
from otshift.runtime.blas import single_threaded_blas
from otshift.runtime.randomness import own_randomness
from otshift.shift.learning.folds import Folds
from otshift.shift.learning.model import Model, framed
from otshift.shift.learning.rows import Rows
from otshift.shift.learning.seeding import seeded, shares_a_generator
from otshift.shift.learning.threads import side_by_side


def cross_fit(
    classifier: Any, rows: Rows, y: Integers, classes: Classes, folds: Folds, weighted: bool = False
) -> tuple[list[Model], Floats]:
    """Return a model for each fold, and each row's probabilities from the one that never saw it."""
    template, names = seeded(classifier, folds.seed), _as_labels(classes)
    probabilities = np.empty((len(y), len(classes)))

    def fit(fold: int) -> Model:
        held_out = folds.of_row == fold
        x, labels, weights = rows.x[~held_out], names[y[~held_out]], rows.weights[~held_out]
        extra = {"sample_weight": weights / weights.mean()} if weighted else {}
        fitted = clone(template) if (labels != labels[0]).any() else DummyClassifier()
        fitted.fit(framed(x, rows.columns), labels, **extra)
        places = places_among(names, fitted.classes_)
        model = Model(fitted, rows.columns, places, len(classes)).scaled_to(x)
        probabilities[held_out] = model(rows.x[held_out])
        return model

    in_turn = shares_a_generator(template)  # Also with the fits of calls on other threads.
    values = 0 if in_turn else rows.x.size
    with own_randomness(0) if in_turn else nullcontext(), single_threaded_blas():
        return side_by_side(fit, range(len(folds)), values, "classifier"), probabilities


def _as_labels(classes: Classes) -> np.ndarray:
    """Keep the users' names where scikit-learn takes them, since `class_weight` refers to them."""
    kinds = set(map(type, classes))
    whole = kinds == {float} and not (np.array(classes) % 1).any()
    return np.array(classes if whole or kinds in ({str}, {int}, {bool}) else range(len(classes)))
