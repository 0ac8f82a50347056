"""Learned labelling functions: a classifier's probabilities in place of each side's labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.utils.validation import has_fit_parameter

from otshift.data.adapter import UNLABELLED, Adapter, check_spelling, foreseen
from otshift.data.dataset import Dataset, size_of
from otshift.data.limits import check_labeler
from otshift.data.preparing import comparable
from otshift.shift.learning.calibration import Calibration
from otshift.shift.learning.crossfit import cross_fit
from otshift.shift.learning.folds import Folds
from otshift.shift.learning.model import ALREADY_FITTED, Model, is_fitted, known_classes
from otshift.shift.learning.rows import Rows, classes_of


def relabelled(
    sides: Mapping[str, Any], labeler: Any, seed: int, reading: Mapping[str, Any], standardize: bool
) -> list[Dataset]:
    """Return each side with probabilities for labels. All is checked before anything is fitted."""
    one_each = isinstance(labeler, tuple | list)
    if one_each and len(labeler) != len(sides):
        raise ValueError(
            f"labeler must be a scikit-learn classifier, or one for each of {len(sides)} datasets."
        )
    labelers = dict(zip(sides, labeler if one_each else [labeler] * len(sides), strict=True))
    fitted = [name for name, one in labelers.items() if is_fitted(one, "labeler")]
    if standardize and fitted:
        raise ValueError(ALREADY_FITTED)
    check_labeler(foreseen(sides, reading))
    if standardize or (fitted and len(set(map(id, labelers.values()))) == 1):
        datasets = comparable(sides, reading, standardize, optional_labels=fitted)
    else:  # Each side has a model of its own, so their columns may differ.
        adapter = Adapter(reading)
        align = adapter.reading.embed is not None
        datasets = adapter.with_features(sides, optional_labels=fitted, align=align)
    check_spelling(*datasets)
    check_labeler(list(map(size_of, datasets, sides)))
    jobs = [(dataset, *side) for dataset, side in zip(datasets, labelers.items(), strict=True)]
    for job in jobs:
        _check(*job)
    return [_relabelled(*job, seed) for job in jobs]


def _check(dataset: Dataset, name: str, classifier: Any) -> None:
    if is_fitted(classifier, "labeler"):
        return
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
