"""The stripes of a large pass, on a Dask cluster. Workers get the cost once, and make its tiles."""

import threading
from contextlib import ExitStack
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from otshift.runtime.workers import Shared, Workers
from otshift.transport.cost import Cost
from otshift.transport.ground import Precision, Tiles
from otshift.transport.lp.pricing import Pass, Stripe

LEAST_WORK = 2e10  # A shorter pass would spend its time on messages.

# In a worker: the latest tiles of each cost, and their columns for each pass.
_tiles: WeakKeyDictionary[Cost, tuple[Precision | None, Tiles]] = WeakKeyDictionary()
_columns: WeakKeyDictionary[Pass, np.ndarray] = WeakKeyDictionary()
_lock = threading.Lock()


class Cluster(ExitStack):
    def __init__(self, cost: Cost, n_jobs: int | None) -> None:
        super().__init__()
        self._cost, self._n_jobs = cost, n_jobs
        self._shared: Shared[Cost] | None = None

    def scan(self, sweep: Pass, precision: Precision | None, name: str) -> list[Stripe] | None:
        """Return None if the pass should run here. With no `precision`, it reads the sketch."""
        if sweep.work < LEAST_WORK:
            return None
        with Workers.chosen(self._n_jobs, cluster_only=True) as workers:
            if workers.backend is None:
                return None
            if self._shared is None:
                self._shared = self.enter_context(Workers(workers.backend)).share(self._cost)
            task = partial(_scan, self._shared, precision, workers.share(sweep))
            return workers.map(task, sweep.stripes, sweep.work, name)


def _scan(
    shared_cost: Shared[Cost], precision: Precision | None, shared: Shared[Pass], stripe: int
) -> Stripe:
    cost, sweep = shared_cost.get(), shared.get()
    with _lock:
        if cost not in _tiles or _tiles[cost][0] != precision:
            _tiles.pop(cost, None)  # Free them first.
            sketch = cost.ground.sketch(cost.x, cost.y) if precision is None else None
            tiles = sketch or cost.ground.tiles(cost.x, cost.y, precision or Precision.SINGLE)
            _tiles[cost] = precision, tiles
        tiles = _tiles[cost][1]
        if sweep not in _columns:
            _columns[sweep] = tiles.right[sweep.columns]
    return sweep.scan(cost, tiles, _columns[sweep], stripe)
