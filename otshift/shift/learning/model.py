"""Any scikit-learn classifier, as a function from rows to probabilities."""

import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from otshift.arrays import Floats, Integers
from otshift.data.labels import Classes, places_among, read_labels
from otshift.data.names import Columns

ALREADY_FITTED = "standardize would change what a model that is already fitted sees or has given."


def is_fitted(classifier: Any, option: str) -> bool:
    """Tell a fitted classifier from an unfitted one, and refuse anything else."""
    if hasattr(classifier, "classes_") and hasattr(classifier, "predict"):
        return True
    from sklearn.base import BaseEstimator, is_classifier

    if isinstance(classifier, BaseEstimator) and is_classifier(classifier):
        return False
    raise ValueError(
        f"{option} must be a scikit-learn classifier, such as LogisticRegression(), "
        f"not {classifier!r}."
    )


def known_classes(classifier: Any, given: Classes) -> Classes:
    """Return a fitted classifier's classes, by the given names if it was fitted to their places."""
    known = read_labels(classifier.classes_, classifier.classes_)[1]
    named = known == tuple(range(len(given))) and all(isinstance(name, str) for name in given)
    return given if named else known


def framed(x: Floats, columns: Columns) -> Any:
    """Give features their names back, by which a pipeline may choose among them."""
    if columns and "pandas" in sys.modules:
        return sys.modules["pandas"].DataFrame(x, columns=list(columns))
    if columns and "polars" in sys.modules:
        return sys.modules["polars"].DataFrame(x, schema=columns, orient="row")
    return x


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted classifier. Its scores, if it has no probabilities, go through a softmax."""

    classifier: Any
    columns: Columns
    places: Integers  # Of its classes, among the `count` that the probabilities are over.
    count: int
    score_spread: float = 0  # 0 if scores are not used.

    @classmethod
    def of(cls, classifier: Any, columns: Columns) -> "Model":
        count = len(classifier.classes_)
        return cls(classifier, columns, np.arange(count), count)

    def scaled_to(self, x: Floats) -> "Model":
        """Return a model that uses any scores, in units of their spread on some of these rows."""
        classifier = self.classifier
        if hasattr(classifier, "predict_proba") or not hasattr(classifier, "decision_function"):
            return self
        scores = self._scores(x[:: 1 + len(x) // 256])
        by_class = scores.shape[1] == len(self.places)  # Some score each pair of classes.
        return replace(self, score_spread=float(scores.std())) if by_class else self

    def __call__(self, x: Floats) -> Floats:
        if self.score_spread:
            own = softmax(self._scores(x) / self.score_spread, axis=1)
        elif hasattr(self.classifier, "predict_proba"):
            own = self.classifier.predict_proba(self._input(x))
        else:
            labels = self.classifier.predict(self._input(x))
            own = np.reshape(labels, (-1, 1)) == self.classifier.classes_
        probabilities = np.zeros((len(x), self.count))
        probabilities[:, self.places] = own
        totals = probabilities.sum(axis=1, keepdims=True)
        if not (np.isfinite(totals).all() and totals.all() and probabilities.min() >= 0):
            raise ValueError(f"{self.classifier!r} gave NaN or no probabilities for some rows.")
        return probabilities / totals

    def _scores(self, x: Floats) -> Floats:
        scores = np.asarray(self.classifier.decision_function(self._input(x)), float)
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores

    def _input(self, x: Floats) -> Any:
        """Put named columns in the order that the classifier was fitted with."""
        known = tuple(getattr(self.classifier, "feature_names_in_", ()))
        if known != self.columns and set(known) == set(self.columns):
            return framed(x[:, places_among(self.columns, known)], known)
        return framed(x, self.columns)
