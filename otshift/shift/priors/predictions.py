"""What a classifier says of the source's rows, and of each target's."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from otshift.arrays import Floats, Integers
from otshift.data.dataset import Dataset
from otshift.data.labels import (
    Classes,
    describe,
    in_order,
    names_classes,
    places_among,
    probabilities_over,
)
from otshift.data.layout import Layout
from otshift.data.preparing import arranged
from otshift.shift.learning.folds import Folds
from otshift.shift.learning.model import Model, is_fitted, known_classes
from otshift.shift.learning.rows import Rows, classes_of
from otshift.shift.learning.threads import side_by_side
from otshift.shift.priors.moments import Labels


@dataclass(frozen=True, eq=False)
class Reader:
    """Takes the rows of either side, if their columns fit the source's."""

    source: Layout
    classes: Classes
    precomputed: bool

    def rows(self, dataset: Dataset, name: str) -> Rows:
        """Return the features or, if they are precomputed, probabilities in the classes' order."""
        layout = Layout.of(dataset, name)
        widths = {self.source.width, layout.width}
        by_class = names_classes(layout.columns, self.classes) or widths != {len(self.classes)}
        if not (self.precomputed and by_class):
            dataset = arranged(dataset, name, self.source)
        rows = Rows.of(dataset)
        if not self.precomputed:
            return rows
        alike = rows.x.shape[1] == len(self.source.columns)
        columns = rows.columns or (self.source.columns if alike else ())
        try:
            return Rows(probabilities_over(self.classes, rows.x, columns), rows.weights, ())
        except ValueError as error:
            raise ValueError(f"Dataset {layout.name!r}: {error}") from None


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
    return places_among(known, classes)[y], known


def predicted(models: list[Model], rows: Rows) -> Floats:
    """Return (models, rows, classes). Where there is no model, the rows are probabilities."""
    return np.array(side_by_side(lambda model: model(rows.x), models, rows.x.size) or [rows.x])


def fitted(
    classifier: Any, rows: Rows, labels: Labels, folds: Folds, reader: Reader
) -> tuple[list[Model], Floats]:
    """Return the models, and the source's probabilities from models that did not see them."""
    if reader.precomputed:
        _check_order(rows.x, labels, reader.classes, reader.source.name)
        return [], rows.x
    if _is_fitted(classifier):
        model = Model.of(copy.deepcopy(classifier), rows.columns).scaled_to(rows.x)
        return [model], model(rows.x)

    from otshift.shift.learning.crossfit import cross_fit
    from otshift.shift.priors.ridge import KernelRidge

    classifier = KernelRidge() if classifier is None else classifier
    return cross_fit(classifier, rows, labels.y, reader.classes, folds)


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
