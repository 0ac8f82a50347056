"""The options of an OTDD, checked once for any number of pairs of datasets."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from otshift.data import preparing
from otshift.data.adapter import foreseen
from otshift.data.dataset import Dataset, size_of
from otshift.data.limits import Size, check_distance
from otshift.data.names import common_order
from otshift.distance.checks import check_datasets, check_options
from otshift.distance.class_costs import as_given
from otshift.distance.comparison import Comparison
from otshift.distance.metric import geometry
from otshift.distance.sample import Sample
from otshift.options import SolverOptions, checked_reg, checked_weights, choice, flag, positive
from otshift.runtime.blas import single_threaded_blas
from otshift.runtime.devices import HOST, chosen_device, plain_precision
from otshift.transport.certificate import RESOLUTION, Tolerance


@dataclass(frozen=True, eq=False)
class Request:
    """`solve_otdd` describes the fields."""

    method: str
    p: int
    metric: str | Callable[..., Any]
    feature_weight: float
    label_weight: float
    class_costs: Any
    reg: float | None
    debias: bool
    max_samples: int | None
    standardize: bool
    pseudo_labels: int | bool
    device: Any
    options: SolverOptions

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> "Request":
        """`given` has a value for each parameter of `solve_otdd`."""
        options = SolverOptions.among(given)
        method, metric, table = given["method"], given["metric"], given["class_costs"]
        reg, debias = checked_reg(given["reg"], options.solver), flag("debias", given["debias"])
        p = choice("p", given["p"], (1, 2))
        weights = checked_weights(given["feature_weight"], given["label_weight"])
        check_options(method, p, metric, weights[1], table is not None)
        if table is not None and reg is not None and debias:
            raise ValueError(
                "Debiasing needs the costs between each dataset's own classes, which class_costs "
                "does not have. Pass debias=False, or leave class_costs out."
            )
        if callable(metric) and chosen_device(given["device"]) != HOST:
            raise ValueError('A metric function takes numpy arrays, so it needs device="cpu".')
        preparation = (
            positive("max_samples", given["max_samples"]),
            flag("standardize", given["standardize"]),
            preparing.checked_clusters(given["pseudo_labels"]),
        )
        quantity = method, p, metric, *weights, table, reg, debias
        return cls(*quantity, *preparation, given["device"], options)

    def read(self, sides: Mapping[str, Any], reading: Mapping[str, Any]) -> list[Dataset]:
        """Return datasets that can all be compared with each other."""
        datasets = self.comparable(sides, reading)
        if not callable(self.metric):
            datasets = preparing.without_empty_columns(datasets)
        sizes = [
            size._replace(classes=size.classes or min(self.pseudo_labels, size.rows))
            for size in map(size_of, datasets, sides)
        ]
        self._check_sizes(sizes, self.device_for(*datasets))
        datasets = self.labelled(datasets)
        names = [dataset.name or name for dataset, name in zip(datasets, sides, strict=True)]
        check_datasets(datasets, names, needs_labels=self.label_weight > 0)
        return datasets

    def comparable(
        self, sides: Mapping[str, Any], reading: Mapping[str, Any], **opening: Any
    ) -> list[Dataset]:
        """The first step of `read`, after which datasets still have only their own labels."""
        self._check_sizes(foreseen(sides, reading), self.device_for())
        optional = list(sides) if self.pseudo_labels or not self.label_weight else []
        return preparing.comparable(
            sides, reading, self.standardize, optional_labels=optional, **opening
        )

    def labelled(self, datasets: list[Dataset]) -> list[Dataset]:
        return preparing.pseudo_labelled(datasets, self.pseudo_labels, self.options.seed)

    def device_for(self, *datasets: Dataset) -> str:
        places = (dataset.device for dataset in datasets)
        return HOST if callable(self.metric) else chosen_device(self.device, *places)

    @contextmanager
    def comparing(self, a: Dataset, b: Dataset, cut: float = math.inf) -> Iterator[Comparison]:
        """Yield the problem, under the settings that its arithmetic needs.

        Without `reg`, its solve may end once the distance is proved to be above `cut`.
        """
        names = a.name or "a", b.name or "b"
        self._check_sizes(list(map(size_of, (a, b), names)), self.device_for(a, b))
        (left, right), populations = self._samples(a, b, names)
        table = self.class_costs
        given = None if table is None else as_given(table, left.classes, right.classes)
        with single_threaded_blas(), plain_precision():
            space = geometry(self.metric, self.p, left, right, names)
            weights = self.feature_weight, self.label_weight
            scale = space.scale * max(weights) ** (1 / self.p)
            ceiling = (cut * (1 + 1e-9)) ** self.p if self.reg is None else math.inf
            tolerance = Tolerance(self.options.tol, RESOLUTION * scale, self.p, ceiling=ceiling)
            yield Comparison(
                left,
                right,
                populations,
                space,
                self.method,
                given,
                *weights,
                tolerance,
                self.options,
            )

    def _check_sizes(self, sizes: list[Size], device: str) -> None:
        """Every call compares its first dataset with each of the others."""
        debiased = self.reg is not None and self.debias
        copied = device == HOST and self.feature_weight > 0 and not callable(self.metric)
        for other in sizes[1:]:
            check_distance((sizes[0], other), self.max_samples, debiased, copied)

    def _samples(
        self, a: Dataset, b: Dataset, names: tuple[str, str]
    ) -> tuple[tuple[Sample, Sample], tuple[Sample, Sample]]:
        """Return the rows to move, and the rows whose class statistics count."""
        most, device = self.max_samples, self.device_for(a, b)
        if most is None or max(np.count_nonzero(side.weights) for side in (a, b)) <= most:
            whole = a.remember(Sample.of, device), b.remember(Sample.of, device)
            return whole, whole
        order = common_order(a.columns, b.columns)
        left, right = (
            side.remember(Sample.drawn, device, most, self.options.seed, name, order)
            for side, name in zip((a, b), names, strict=True)
        )
        return (left, right), (a.remember(Sample.streamed), b.remember(Sample.streamed))
