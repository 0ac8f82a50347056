"""The rows of two datasets as one."""

import numpy as np

from otshift.arrays import row_blocks
from otshift.data.dataset import Dataset
from otshift.data.intake import Contents
from otshift.data.labels import Classes, Coded
from otshift.runtime.devices import beside, on_host


def pooled(a: Dataset, b: Dataset, classes: Classes | None) -> Dataset:
    """Return the rows of positive weight, with labels over `classes`. Weights keep a mean of 1."""
    sides = [(side, np.flatnonzero(side.weights)) for side in (a, b)]
    weights = np.concatenate([side.weights[rows] * len(rows) for side, rows in sides])
    contents = Contents(weights=weights, classes=classes, columns=a.columns, checked=True)
    if a.stored is not None:
        contents.x = np.concatenate([
            on_host(side.stored[beside(rows[part], side.stored)])
            for side, rows in sides
            for part in row_blocks(len(rows), side.stored.shape[1] // 64)
        ])  # fmt: skip
    if classes is not None:
        soft = a.has_probabilities or b.has_probabilities
        labels = np.concatenate([_over(side, classes, soft)[rows] for side, rows in sides])
        contents.y = labels if soft else Coded(labels, list(classes))
    return Dataset(contents)


def _over(dataset: Dataset, classes: Classes, soft: bool) -> np.ndarray:
    """Return the labels as places in `classes` or, if `soft`, as probabilities of them."""
    assert dataset.y is not None
    position = {name: k for k, name in enumerate(classes)}
    places = np.array([position[name] for name in dataset.classes])
    if not soft:
        return places[dataset.y]
    vertices = np.eye(len(classes))[places]
    return vertices[dataset.y] if dataset.y.ndim == 1 else dataset.y @ vertices
