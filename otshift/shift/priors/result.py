"""What `estimate_priors` returns."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from otshift.arrays import Floats
from otshift.data.features import as_floats, column_names
from otshift.data.labels import Classes, describe, probabilities_over, read_labels
from otshift.display.summary import Summarised, Summary
from otshift.shift.priors.methods import reweighted

LEVEL = 0.05
SHOWN = 30
WIDE = 0.25


@dataclass(frozen=True, eq=False, repr=False)
class PriorEstimate(Summarised):
    """The class shares of an unlabelled target. Arrays are in the order of `classes`.

    Attributes
    ----------
    classes : tuple
        The classes that have rows in the source.
    priors : ndarray of shape (classes,)
        The estimated shares. They are not negative, and sum to 1.
    interval : ndarray of shape (classes, 2)
        For each class, a 95% interval for its share of the population that the target was drawn
        from. It counts the sampling error of both sides.
    sample_interval : ndarray of shape (classes, 2)
        A narrower one, for its share of the target's own rows.
    source_priors : ndarray of shape (classes,)
    weights : ndarray of shape (classes,)
        `priors / source_priors`, the importance weights.
    shift : float
        The label shift that the estimate implies: `sum |priors - source_priors|`.
    pvalue : float
        Of the test that p(x | y) is the same on both sides. NaN if the input allows no test.
    assumption_holds : bool or None
        False if that test rejects at 5%: the estimate and its intervals may then be far off.
        None if there was no test.
    method : str
    notes : tuple of str
        What was left out in reading the datasets.
    """

    classes: Classes
    priors: Floats
    interval: Floats
    sample_interval: Floats
    source_priors: Floats
    pvalue: float
    method: str
    notes: tuple[str, ...]
    _cross_fitted: bool

    def __post_init__(self) -> None:
        for array in (self.priors, self.interval, self.sample_interval, self.source_priors):
            array.flags.writeable = False

    @property
    def weights(self) -> Floats:
        return self.priors / self.source_priors

    @property
    def shift(self) -> float:
        return float(np.abs(self.priors - self.source_priors).sum())

    @property
    def assumption_holds(self) -> bool | None:
        return None if math.isnan(self.pvalue) else self.pvalue >= LEVEL

    def sample_weights(self, y: Any) -> Floats:
        """Return the importance weight of each source label in `y`, as `fit` methods take them."""
        try:
            places, _ = read_labels(y, self.classes)
        except ValueError as error:
            raise ValueError(f"y must hold the classes {describe(self.classes)}: {error}") from None
        return self.weights[places] if places.ndim == 1 else places @ self.weights

    def adjust(self, probabilities: Any) -> Floats:
        """Turn the probabilities of a model that was fitted to the source into the target's.

        Parameters
        ----------
        probabilities : array, tensor or data frame of shape (rows, classes)
            Columns are in the order of `classes`, unless a frame names them. The result's are in
            that order. With two classes, a vector holds the probabilities of the second.
        """
        given = as_floats(probabilities, "probabilities")
        rows = probabilities_over(self.classes, given, column_names(probabilities))
        adjusted = reweighted(self.weights, rows)
        return adjusted[:, 1] if given.ndim == 1 else adjusted

    def plot_priors(self, ax: Any = None) -> Any:
        """Draw the shares with their intervals, on `ax` or on a new figure. Return the axes."""
        from otshift.display import charts

        return charts.share_intervals(
            self.source_priors, self.priors, self.interval, self.classes, ax
        )

    def summary(self) -> Summary:
        """Return what the estimate prints as."""
        moved_most = np.argsort(-np.abs(self.priors - self.source_priors), kind="stable")[:SHOWN]
        cells = [["class", "source", "target", "95% interval", "weight"]]
        for k in sorted(moved_most):
            shares = f"{self.source_priors[k]:.3f}", f"{self.priors[k]:.3f}"
            ends = "[{:.3f}, {:.3f}]".format(*self.interval[k])
            cells.append([str(self.classes[k]), *shares, ends, f"{self.weights[k]:.2f}"])
        title, lines = f"Target priors by {self.method!r}: label shift {self.shift:.3f}", []
        if len(self.classes) > SHOWN:
            lines.append(f"[the {SHOWN} of {len(self.classes)} classes that moved most]")
        if (unknown := np.flatnonzero(np.diff(self.interval)[:, 0] > WIDE)).size:
            names = describe(self.classes[k] for k in unknown)
            lines.append(f"The data says little about the shares of {names}.")
        return Summary([title], cells, [*lines, self._verdict()])

    def _verdict(self) -> str:
        if self.assumption_holds is None:
            return "Whether p(x | y) changed cannot be tested on so few distinct rows."
        if self.assumption_holds:
            return f"No sign that p(x | y) changed (p = {self.pvalue:.2g})."
        pvalue = f"= {self.pvalue:.2g}" if self.pvalue >= 1e-6 else "< 1e-6"
        cause = "" if self._cross_fitted else ", or the model was trained on the source's rows"
        return f"p(x | y) changed (p {pvalue}){cause}, so these shares may be far off."
