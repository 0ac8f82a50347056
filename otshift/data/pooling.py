"""The rows of two datasets as one."""

import numpy as np

from otshift.arrays import row_blocks
from otshift.data.contents import Contents
from otshift.data.dataset import Dataset, size_of
from otshift.data.labels import Classes, Coded, on_simplex, places_among
from otshift.data.limits import check_pool
from otshift.runtime.devices import beside, on_host


def pooled(a: Dataset, b: Dataset, classes: Classes | None) -> Dataset:
    """Return the rows of positive weight, with labels over `classes`.

    Each side's weights get a geometric mean of 1. A few heavy rows would sway the plain mean, and
    all other weights would then tell which side they came from.
    """
    check_pool([size_of(a, "a"), size_of(b, "b")])
    sides = [(side, np.flatnonzero(side.weights)) for side in (a, b)]
    own = [side.weights[rows] for side, rows in sides]
    weights = np.concatenate([part / np.exp(np.log(part).mean()) for part in own])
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
    return Dataset(contents, name="a random split")


def _over(dataset: Dataset, classes: Classes, soft: bool) -> np.ndarray:
    """Return the labels as places in `classes` or, if `soft`, as probabilities of them."""
    assert dataset.y is not None
    if soft:
        return on_simplex(dataset.y, dataset.classes, classes)
    return places_among(classes, dataset.classes)[dataset.y]
