"""`pairwise`."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from otshift.analysis.measures import Measure, interval_of, measure_for
from otshift.analysis.naming import by_name
from otshift.arrays import Floats
from otshift.data.dataset import Dataset, notes_of
from otshift.data.limits import check_matrix
from otshift.data.table import SHOWN, ClassTable
from otshift.display.summary import Summarised, Summary, as_frame, grid
from otshift.runtime.progress import progress_bar
from otshift.runtime.workers import Workers, jobs


@dataclass(frozen=True, eq=False, repr=False)
class DistanceMatrix(Summarised):
    """The distance between each two datasets.

    `matrix["a", "b"]` is one entry, and `numpy.asarray(matrix)` is all of them.

    Attributes
    ----------
    names : tuple
    lower, upper : ndarray of shape (datasets, datasets)
        Proved bounds on each entry. The entries are `upper`.
    measure : str
        "OTDD" or "label shift".
    notes : tuple of str
        What was left out in reading the datasets.
    """

    names: tuple[Hashable, ...]
    lower: Floats
    upper: Floats
    measure: str
    notes: tuple[str, ...]

    __iter__ = None  # Python would otherwise try `matrix[0]`.

    def __getitem__(self, pair: tuple[Hashable, Hashable]) -> float:
        return ClassTable(self.upper, self.names, self.names)[pair]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.upper, dtype, copy=copy)

    def to_frame(self) -> Any:
        """Return a pandas frame, with the names as its index and columns."""
        return as_frame(self.upper, self.names, self.names)

    def plot(self, ax: Any = None) -> Any:
        """Draw a heat map, on `ax` or on a new figure. Return the axes."""
        from otshift.display import charts

        title = f"The {self.measure} between datasets"
        return charts.heat_map(self.upper, (self.names, self.names), ("", ""), title, "", ax)

    def summary(self, most: int | None = SHOWN) -> Summary:
        """Return what it prints as, with the `most` first datasets."""
        table, count = grid(self.upper, self.names, self.names, most), len(self.names)
        below = [f"[{most} of {count:,} datasets]"] if len(table) <= count else []
        return Summary([f"The {self.measure} between datasets"], table, below)


def pairwise(datasets: Any, *, measure: str = "otdd", **options: Any) -> DistanceMatrix:
    """Return the distance between each two of some datasets.

    Each is read once, and its class statistics are computed once.

    Parameters
    ----------
    datasets : list, or dict by name
        Of anything that `otdd` or `label_shift` takes.
    measure : {"otdd", "label_shift"}
    **options
        Those of that function. `standardize` pools all the datasets. `n_jobs` is a number of
        processes, as in joblib. Without it the pairs share this process's threads or, under
        `joblib.parallel_config(backend="dask")`, the cluster.

    Returns
    -------
    DistanceMatrix
    """
    chosen, reading = measure_for(measure, options)
    named = by_name(datasets, "datasets")
    check_matrix(len(named))
    with progress_bar(chosen.options.progress), jobs(chosen.options.n_jobs):
        sides = chosen.read({str(name): data for name, data in named.items()}, reading)
        bounds = _bounds(chosen, sides)
    bounds.flags.writeable = False
    return DistanceMatrix(tuple(named), bounds[0], bounds[1], chosen.title, notes_of(sides, named))


def _bounds(measure: Measure, sides: list[Dataset]) -> Floats:
    count = len(sides)
    wanted = np.triu(np.ones((count, count), bool)) | (not measure.symmetric)
    np.fill_diagonal(wanted, not measure.zero_to_itself)
    cells = np.argwhere(wanted).tolist()
    cells.sort(key=lambda cell: -measure.pairs(sides[cell[0]], sides[cell[1]]))  # Longest first.
    bounds = np.zeros((2, count, count))
    if not cells:
        return bounds
    with Workers.chosen(measure.options.n_jobs) as workers:
        shared = list(map(workers.share, sides))
        tasks, largest = [(shared[i], shared[j]) for i, j in cells], [sides[k] for k in cells[0]]
        solve = partial(interval_of, measure, np.inf)
        intervals = measure.spread(workers, solve, tasks, (largest[0], largest[1]), "pairs")
    i, j = np.transpose(cells)
    bounds[:, i, j] = np.transpose(intervals)
    return np.maximum(bounds, bounds.swapaxes(1, 2)) if measure.symmetric else bounds
