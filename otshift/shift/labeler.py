"""Learned labelling functions: a classifier's probabilities in place of each side's labels."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.utils.validation import has_fit_parameter

from otshift.data.adapter import UNLABELLED, Adapter, check_spelling
from otshift.data.dataset import Dataset
from otshift.data.preparing import comparable
from otshift.shift.learning.calibration import Calibration
from otshift.shift.learning.crossfit import cross_fit
from otshift.shift.learning.folds import Folds
from otshift.shift.learning.model import ALREADY_FITTED, Model, is_fitted, known_classes
from otshift.shift.learning.rows import Rows, classes_of


def relabelled(
    a: Any, b: Any, labeler: Any, seed: int, reading: dict[str, Any], standardize: bool
) -> tuple[Dataset, Dataset]:
    """Return both sides with probabilities for labels. All is checked before anything is fitted."""
    labelers = labeler if isinstance(labeler, tuple | list) and len(labeler) == 2 else [labeler] * 2
    fitted = [name for name, one in zip("ab", labelers, strict=True) if is_fitted(one, "labeler")]
    if standardize and fitted:
        raise ValueError(ALREADY_FITTED)
    if standardize or (fitted and labelers[0] is labelers[1]):
        a, b = comparable({"a": a, "b": b}, reading, standardize, optional_labels=fitted)
    else:  # Each side has a model of its own, so their columns may differ.
        adapter = Adapter(reading)
        a, b = adapter.with_features(
            {"a": a, "b": b}, optional_labels=fitted, align=adapter.reading.embed is not None
        )
    check_spelling(a, b)
    sides = [
        (_checked(data, name, classifier), name, classifier)
        for data, name, classifier in zip((a, b), "ab", labelers, strict=True)
    ]
    left, right = (_relabelled(*side, seed) for side in sides)
    return left, right


def _checked(dataset: Dataset, name: str, classifier: Any) -> Dataset:
    if is_fitted(classifier, "labeler"):
        return dataset
    if dataset.y is None:
        raise ValueError(
            f"Dataset {dataset.name or name!r} has no labels, but an unfitted labeler needs an "
            f"(x, y) tuple of features and labels. {UNLABELLED}"
        )
    classes_of(dataset, name, "an unfitted labeler")
    if _is_weighted(dataset) and not has_fit_parameter(classifier, "sample_weight"):
        raise ValueError(
            f"Dataset {dataset.name or name!r} has weights, but the fit method of "
            f"{type(classifier).__name__} takes no sample_weight. Fit the labeler yourself."
        )
    return dataset


def _relabelled(dataset: Dataset, name: str, classifier: Any, seed: int) -> Dataset:
    rows = Rows.of(dataset)
    if is_fitted(classifier, "labeler"):
        classes = known_classes(classifier, dataset.classes)
        probabilities = Model.of(classifier, rows.columns)(rows.x)
    else:
        y, classes = classes_of(dataset, name, "an unfitted labeler")
        if len(classes) == 1:
            return dataset
        folds = Folds.of(rows.x, y, rows.weights, seed)
        models, probabilities = cross_fit(
            classifier, rows, y, classes, folds, _is_weighted(dataset)
        )
        if any(model.score_spread for model in models):
            calibration = Calibration.of(probabilities, y, rows.weights)
            probabilities = softmax(calibration.logits(probabilities), axis=1)
    labels = probabilities if len(classes) > 1 else np.zeros(len(rows.x), int)
    learned = Dataset(
        None, labels, weights=rows.weights, classes=classes, name=dataset.name or name
    )
    learned.notes = dataset.notes
    return learned


def _is_weighted(dataset: Dataset) -> bool:
    return bool(np.ptp(dataset.weights[dataset.weights > 0]))
