"""The split of labelled rows into folds, such that no model is asked about a row that it saw."""

from dataclasses import dataclass

import numpy as np

from otshift.arrays import Floats, Integers, row_hashes

FOLDS = 4


@dataclass(frozen=True, eq=False)
class Folds:
    """Stratified folds that keep copies of a row together, and ignore the order of the rows."""

    of_row: Integers
    seed: int
    hashes: Floats  # Of the distinct rows, sorted.
    copies: Floats  # (folds, distinct rows): how much weight of each is in each fold.

    @classmethod
    def of(cls, x: Floats, y: Integers, weights: Floats, seed: int) -> "Folds":
        hashes, group, sizes = np.unique(
            row_hashes(x, seed), return_inverse=True, return_counts=True
        )
        kind = np.full(len(hashes), y.max())
        np.minimum.at(kind, group, y)
        # A row with very many copies is a value of discrete features, which each fold must see.
        common = (sizes > max(len(y) / 50, min(FOLDS, len(y) / FOLDS)))[group]
        order = np.lexsort((weights, group, np.where(common, y, kind[group])))
        starts = common[order] | (np.diff(group[order], prepend=-1) != 0)
        of_row = np.empty(len(y), np.intp)
        of_row[order] = (np.cumsum(starts) - 1) % FOLDS
        copies = np.zeros((of_row.max() + 1, len(hashes)))
        np.add.at(copies, (of_row, group), weights)
        return cls(of_row, seed, hashes, copies)

    def __len__(self) -> int:
        return len(self.copies)

    def speakers(self, x: Floats) -> tuple[Floats, Integers]:
        """Return how far each fold's model speaks for each row, and one fold drawn by those odds.

        All speak for a new row. For a copy of a labelled row, only those that held it out do.
        """
        hashes = row_hashes(x, self.seed)
        places = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        shares = np.where(self.hashes[places] == hashes, self.copies[:, places], 1)
        shares /= shares.sum(axis=0)
        draws = np.empty(len(x))
        draws[np.argsort(hashes)] = np.random.default_rng([self.seed, 2]).random(len(x))
        return shares, (shares.cumsum(axis=0)[:-1] < draws).sum(axis=0)
