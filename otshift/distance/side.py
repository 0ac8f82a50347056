"""What a result keeps of one dataset, for the parts that it computes on demand."""

import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from otshift.arrays import Floats
from otshift.data.dataset import Dataset
from otshift.data.features import checksum
from otshift.distance.sample import Sample
from otshift.runtime.devices import on_host


class Side(NamedTuple):
    name: str
    dataset: Dataset
    moved: Sample
    glimpse: int  # A checksum of some rows.

    @classmethod
    def of(cls, dataset: Dataset, name: str, moved: Sample) -> "Side":
        """The copies leave behind the statistics that the two remember."""
        return cls(dataset.name or name, copy.copy(dataset), replace(moved), _glimpse(dataset))

    def check_unchanged(self) -> None:
        if _glimpse(self.dataset) != self.glimpse:
            raise ValueError(f"The features of {self.name!r} were changed after the solve.")

    @property
    def sampled(self) -> bool:
        return bool(len(self.moved.rows) < np.count_nonzero(self.dataset.weights))

    def on_all_rows(self, values: Floats, elsewhere: float) -> Floats:
        full = np.full(len(self.dataset), elsewhere, float)
        full[self.moved.rows] = values
        return full


def _glimpse(dataset: Dataset) -> int:
    return checksum(on_host(dataset.stored[:: len(dataset) // 32 + 1]))
