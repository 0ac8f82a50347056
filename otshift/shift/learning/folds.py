"""The split of labelled rows into folds, such that no model is asked about a row that it saw."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from otshift.arrays import Floats, Integers, effective_rows, row_hashes

FOLDS = 4


class Assignment(NamedTuple):
    """How the folds' models divide some further rows."""

    shares: Floats  # (folds, rows). All speak for a new row, and for a known one those blind to it.
    drawn: Integers  # One fold for each row, by those odds.
    size: float  # How many independent rows of equal weight they are worth.


@dataclass(frozen=True, eq=False)
class Folds:
    """Stratified folds that keep copies of a row together, and ignore the order of the rows."""

    of_row: Integers
    originals: Integers  # The same number for copies of one row.
    seed: int
    hashes: Floats  # Of the distinct rows, sorted.
    masses: Floats  # (folds, distinct rows)
    discrete: bool

    @classmethod
    def of(cls, x: Floats, y: Integers, weights: Floats, seed: int) -> "Folds":
        hashes, group = np.unique(row_hashes(x, seed), return_inverse=True)
        by_chance, discrete = _equal_by_chance(group, y)
        first = np.full(y.max() + 1, len(hashes))  # Orders the classes, whatever their names.
        np.minimum.at(first, y, group)
        order = np.lexsort((weights, group, y, first[y]))
        originals = np.empty(len(y), np.intp)
        starts = (np.diff(group[order], prepend=-1) != 0) | by_chance[group[order]]
        originals[order] = np.cumsum(starts) - 1
        of_row = originals % FOLDS
        masses = np.zeros((of_row.max() + 1, len(hashes)))
        np.add.at(masses, (of_row, group), weights)
        return cls(of_row, originals, seed, hashes, masses, discrete)

    def __len__(self) -> int:
        return len(self.masses)

    def assign(self, x: Floats, weights: Floats) -> Assignment:
        hashes = row_hashes(x, self.seed)
        places = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        known = self.hashes[places] == hashes
        shares = np.where(known, self.masses[:, places], 1)
        shares /= shares.sum(axis=0)
        order, draws = np.argsort(hashes), np.empty(len(x))
        draws[order] = np.random.default_rng([self.seed, 2]).random(len(x))
        # New rows that are equal are copies. Equal known ones are each a draw from the source.
        starts = (np.diff(hashes[order], prepend=np.nan) != 0) | known[order] | self.discrete
        size = effective_rows(np.add.reduceat(weights[order], np.flatnonzero(starts)))
        return Assignment(shares, (shares.cumsum(axis=0)[:-1] < draws).sum(axis=0), size)


def _equal_by_chance(group: Integers, y: Integers) -> tuple[np.ndarray, bool]:
    """Tell which groups of equal rows are separate draws, and whether all are.

    Copies, as from oversampling, share their label and are about equally many within a class.
    """
    count, sizes = y.max() + 1, np.bincount(group)
    groups, classes = np.divmod(np.unique(group * count + y), count)
    mixed = np.bincount(groups) > 1
    few_values = len(sizes) <= max(count, len(y) / 20)
    discrete = bool(few_values or mixed.sum() > 0.05 * (sizes > 1).sum())
    usual = np.empty(len(sizes))
    usual[groups] = (np.bincount(y) / np.bincount(classes))[classes]
    return mixed | (sizes > 10 * usual) | discrete, discrete
