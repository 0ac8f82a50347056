"""What a label shift means for a model, by the bounds of the label-shift paper.

A loss is the mean of `sum |prediction - label|` over rows, which for hard predictions is twice
the error rate.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from otshift.data.adapter import Adapter
from otshift.data.dataset import Dataset
from otshift.data.features import as_floats, column_names
from otshift.data.labels import (
    Classes,
    as_array,
    describe,
    in_order,
    on_simplex,
    places_among,
    probabilities_over,
)
from otshift.data.sources.frames import is_frame
from otshift.data.sources.opening import is_array
from otshift.options import number
from otshift.shift.cloud import Cloud, united
from otshift.shift.priors.methods import reweighted
from otshift.shift.priors.result import PriorEstimate
from otshift.shift.solve import solve_label_shift


@dataclass(frozen=True)
class RiskBound:
    """The terms of Proposition 3 i. The target loss is at most `estimable` plus a fourth term.

    Attributes
    ----------
    source_loss : float
    label_shift : float
        Between the two sides' labels.
    prediction_shift : float
        The label shift between the two sides' predictions.
    estimable : float
        Their sum. It is no bound by itself. The fourth term, the reconstruction term, is how far
        the target's labels change when its rows are matched to the source by their predictions,
        and back by their labels. That needs the label of each target row, so it cannot be
        estimated. It is large for a model that predicts the right shares on the wrong rows.
    """

    source_loss: float
    label_shift: float
    prediction_shift: float

    @property
    def estimable(self) -> float:
        return self.source_loss + self.label_shift + self.prediction_shift

    def __str__(self) -> str:
        return (
            f"target loss <= {self.source_loss:.4g} (source loss) + {self.label_shift:.4g} (label "
            f"shift) + {self.prediction_shift:.4g} (prediction shift) + a reconstruction term, "
            "which cannot be estimated without the label of each target row"
        )


@dataclass(frozen=True)
class AnticausalBound:
    """Proposition 3 iv: an upper bound on the label shift if only the class shares change.

    Attributes
    ----------
    prior_change : float
        `sum |source share - target share|`.
    posterior_change : float
        The mean of `sum |f(x) - f'(x)| ** p` between the two labelling functions, under whichever
        side makes it smaller.
    bound : float
        Their sum.
    paper_bound : float
        The same with the paper's factor of `classes ** p` on `prior_change`. It is not needed:
        half of `prior_change` changes class, and no move on the simplex costs more than 2.
    """

    prior_change: float
    posterior_change: float
    bound: float
    paper_bound: float

    def __float__(self) -> float:
        return self.bound


def target_risk_bound(
    source: Any, target: Any, source_predictions: Any, target_predictions: Any, **reading: Any
) -> RiskBound:
    """Return the terms of the bound on a model's target loss (Proposition 3 i).

    Parameters
    ----------
    source : labels, in any form that `label_shift` takes
    target : the same, or a PriorEstimate
        Only their distribution counts, so they need not be the rows of `target_predictions`.
    source_predictions, target_predictions : labels or probability rows
        Unnamed columns are the source's classes, in order. The first has a row for each of the
        source's, and shares its weights. A `Dataset` can give the second weights of its own.
    **reading
        How `source` and `target` are read. See `otshift.load`.

    Returns
    -------
    RiskBound
    """
    source, target = _sides(source, target, reading)
    on_source = _predictions(source_predictions, "source_predictions", source.classes)
    on_target = _predictions(target_predictions, "target_predictions", source.classes)
    if len(on_source) != len(source):
        raise ValueError(f"The source has {len(source)} labels but {len(on_source)} predictions.")
    on_source = _named(on_source.y, on_source.classes, source.weights)
    return RiskBound(
        _loss(on_source, source),
        solve_label_shift(source, target).upper,
        solve_label_shift(on_source, on_target).upper,
    )


def anticausal_bound(source: Any, target: Any, *, p: float = 1, **reading: Any) -> AnticausalBound:
    """Return an upper bound on the label shift if p(x | y) is unchanged (Proposition 3 iv).

    The target's labelling function then follows from the source's by Bayes' rule.

    Parameters
    ----------
    source : probability rows or labels, in any form that `label_shift` takes
        The source's labelling function on its rows.
    target : the same, or a PriorEstimate
        Only its class shares count.
    p, **reading
        As for `label_shift`.

    Returns
    -------
    AnticausalBound
    """
    p = number("p", p, least=1)
    old, new = map(Cloud.of, _sides(source, target, reading))
    classes = united(old.classes, new.classes, ("source", "target"))
    if unseen := in_order({*classes} - {*old.classes}):
        raise ValueError(
            f"The target has classes that the source lacks ({describe(unseen)}), so the source "
            "does not give their p(x | y)."
        )
    before, after = old.shares(classes), new.shares(classes)
    prior_change, posterior_change = float(np.abs(after - before).sum()), 0.0
    if old.points is not None:
        changes = (np.abs(reweighted(after / before, old.points) - old.points) ** p).sum(axis=1)
        densities = old.points @ (after / before)  # Of the target, against the source.
        posterior_change = float(min(old.weights @ changes, old.weights @ (densities * changes)))
    bounds = (factor * prior_change + posterior_change for factor in (1, len(classes) ** p))
    return AnticausalBound(prior_change, posterior_change, *bounds)


def least_target_loss(
    source: Any, target: Any, *, source_loss: float = 0, latent_distance: float = 0, **reading: Any
) -> float:
    """Return the target loss that a domain-invariant representation must pay (Theorem 4).

    It is the label shift, less the source loss and the distance that is left between the two
    sides' representations. For hard labels and predictions, half of it is an error rate.

    Parameters
    ----------
    source : labels, in any form that `label_shift` takes
    target : the same, or a PriorEstimate
        An estimate is taken as exact.
    source_loss : float
        The classifier's mean `sum |prediction - label|` on the source.
    latent_distance : float
        0 for an invariant representation. For a given model, the `label_shift` between its
        predictions on the two sides serves.
    **reading
        As for `label_shift`.
    """
    allowance = number("source_loss", source_loss, least=0)
    allowance += number("latent_distance", latent_distance, least=0)
    shift = solve_label_shift(*_sides(source, target, reading))
    return max(shift.lower - allowance, 0.0)


def _sides(source: Any, target: Any, reading: dict[str, Any]) -> list[Dataset]:
    """An estimate knows the source's classes, which then name its bare probability rows."""
    if not isinstance(target, PriorEstimate):
        return Adapter(reading).with_labels({"source": source, "target": target})
    shares = _named(np.arange(len(target.classes)), target.classes, target.priors)
    if reading:
        [source] = Adapter(reading).with_labels({"source": source})
    return [_predictions(source, "source", target.classes), shares]


def _named(y: Any, classes: Classes, weights: Any) -> Dataset:
    """Return a dataset of positions or probabilities, whatever the classes' names look like."""
    labels = y if y.ndim > 1 else np.fromiter(classes, object, len(classes))[y]
    return Dataset(None, labels, weights=weights, classes=classes)


def _predictions(predictions: Any, name: str, classes: Classes) -> Dataset:
    """Read a model's output: labels, or probabilities of the given classes."""
    plain = (is_array(predictions) or is_frame(predictions)) and not isinstance(
        predictions, Dataset | tuple
    )
    values = as_array(predictions) if plain else np.empty(0)
    places = values.ndim == 1 and len(values) > 0 and values.dtype.kind in "iu"
    named = all(isinstance(label, str) for label in classes)
    if places and named and 0 <= values.min() <= values.max() < len(classes):
        return _named(values, classes, None)
    are_rows = values.ndim == 2 and values.shape[1] > 1
    if not are_rows and not (len(classes) == 2 and _has_fractions(values, classes)):
        return Adapter({}).with_labels({name: predictions})[0]
    try:
        rows = probabilities_over(classes, as_floats(values, "they"), column_names(predictions))
    except ValueError as error:
        raise ValueError(f"{name}: {error} Dataset(None, rows, classes=...) names them.") from None
    return _named(rows, classes, None)


def _has_fractions(values: np.ndarray, classes: Classes) -> bool:
    others = set(values.ravel().tolist()) - set(classes)
    return any(isinstance(value, float) and 0 < value < 1 for value in others)


def _loss(predictions: Dataset, labels: Dataset) -> float:
    classes = united(labels.classes, predictions.classes, ("source", "source_predictions"))
    assert predictions.y is not None
    assert labels.y is not None
    sides = (predictions.y, predictions.classes), (labels.y, labels.classes)
    if predictions.has_probabilities or labels.has_probabilities:
        u, v = (on_simplex(y, own, classes) for y, own in sides)
        return float(labels.weights @ np.abs(u - v).sum(axis=1))
    i, j = (places_among(classes, own)[y] for y, own in sides)
    return 2 * float(labels.weights @ (i != j))
