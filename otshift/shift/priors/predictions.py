"""What a classifier says of the source's rows, and of each target's."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from otshift.arrays import Floats, Integers
from otshift.data.dataset import Dataset
from otshift.data.labels import Classes, describe, in_order, names_classes, probabilities_over
from otshift.data.layout import Layout, check_same_layout
from otshift.shift.learning.folds import Folds
from otshift.shift.learning.model import Model, is_fitted, known_classes
from otshift.shift.learning.rows import Rows, classes_of
from otshift.shift.learning.threads import side_by_side
from otshift.shift.priors.moments import Labels


@dataclass(frozen=True, eq=False)
class Predictor:
    """Gives rows their probabilities under each fold's model. With no model, they have them."""

    source: Layout
    classes: Classes
    models: list[Model]

    def __call__(self, rows: Rows, name: str) -> Floats:
        """Return (models, rows, classes)."""
        if self.models:
            return np.array(side_by_side(lambda model: model(rows.x), self.models, rows.x.size))
        alike = rows.x.shape[1] == len(self.source.columns)
        columns = rows.columns or (self.source.columns if alike else ())
        try:
            return probabilities_over(self.classes, rows.x, columns)[None]
        except ValueError as error:
            raise ValueError(f"Dataset {name!r}: {error}") from None


def check_target(source: Layout, target: Layout, classes: Classes, precomputed: bool) -> None:
    """Refuse columns that differ from the source's, unless they say which class each is for."""
    if precomputed:
        widths = {math.prod(side.row_shape) for side in (source, target)}
        if names_classes(target.columns, classes) or widths != {len(classes)}:
            return
    check_same_layout(source, target)


def is_precomputed(classifier: Any) -> bool:
    return isinstance(classifier, str) and classifier == "precomputed"


def source_classes(source: Dataset, classifier: Any) -> tuple[Integers, Classes]:
    """Return each row's class. A fitted classifier sets the order, so that its output fits."""
    y, classes = classes_of(source, "source", "the source")
    if not _is_fitted(classifier):
        return y, classes
    known = known_classes(classifier, classes)
    if odd := {*known} ^ {*classes}:
        raise ValueError(
            f"The fitted classifier and Dataset {source.name or 'source'!r} need the same classes, "
            f"but only one of them has {describe(in_order(odd))}."
        )
    return np.array([known.index(name) for name in classes])[y], known


def fitted(
    classifier: Any, rows: Rows, labels: Labels, classes: Classes, folds: Folds, layout: Layout
) -> tuple[Predictor, Floats]:
    """Return the predictor, and the source's probabilities from models that did not see them."""
    if is_precomputed(classifier):
        predictor = Predictor(layout, classes, [])
        held_out = predictor(rows, layout.name)[0]
        _check_order(held_out, labels, classes, layout.name)
        return predictor, held_out
    if _is_fitted(classifier):
        model = Model.of(copy.deepcopy(classifier), rows.columns).scaled_to(rows.x)
        return Predictor(layout, classes, [model]), model(rows.x)

    from otshift.shift.learning.crossfit import cross_fit
    from otshift.shift.priors.ridge import KernelRidge

    classifier = KernelRidge() if classifier is None else classifier
    models, held_out = cross_fit(classifier, rows, labels.y, classes, folds)
    return Predictor(layout, classes, models), held_out


def _is_fitted(classifier: Any) -> bool:
    if classifier is None or is_precomputed(classifier):
        return False
    return is_fitted(classifier, "classifier, unless 'precomputed',")


def _check_order(probabilities: Floats, labels: Labels, classes: Classes, name: str) -> None:
    means, sure = labels.means(probabilities), labels.sizes >= 10
    excess = (means - means.diagonal()) * np.outer(sure, sure)
    if excess.max() > 0.5:
        actual, column = divmod(int(excess.argmax()), len(classes))
        raise ValueError(
            f"Dataset {name!r}: the column for the class {classes[column]!r} is far higher on the "
            f"rows of {classes[actual]!r}. Put the columns in the order {describe(classes)}, or "
            "give theirs: Dataset(x, y, classes=...)."
        )
