"""The rows that a classifier is given: on the host, and without those of weight 0."""

from dataclasses import dataclass

import numpy as np

from otshift.arrays import Floats, Integers
from otshift.data.dataset import Dataset
from otshift.data.labels import Classes
from otshift.data.names import Columns
from otshift.runtime.devices import on_host


@dataclass(frozen=True, eq=False)
class Rows:
    x: Floats
    weights: Floats
    columns: Columns

    @classmethod
    def of(cls, dataset: Dataset) -> "Rows":
        present = slice(None) if dataset.weights.all() else dataset.weights > 0
        return cls(on_host(dataset.x)[present], dataset.weights[present], dataset.columns)


def classes_of(dataset: Dataset, name: str, user: str) -> tuple[Integers, Classes]:
    """Return the class of each row that `Rows` keeps, among the classes that have such rows."""
    if dataset.y is None or dataset.has_probabilities:
        has, mend = "no labels", "Pass an (x, y) tuple"
        if dataset.y is not None:
            has, mend = "probability rows", "Pass y.argmax(axis=1)"
        raise ValueError(
            f"Dataset {dataset.name or name!r} has {has}, but {user} needs one class for each "
            f"row. {mend}."
        )
    present, y = np.unique(dataset.y[dataset.weights > 0], return_inverse=True)
    return y, tuple(dataset.classes[k] for k in present)
