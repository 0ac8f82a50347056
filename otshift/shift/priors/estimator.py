"""`estimate_priors`, and `PriorEstimator` for many targets."""

from typing import Any

import numpy as np

from otshift.arrays import Floats, effective_rows
from otshift.data.adapter import Adapter, foreseen
from otshift.data.dataset import notes_of, size_of
from otshift.data.labels import Classes, describe
from otshift.data.layout import Layout
from otshift.data.limits import check_priors
from otshift.data.preparing import comparable
from otshift.options import checked_seed, choice, flag
from otshift.runtime.blas import single_threaded_blas
from otshift.runtime.progress import progress_bar
from otshift.shift.learning.folds import Folds
from otshift.shift.learning.model import ALREADY_FITTED, is_fitted
from otshift.shift.learning.rows import Rows
from otshift.shift.priors.assumption import MixtureTest
from otshift.shift.priors.evidence import Source, Target
from otshift.shift.priors.intervals import intervals
from otshift.shift.priors.methods import METHODS
from otshift.shift.priors.moments import Labels
from otshift.shift.priors.predictions import (
    Reader,
    fitted,
    is_precomputed,
    predicted,
    source_classes,
)
from otshift.shift.priors.result import PriorEstimate


def estimate_priors(
    source: Any,
    target: Any,
    *,
    method: str = "bayes",
    classifier: Any = None,
    standardize: bool = False,
    random_state: Any = None,
    progress: bool = True,
    **reading: Any,
) -> PriorEstimate:
    """Estimate the class shares of a target that has no labels.

    Every method assumes that only the shares have changed, and not p(x | y). The result has the
    verdict of a test of that. For several targets, `PriorEstimator` fits once.

    Parameters
    ----------
    source : Dataset, (x, y) pair, or any container or path that `Dataset` takes
        Labelled rows, with at least two of each class. On both sides, weights are not counts:
        each row is one draw, and copies of a row add no precision.
    target : the same, or bare features
        Rows with the same columns. It need not have the `label` column, and labels are not used.
    method : {"bayes", "em", "bbse", "bbse_soft", "rlls"}
        "bayes" matches the means of calibrated posteriors, and shrinks a mild shift. "em" is
        maximum likelihood after bias-corrected temperature scaling. "bbse" inverts the confusion
        matrix of hard predictions, "rlls" regularises that, and "bbse_soft" uses probabilities.
    classifier : scikit-learn classifier or "precomputed", optional
        An unfitted one is cross-fitted on the source. The default is a kernel ridge classifier.
        A fitted one is used as it is, so the source must be rows that it was not trained on.
        With "precomputed", the features of both sides are such a model's probabilities.
    standardize : bool
        Whether to give each feature mean 0 and variance 1 over both sides together.
    random_state : int or numpy generator, optional
        Seeds the folds, the test, and any part of the classifier that has no seed.
    progress : bool
        Whether a long fit shows a progress bar in a terminal or a notebook.
    **reading
        How both sides are read, such as `label`, `drop` and `embed`. See `otshift.load`.

    Raises
    ------
    ValueError
        If a dataset or an option is not valid.

    Returns
    -------
    PriorEstimate
    """
    choice("method", method, tuple(METHODS))
    sides = {"source": source, "target": target}
    precomputed = is_precomputed(classifier)
    if (
        standardize
        and classifier is not None
        and (precomputed or is_fitted(classifier, "classifier"))
    ):
        raise ValueError(ALREADY_FITTED)
    check_priors(2, *foreseen(sides, reading))
    with progress_bar(flag("progress", progress)):
        if not precomputed:
            source, target = comparable(sides, reading, standardize, unlabelled=["target"])
        else:  # Their columns are matched to the classes, not to each other.
            source, target = Adapter(reading).with_features(
                sides, unlabelled=["target"], align=False
            )
    classes = len(source_classes(source, classifier)[1])
    check_priors(classes, *map(size_of, (source, target), sides))  # Before the fit.
    estimator = PriorEstimator(
        source, classifier=classifier, random_state=random_state, progress=progress
    )
    return estimator.estimate(target, method=method)


class PriorEstimator:
    """A source that is fitted once, to estimate the class shares of many targets.

    The parameters are those of `estimate_priors`, except `standardize`, which needs the target.

    Attributes
    ----------
    classes : tuple
        The classes that have rows in the source.
    """

    def __init__(
        self,
        source: Any,
        *,
        classifier: Any = None,
        random_state: Any = None,
        progress: bool = True,
        **reading: Any,
    ) -> None:
        seed, self._adapter = checked_seed(random_state), Adapter(reading)
        [source] = self._adapter.with_features({"source": source})
        self._notes = notes_of([source], [source.name or "source"])
        y, self.classes = source_classes(source, classifier)
        check_priors(len(self.classes), source=size_of(source, "source"))
        self._reader = Reader(Layout.of(source, "source"), self.classes, is_precomputed(classifier))
        rows = self._reader.rows(source, "source")
        folds = Folds.of(rows.x, y, rows.weights, seed)
        labels = Labels(y, rows.weights, folds.originals)
        _check_sizes(labels, self.classes, self._reader.source.name)
        with progress_bar(flag("progress", progress)), single_threaded_blas():
            self._models, held_out = fitted(classifier, rows, labels, folds, self._reader)
            self._source = Source(labels, folds, held_out)
            views = self._views(rows, self._source.logits)
            self._test = MixtureTest.of(views, labels, seed)

    def estimate(self, target: Any, *, method: str = "bayes", **reading: Any) -> PriorEstimate:
        """Return the class shares of `target`. It is read as the source was, but for `reading`."""
        method = choice("method", method, tuple(METHODS))
        [target] = self._adapter.with_features(
            {"target": target},
            unlabelled=["target"],
            align=not self._reader.precomputed,
            overrides={"target": reading},
        )
        check_priors(len(self.classes), target=size_of(target, "target"))
        source, rows = self._source, self._reader.rows(target, "target")
        with single_threaded_blas():
            assignment = source.folds.assign(rows.x, rows.weights)
            evidence = Target(source, predicted(self._models, rows), rows.weights, assignment)
            priors, moments = METHODS[method](evidence)
            priors = priors / priors.sum()
            ends = intervals(moments, priors, effective_rows(rows.weights))
            pvalue = self._pvalue(rows, evidence, priors)
        return PriorEstimate(
            classes=self.classes,
            priors=priors,
            interval=ends[0],
            sample_interval=ends[1],
            source_priors=source.labels.priors,
            pvalue=pvalue,
            method=method,
            notes=self._notes + notes_of([target], [target.name or "target"]),
            _cross_fitted=len(self._models) > 1,
        )

    def _pvalue(self, rows: Rows, target: Target, priors: Floats) -> float:
        """Test each row as one model sees it, since that is how the source's rows are seen."""
        _, drawn, size = target.assignment
        logits = target.logits[drawn % len(target.logits), np.arange(len(drawn))]
        return self._test.pvalue(self._views(rows, logits), rows.weights, size, priors)

    def _views(self, rows: Rows, logits: Floats) -> list[Floats]:
        return [logits, rows.x] if self._models else [logits]


def _check_sizes(labels: Labels, classes: Classes, name: str) -> None:
    if (small := np.flatnonzero(labels.sizes < 1.01)).size:
        raise ValueError(
            f"Dataset {name!r} has too little data: each class needs at least 2 distinct rows that "
            f"carry weight. Merge or remove these classes: {describe(classes[k] for k in small)}."
        )
