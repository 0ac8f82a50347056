"""The OTDD between many splits of one set of rows, from one matrix of all their ground costs."""

import threading
from dataclasses import replace

import numpy as np

from otshift.arrays import Floats, Integers
from otshift.data.dataset import Dataset
from otshift.distance.comparison import Comparison
from otshift.distance.request import Request
from otshift.distance.sample import Sample
from otshift.distance.tabulated import ground_matrix, outcome_from
from otshift.runtime.devices import HOST
from otshift.transport.distance_kernels import submatrix
from otshift.transport.engine import DENSE_POINTS

MOST_ROWS = 6000  # The matrix then takes 288 MB.
FEWEST_COLUMNS = 32  # Below this, a cost is as quick to compute as to look up.

_preparing = threading.Lock()


class Splits:
    def __init__(self, request: Request, rows: Dataset) -> None:
        self._request, self._rows = request, rows
        self._prepared: tuple[Comparison, Floats, float] | None = None

    @classmethod
    def of(cls, request: Request, rows: Dataset, first: int) -> "Splits | None":
        """Return None where the matrix would not help."""
        plain = request.reg is None and request.options.solver != "sinkhorn"
        whole = max(first, len(rows) - first) <= (request.max_samples or len(rows))
        costly = rows.stored.shape[1] >= FEWEST_COLUMNS or callable(request.metric)
        costly |= len(rows) <= DENSE_POINTS  # There, setting up a split costs the most.
        fits = len(rows) <= MOST_ROWS and request.device_for(rows) == HOST
        if not (plain and whole and costly and fits):
            return None
        return cls(replace(request, max_samples=None), rows)

    def prepare(self) -> tuple[Comparison, Floats, float]:
        """Return the pool against itself, its matrix, and how far that may be below the costs."""
        with _preparing:
            if self._prepared is None:
                with self._request.comparing(self._rows, self._rows) as whole:
                    space = whole.space
                    self._prepared = whole, *ground_matrix(space.ground, space.x, space.x)
            return self._prepared

    def interval(self, left: Integers, right: Integers) -> tuple[float, float] | None:
        """Return None if the matrix has too few digits for this split."""
        whole, matrix, error = self.prepare()
        left, right = (
            rows[np.argsort(whole.a.codes[rows], kind="stable")] for rows in (left, right)
        )
        a, b = (Sample.of(self._rows.take(rows), HOST) for rows in (left, right))
        split = replace(whole, a=a, b=b, populations=(a, b))
        outcome = outcome_from(split, submatrix(matrix, left, right), error)
        return outcome and split.tolerance.interval(outcome.solution.lower, outcome.solution.upper)
