"""`permutation_test`."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from otshift.analysis.measures import Distance, Interval, Measure, measure_for
from otshift.arrays import Floats
from otshift.data.adapter import check_spelling, foreseen
from otshift.data.dataset import Dataset, notes_of
from otshift.data.limits import check_pool
from otshift.data.pooling import pooled
from otshift.display.summary import Summarised, Summary
from otshift.distance.request import Request
from otshift.distance.splits import Splits
from otshift.errors import option
from otshift.options import positive
from otshift.runtime.blas import single_threaded_blas
from otshift.runtime.progress import progress_bar
from otshift.runtime.workers import Shared, Workers, jobs
from otshift.shift.cloud import united

LEVEL = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class PermutationResult(Summarised):
    """Whether two datasets are further apart than two samples of one population.

    Attributes
    ----------
    statistic : float
        The distance between the two datasets.
    pvalue : float
        `(1 + count) / (1 + permutations)`, where `count` is the number of random splits that are
        not proved to be nearer. If the rows come from one population, it is at most `x` with a
        probability of at most `x`.
    null_distribution : ndarray of shape (permutations,)
        The distance for each random split of all the rows, within `tol`.
    same_population : float
        Their median: the distance to read `statistic` against.
    measure : str
        "OTDD" or "label shift".
    notes : tuple of str
        What was left out in reading the datasets.
    """

    statistic: float
    pvalue: float
    null_distribution: Floats
    measure: str
    notes: tuple[str, ...]

    @property
    def same_population(self) -> float:
        return float(np.median(self.null_distribution))

    @property
    def verdict(self) -> str:
        """The outcome at the 5% level, in a sentence."""
        count = len(self.null_distribution)
        pvalue = f"p = {self.pvalue:.2g}, from {count:,} random splits"
        if self.pvalue <= LEVEL:
            return f"The difference is more than chance ({pvalue})."
        if 1 / (1 + count) > LEVEL:
            return f"There are too few splits to tell a difference from chance ({pvalue})."
        return f"The difference could be chance ({pvalue})."

    def plot(self, ax: Any = None) -> Any:
        """Draw the random splits and the statistic, on `ax` or on a new figure. Return the axes."""
        from otshift.display import charts

        return charts.against_null(self.null_distribution, self.statistic, self.measure, ax)

    def summary(self) -> Summary:
        low, high = np.quantile(self.null_distribution, [0.025, 0.975])
        against = f"{self.same_population:.4g} (95%: {low:.4g} to {high:.4g})"
        first = f"The {self.measure} is {self.statistic:.4g}, against {against} for one population."
        return Summary([first, self.verdict])


def permutation_test(
    a: Any, b: Any, *, n_permutations: int = 199, measure: str = "otdd", **options: Any
) -> PermutationResult:
    """Test whether two datasets could be samples of one population.

    All rows are pooled, with their labels and weights, and split at random into two of the same
    sizes. Labels are matched by name. The rows must be independent draws.

    Parameters
    ----------
    a, b : anything that `otdd` or `label_shift` takes
    n_permutations : int
        The p-value is at least `1 / (1 + n_permutations)`.
    measure, **options
        As for `pairwise`. `random_state` also seeds the splits.

    Returns
    -------
    PermutationResult
    """
    chosen, reading = measure_for(measure, options)
    count = positive("n_permutations", n_permutations)
    if count is None:
        raise ValueError(f"{option('n_permutations')} takes a whole number from 1, not None.")
    if isinstance(chosen, Distance):
        check_fair(chosen.request)
        check_pool(foreseen({"a": a, "b": b}, reading))
    elif options.get("labeler") is not None:
        _check_labeler(options["labeler"])
    with progress_bar(chosen.options.progress), jobs(chosen.options.n_jobs):
        a, b = chosen.read({"a": a, "b": b}, reading)
        null = _Null(chosen, a, b)
        observed = chosen.interval(a, b)
        with Workers.chosen(chosen.options.n_jobs) as workers:
            if workers.backend is None and null.splits is not None:
                null.splits.prepare()  # On all threads.
            draw = partial(_drawn, workers.share(null))
            _, draws = np.transpose(chosen.spread(workers, draw, range(count), (a, b), "splits"))
    pvalue = (1 + np.count_nonzero(draws >= observed.lower)) / (1 + count)
    notes = notes_of((a, b), (a.name or "a", b.name or "b"))
    return PermutationResult(observed.upper, float(pvalue), draws, chosen.title, notes)


class _Null:
    """The pooled rows, of which each seed gives one split."""

    def __init__(self, measure: Measure, a: Dataset, b: Dataset) -> None:
        self.measure, self.first = measure, int(np.count_nonzero(a.weights))
        labelled = not isinstance(measure, Distance) or measure.request.label_weight > 0
        classes = None
        if labelled:
            check_spelling(a, b)
            classes = united(a.classes, b.classes, (a.name or "a", b.name or "b"))
        if isinstance(measure, Distance) and labelled and set(a.classes).isdisjoint(b.classes):
            raise ValueError(
                "The test pools the rows, but the two datasets have no label in common. Rename "
                f"one side's, or test the features alone with {option('label_weight', 0)}."
            )
        self.rows, self.splits = pooled(a, b, classes), None
        if isinstance(measure, Distance):  # The pool is in main memory, wherever the sides were.
            request = replace(measure.request, device=measure.request.device_for(a, b))
            self.measure, self.splits = Distance(request), Splits.of(request, self.rows, self.first)

    def draw(self, number: int) -> Interval:
        order = np.random.default_rng([self.measure.options.seed, number]).permutation(
            len(self.rows)
        )
        left, right = order[: self.first], order[self.first :]
        with single_threaded_blas():
            bounds = self.splits and self.splits.interval(left, right)
        if bounds:
            return Interval(*bounds)
        return self.measure.interval(self.rows.take(left), self.rows.take(right))


def _drawn(null: Shared[_Null], number: int) -> Interval:
    return null.get().draw(number)


def check_fair(request: Request) -> None:
    """Refuse what is learned from one side alone, which a random split could not repeat."""
    if request.pseudo_labels:
        raise ValueError(
            f"{option('pseudo_labels')} differ between the sides, so cannot be pooled. Test the "
            f"features alone with {option('label_weight', 0)}."
        )
    if request.class_costs is not None:
        raise ValueError("class_costs would not fit the random splits. Leave it out.")


def _check_labeler(labeler: Any) -> None:
    from otshift.shift.learning.model import is_fitted

    if isinstance(labeler, tuple | list) or not is_fitted(labeler, "labeler"):
        raise ValueError("The test needs one labeler for both sides, fitted on other rows.")
