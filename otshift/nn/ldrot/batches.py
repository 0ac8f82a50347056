"""Batches in which each class, and each row, comes up as often as it should."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from otshift.data.features import as_floats, normalised_weights
from otshift.data.labels import Coded, as_array, encoded
from otshift.options import checked_seed, positive


class BalancedBatches:
    """Endless batches of row numbers with the classes in fixed shares, as for a `batch_sampler`.

    If the batch size allows it, every batch has exactly those shares.

    Parameters
    ----------
    labels : array, tensor or list of shape (rows,)
    batch_size : int
    shares : array of shape (classes,), optional
        For the classes in sorted order. By default they are equal.
    weights : array of shape (rows,), optional
        How often each row is drawn, within its class.
    random_state : int or numpy generator, optional
    """

    def __init__(
        self,
        labels: Any,
        batch_size: int,
        *,
        shares: Any = None,
        weights: Any = None,
        random_state: Any = None,
    ) -> None:
        labels = as_array(labels)
        codes, classes = encoded(Coded.of(labels.reshape(len(labels))))
        self.batch_size = positive("batch_size", batch_size) or 1
        shares = np.ones(len(classes)) if shares is None else as_floats(shares, "shares")
        if shares.shape != (len(classes),) or not (shares.min() >= 0 and shares.sum() > 0):
            raise ValueError(f"shares must be {len(classes)} numbers from 0, one for each class.")
        weights = (
            np.ones(len(codes)) if weights is None else normalised_weights(weights, len(codes))
        )
        masses = weights * shares[codes] / np.bincount(codes, weights).clip(min=1e-300)[codes]
        self._random = np.random.default_rng(checked_seed(random_state))
        order = self._random.permutation(np.flatnonzero(masses))
        self._order = order[codes[order].argsort(kind="stable")]
        self._ends = masses[self._order].cumsum()[:-1] / masses.sum()

    def __iter__(self) -> Iterator[Tensor]:
        """Cut the rows' masses, lined up by class, into equal parts, and draw a row from each."""
        size = self.batch_size
        while True:
            points = (np.arange(size) + self._random.random(size)) / size
            yield torch.from_numpy(self._order[self._ends.searchsorted(points, "right")])
