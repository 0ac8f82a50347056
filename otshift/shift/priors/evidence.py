"""The probabilities of both sides, in the forms that the methods ask for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from scipy.special import softmax

from otshift.arrays import Floats
from otshift.shift.learning.calibration import Calibration
from otshift.shift.learning.folds import Assignment, Folds
from otshift.shift.priors.moments import Labels, Moments
from otshift.shift.priors.refinement import Refinement


@dataclass(frozen=True, eq=False)
class Source:
    labels: Labels
    folds: Folds
    probabilities: Floats

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration.of(self.probabilities, self.labels.y, self.labels.weights)

    @cached_property
    def logits(self) -> Floats:
        return self.calibration.logits(self.probabilities)

    @cached_property
    def posteriors(self) -> Floats:
        return softmax(self.logits, axis=1)

    @cached_property
    def refinement(self) -> Refinement | None:
        return Refinement.of(self.logits, self.labels, self.folds)

    @cached_property
    def refined(self) -> Floats:
        if self.refinement is None:
            return self.posteriors
        return softmax(self.refinement.held_out(self.logits, self.folds), axis=1)


@dataclass(frozen=True, eq=False)
class Target:
    """Each row appears once for each model, so that its output is a mixture like the source's."""

    source: Source
    probabilities: Floats  # (models, rows, classes), where one model may serve all folds.
    weights: Floats
    assignment: Assignment

    @cached_property
    def logits(self) -> Floats:
        return self.source.calibration.logits(self.probabilities)

    @cached_property
    def posteriors(self) -> Floats:
        return softmax(self.logits, axis=2)

    @cached_property
    def refined(self) -> Floats:
        refinement, logits = self.source.refinement, self.logits
        if refinement is None:
            return self.posteriors
        folds = range(len(self.source.folds))
        return softmax([refinement(logits[fold % len(logits)], fold) for fold in folds], axis=2)

    def stacked(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the rows of all models together, with their weights."""
        weights = (self.weights * (self.assignment.shares if len(values) > 1 else 1)).ravel()
        return values.reshape(len(weights), -1), weights

    def moments(
        self, source: Floats, target: Floats, statistic: Callable[[Floats], Floats]
    ) -> Moments:
        rows, weights = self.stacked(target)
        size = self.assignment.size
        return Moments(self.source.labels, statistic(source), weights @ statistic(rows), size)
