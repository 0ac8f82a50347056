"""What a classifier says of the source's rows, and of each target's."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from otshift.arrays import Floats, Integers
from otshift.data.labels import Classes, describe, in_order, probabilities_over
from otshift.shift.learning.folds import Folds
from otshift.shift.learning.model import Model, is_fitted, known_classes
from otshift.shift.learning.rows import Rows
from otshift.shift.learning.threads import side_by_side

PRECOMPUTED = "precomputed"


@dataclass(frozen=True, eq=False)
class Predictor:
    """Gives rows their probabilities under each fold's model. With no model, they have them."""

    classes: Classes
    models: list[Model]

    def __call__(self, rows: Rows, name: str) -> Floats:
        """Return (models, rows, classes)."""
        if self.models:
            return np.array(side_by_side(lambda model: model(rows.x), self.models, rows.x.size))
        try:
            return probabilities_over(self.classes, rows.x, rows.columns)[None]
        except ValueError as error:
            raise ValueError(f"Dataset {name!r}: {error}") from None


def fitted(
    classifier: Any, rows: Rows, y: Integers, classes: Classes, folds: Folds, name: str
) -> tuple[Predictor, Floats]:
    """Return the predictor, and the source's probabilities from models that did not see them."""
    if isinstance(classifier, str) and classifier == PRECOMPUTED:
        predictor = Predictor(classes, [])
    elif classifier is not None and is_fitted(classifier, f"classifier, unless {PRECOMPUTED!r},"):
        model = Model(classifier, rows.columns, _places(classifier, classes, name), len(classes))
        predictor = Predictor(classes, [model.scaled_to(rows.x)])
    else:
        from otshift.shift.learning.crossfit import cross_fit
        from otshift.shift.priors.ridge import KernelRidge

        classifier = KernelRidge() if classifier is None else classifier
        models, held_out = cross_fit(classifier, rows, y, classes, folds)
        return Predictor(classes, models), held_out
    return predictor, predictor(rows, name)[0]


def _places(classifier: Any, classes: Classes, name: str) -> Integers:
    known = known_classes(classifier)
    if set(known) == set(classes):
        return np.array([classes.index(label) for label in known])
    if known == tuple(range(len(classes))) and all(isinstance(label, str) for label in classes):
        return np.array(known)  # It was fitted to positions, which `classes=` has named.
    raise ValueError(
        f"The fitted classifier and Dataset {name!r} need the same classes, but only one of them "
        f"has {describe(in_order({*known} ^ {*classes}))}."
    )
