"""What the OTDD asks of its options, and of its datasets together."""

from typing import Any

from otshift.data.dataset import Dataset
from otshift.distance.class_costs import METHODS
from otshift.distance.metric import METRICS
from otshift.errors import on_command_line, option
from otshift.options import choice


def check_options(method: str, p: int, metric: Any, label_weight: float, has_table: bool) -> None:
    choice("method", method, METHODS)
    if not callable(metric):
        choice("metric, unless it is a function,", metric, METRICS)
    if has_table and not label_weight:
        raise ValueError("class_costs is given, but label_weight=0 would ignore it.")
    if label_weight and not has_table and method != "exact" and (p, metric) != (2, "euclidean"):
        raise ValueError(
            f'method={method!r} is defined only for p=2 and metric="euclidean". Use method="exact".'
        )


def check_datasets(datasets: list[Dataset], names: list[str], needs_labels: bool) -> None:
    for dataset, name in zip(datasets, names, strict=True):
        if dataset.y is None and needs_labels:
            give = "Name them" if on_command_line.get() else "Pass an (x, y) tuple or name them"
            raise ValueError(
                f"Dataset {name!r} has no labels. {give} with "
                f"{option('label')}, cluster its rows with {option('pseudo_labels', True)}, "
                f"or set {option('label_weight', 0)}."
            )
        if dataset.has_probabilities:
            raise ValueError(
                f"Dataset {name!r} has probability rows, but the OTDD needs one class for each "
                "row, such as y.argmax(axis=1)."
            )
