"""A stratified sample that depends on the rows themselves, and not on their order."""

from collections.abc import Hashable
from functools import partial

import numpy as np

from otshift.arrays import Floats, Integers, row_hashes
from otshift.data.dataset import Dataset
from otshift.data.lazy import LazyRows
from otshift.errors import option
from otshift.runtime.devices import on_host


def host_rows(dataset: Dataset, column_order: tuple[int, ...] = ()) -> LazyRows:
    """Return the features, to be brought to main memory a few rows at a time."""
    x = LazyRows(dataset.stored, dataset.stored.shape[1], on_host)
    if not column_order:
        return x
    return LazyRows(x, x.width, partial(np.take, indices=np.array(column_order), axis=1))


def stratified(
    dataset: Dataset, most: int, seed: int, name: Hashable, column_order: tuple[int, ...] = ()
) -> tuple[Integers, Floats]:
    """Return at most `most` rows, and weights for them that give each class its whole mass.

    Each class is lined up along a random direction, and rows are taken at even steps of its mass.
    """
    rows = np.flatnonzero(dataset.weights)
    if len(rows) <= most:
        return rows, dataset.weights[rows]
    codes = np.zeros(len(rows), np.intp) if dataset.y is None else dataset.y[rows]
    places = row_hashes(host_rows(dataset, column_order), seed)[rows]  # type: ignore[arg-type]
    order = np.lexsort((dataset.weights[rows], places, codes))
    starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
    if len(starts) > most:
        raise ValueError(
            f"{option('max_samples', most)} is too few: Dataset {name!r} has {len(starts)} "
            "classes, and each needs a row."
        )
    groups = np.split(rows[order], starts[1:])
    masses = np.array([dataset.weights[group].sum() for group in groups])
    counts = _shared_out(most, masses, places[order[starts]])
    offset, weights = np.random.default_rng([seed, 1]).random(), np.zeros(len(dataset))
    for group, mass, count in zip(groups, masses, counts, strict=True):
        if count >= len(group):
            weights[group] = dataset.weights[group]
            continue
        steps = (np.arange(count) + offset) * (mass / count)
        taken = np.cumsum(dataset.weights[group])[:-1].searchsorted(steps, "right")
        np.add.at(weights, group[taken], mass / count)
    rows = np.flatnonzero(weights)
    return rows, weights[rows] / weights[rows].sum()


def _shared_out(total: int, masses: Floats, ties: Floats) -> Integers:
    """Give each class one row, and the rest by mass. The classes' order plays no part."""
    due = np.round(masses / masses.sum() * (total - len(masses)), 6)
    counts = 1 + due.astype(np.intp)
    counts[np.lexsort((ties, -np.round(due % 1, 6)))[: total - counts.sum()]] += 1
    return counts
