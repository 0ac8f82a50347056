"""The OTDD and the label shift behind one face, with their options checked once."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from otshift.data.dataset import Dataset
from otshift.distance.request import Request
from otshift.distance.solve import solve_otdd
from otshift.distance.tabulated import quickest
from otshift.options import SolverOptions, checked_reg, choice, flag, number, with_defaults
from otshift.runtime.devices import HOST, chosen_device
from otshift.runtime.threads import Result, Task
from otshift.runtime.workers import Shared, Workers
from otshift.shift.cloud import Cloud, marginal_bound, united
from otshift.shift.solve import labels_of, solve_label_shift

LARGE_PAIRS = 2**24  # From this many pairs of rows, one problem keeps all threads busy.
SMALL_WORK = 2e7  # Below this, a problem's time is Python's, which threads cannot share.


class Interval(NamedTuple):
    lower: float
    upper: float


Pair = tuple[Shared[Dataset], Shared[Dataset]]

# Returns a proved lower bound on the value, and may stop once that is above the third argument.
Screen = Callable[[Dataset, Dataset, float], float]


class Measure(ABC):
    title: str
    options: SolverOptions
    symmetric: bool
    zero_to_itself: bool

    @abstractmethod
    def read(self, sides: Mapping[str, Any], reading: Mapping[str, Any]) -> list[Dataset]: ...

    @abstractmethod
    def interval(self, a: Dataset, b: Dataset, cut: float = math.inf) -> Interval:
        """The upper end may be infinite if the lower is above `cut`."""

    @abstractmethod
    def screens(self, pairs: int) -> list[Screen]:
        """Return ever tighter and slower bounds, for problems with this many pairs of rows."""

    @abstractmethod
    def pairs(self, a: Dataset, b: Dataset) -> int:
        """Return how many pairs of rows the problem has."""

    @abstractmethod
    def uses_torch(self, a: Dataset) -> bool: ...

    def spread(
        self,
        workers: Workers,
        function: Callable[[Task], Result],
        tasks: Sequence[Task],
        like: tuple[Dataset, Dataset],
        name: str,
    ) -> list[Result]:
        """Run problems side by side or else, where that is quicker, each on all workers in turn."""
        pairs = self.pairs(*like)
        work = pairs * (100 + (0 if like[0].stored is None else like[0].stored.shape[1]))
        few = len(tasks) < workers.width and pairs > LARGE_PAIRS / 8
        if workers.backend is None:
            in_turn = few or pairs > LARGE_PAIRS or work < SMALL_WORK or self.uses_torch(like[0])
        else:
            in_turn = few and pairs > LARGE_PAIRS
        return workers.map(function, tasks, 0 if in_turn else np.inf, name)


class Distance(Measure):
    title = "OTDD"

    def __init__(self, request: Request) -> None:
        self.request, self.options = request, request.options
        self.symmetric = request.class_costs is None and not callable(request.metric)
        debiased = request.reg is not None and request.debias
        metric = request.method != "upper_bound" or not request.label_weight
        self.zero_to_itself = debiased or (self.symmetric and metric and request.reg is None)

    def read(self, sides: Mapping[str, Any], reading: Mapping[str, Any]) -> list[Dataset]:
        return self.request.read(sides, reading)

    def interval(self, a: Dataset, b: Dataset, cut: float = math.inf) -> Interval:
        with self.request.comparing(a, b, cut) as comparison:
            solution = quickest(comparison, self.request.reg, self.request.debias).solution
        return Interval(*comparison.tolerance.interval(solution.lower, solution.upper))

    def screens(self, pairs: int) -> list[Screen]:
        """Entropy only adds cost, and `diagonal <= gaussian <= exact`. Debiasing has no bound."""
        request = self.request
        if request.reg is not None and request.debias:
            return []
        if (request.p, request.metric) != (2, "euclidean"):
            features = replace(request, label_weight=0, class_costs=None)
            return [partial(_from_rows, features)] if request.feature_weight else []
        fitted = request.method in ("gaussian", "exact") and request.class_costs is None
        if request.method == "exact" and request.max_samples:  # Its class costs are the sample's.
            request, fitted = replace(request, label_weight=0, class_costs=None), False
            if not request.feature_weight:
                return []
        cheap = replace(request, method="diagonal") if fitted else request
        screens: list[Screen] = [partial(_from_moments, cheap), partial(_from_rows, cheap)]
        if fitted and request.label_weight and (request.method == "exact" or pairs > LARGE_PAIRS):
            screens.append(partial(_from_rows, replace(request, method="gaussian")))
        return screens

    def pairs(self, a: Dataset, b: Dataset) -> int:
        most = self.request.max_samples or max(len(a), len(b))
        return min(len(a), most) * min(len(b), most)

    def uses_torch(self, a: Dataset) -> bool:
        return _uses_torch(self.request.reg, self.options, self.request.device_for(a))


class Shift(Measure):
    title, symmetric = "label shift", True

    def __init__(self, given: dict[str, Any]) -> None:
        self.options = SolverOptions.among(given)
        self._learning = given.pop("labeler"), given.pop("standardize")
        self._given: dict[str, Any] = given | {"random_state": self.options.seed, "progress": False}
        self._reg = checked_reg(given["reg"], self.options.solver)
        self._p = number("p", given["p"], least=1)
        self.zero_to_itself = flag("debias", given["debias"]) or self._reg is None

    def read(self, sides: Mapping[str, Any], reading: Mapping[str, Any]) -> list[Dataset]:
        datasets = labels_of(sides, *self._learning, reading, self.options)
        return [side.labels_alone(name) for side, name in zip(datasets, sides, strict=True)]

    def interval(self, a: Dataset, b: Dataset, cut: float = math.inf) -> Interval:
        result = solve_label_shift(a, b, **self._given)
        return Interval(result.lower, result.upper)

    def screens(self, pairs: int) -> list[Screen]:
        debiased = self._reg is not None and self._given["debias"]
        return [] if debiased or pairs < 10**4 else [partial(_from_shares, self._p)]

    def pairs(self, a: Dataset, b: Dataset) -> int:
        rows, columns = (len(d) if d.has_probabilities else len(d.classes) for d in (a, b))
        return rows * columns

    def uses_torch(self, a: Dataset) -> bool:
        return _uses_torch(self._reg, self.options, chosen_device(self._given["device"], a.device))


def interval_of(measure: Measure, cut: float, pair: Pair) -> Interval:
    return measure.interval(pair[0].get(), pair[1].get(), cut)


def measure_for(name: str, options: Mapping[str, Any]) -> tuple[Measure, dict[str, Any]]:
    """Return the measure, and the options that say how its datasets are read."""
    distance = choice("measure", name, ("otdd", "label_shift")) == "otdd"
    given = with_defaults(solve_otdd if distance else solve_label_shift, options)
    reading = given.pop("reading")
    return Distance(Request.checked(given)) if distance else Shift(given), reading


def _uses_torch(reg: float | None, options: SolverOptions, device: str) -> bool:
    return reg is not None or options.solver == "sinkhorn" or device != HOST


def _from_moments(request: Request, a: Dataset, b: Dataset, cut: float) -> float:
    with request.comparing(a, b) as comparison:
        return float(comparison.bound_from_moments() ** 0.5 * (1 - 1e-12))


def _from_rows(request: Request, a: Dataset, b: Dataset, cut: float) -> float:
    with replace(request, reg=None).comparing(a, b, cut) as comparison:
        return float(comparison.bound_from_rows() ** (1 / request.p) * (1 - 1e-12))


def _from_shares(p: float, a: Dataset, b: Dataset, cut: float) -> float:
    left, right = Cloud.of(a), Cloud.of(b)
    classes = united(left.classes, right.classes, (a.name or "a", b.name or "b"))
    return max(marginal_bound(left.shares(classes), right.shares(classes), p) - 1e-9, 0)
