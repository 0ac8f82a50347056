"""The options of an OTDD, checked once for any number of pairs of datasets."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from otshift.data import preparing
from otshift.data.dataset import Dataset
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

    @property
    def labels_optional(self) -> bool:
        return bool(self.pseudo_labels) or not self.label_weight

    def read(self, sides: Mapping[str, Any], reading: Mapping[str, Any]) -> list[Dataset]:
        """Return datasets that can all be compared with each other."""
        optional = list(sides) if self.labels_optional else []
        datasets = preparing.comparable(sides, reading, self.standardize, optional_labels=optional)
        if not callable(self.metric):
            datasets = preparing.without_empty_columns(datasets)
        datasets = preparing.pseudo_labelled(datasets, self.pseudo_labels, self.options.seed)
        names = [dataset.name or name for dataset, name in zip(datasets, sides, strict=True)]
        check_datasets(datasets, names, needs_labels=self.label_weight > 0)
        return datasets

    def device_for(self, *datasets: Dataset) -> str:
        places = (dataset.device for dataset in datasets)
        return HOST if callable(self.metric) else chosen_device(self.device, *places)

    @contextmanager
    def comparing(self, a: Dataset, b: Dataset, cut: float = math.inf) -> Iterator[Comparison]:
        """Yield the problem, under the settings that its arithmetic needs.

        Without `reg`, its solve may end once the distance is proved to be above `cut`.
        """
        names = a.name or "a", b.name or "b"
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

    def _samples(
        self, a: Dataset, b: Dataset, names: tuple[str, str]
    ) -> tuple[tuple[Sample, Sample], tuple[Sample, Sample]]:
        """Return the rows to move, and the rows whose class statistics count."""
        most, device = self.max_samples, self.device_for(a, b)
        if most is None or max(np.count_nonzero(side.weights) for side in (a, b)) <= most:
            whole = a.remember(Sample.of, device), b.remember(Sample.of, device)
            return whole, whole
        left, right = (
            side.remember(Sample.drawn, device, most, self.options.seed, name)
            for side, name in zip((a, b), names, strict=True)
        )
        return (left, right), (a.remember(Sample.streamed), b.remember(Sample.streamed))
