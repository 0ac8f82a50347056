"""Which tiles a large solve reads: the cheapest kind that is still accurate enough."""

from functools import partial

import numpy as np

from otshift.arrays import Floats, Integers
from otshift.runtime.threads import parallel_map
from otshift.transport.cost import Cost
from otshift.transport.ground import LOOKUP_WORK, Precision, Tiles
from otshift.transport.lp.cluster import Cluster
from otshift.transport.lp.pricing import Pass, Prices

KEPT_ENTRIES = 2**24  # A costly matrix of up to this size is computed once and kept.
SINGLE_RANGE = 1e8  # Within this, fourth powers times the weight still fit in float32.


class Tiling:
    """Starts from a sketch or from float32, and steps up on request."""

    def __init__(self, cost: Cost, cluster: Cluster) -> None:
        self.cost, self.cluster = cost, cluster
        self.is_small = cost.shape[0] * cost.shape[1] <= KEPT_ENTRIES
        in_range = fits_single_precision(cost)
        self.precision = Precision.SINGLE if in_range else Precision.DOUBLE
        sketch = cost.ground.sketch(cost.x, cost.y) if in_range and not self.is_small else None
        self.tiles = sketch or self._proved_tiles()

    @property
    def proved(self) -> bool:
        return self.tiles.proved

    def tile(self, rows: Integers, columns: Integers) -> Floats:
        """Return part of the matrix in float64."""
        return self.cost.tile(self.tiles, rows, columns)

    def price(
        self, rows: Integers, columns: Integers, f: Floats, g: Floats, jitter: float,
        random: np.random.Generator, name: str,
    ) -> Prices:  # fmt: skip
        """Make one pass over every pair of these rows and columns."""
        sweep = Pass(self.cost, self.tiles, rows, columns, f, g, jitter, random)
        stripes = self.cluster.scan(sweep, self.precision if self.proved else None, name)
        if stripes is None:
            scan = partial(sweep.scan, self.cost, self.tiles, self.tiles.right[columns])
            stripes = parallel_map(scan, sweep.stripes, sweep.work, name)
        return sweep.prices(stripes)

    def leave_sketch(self, rows: Integers, columns: Integers, allowed: float) -> None:
        """Change to proved tiles that are within `allowed` of the cost on a plan's arcs."""
        some = slice(None, None, len(rows) // 64 + 1)
        sample = self.cost.take(rows[some], columns[some])
        diagonal = np.arange(len(sample.x))
        tiles = sample.ground.tiles(sample.x, sample.y, Precision.SINGLE)
        costs = sample.ground.arcs(sample.x, sample.y, diagonal, diagonal)
        missed = costs - tiles.between(tiles.left, tiles.right).diagonal()
        self._use(Precision.SINGLE if sample.weight * missed.mean() < allowed else Precision.DOUBLE)

    def sharpen(self) -> bool:
        """Step up to the next precision, and return whether there was one."""
        if self.precision is Precision.DIRECT:
            return False
        self._use(Precision(self.precision + 1))
        return True

    def _use(self, precision: Precision) -> None:
        del self.tiles  # Free them first.
        self.precision = precision
        self.tiles = self._proved_tiles()

    def _proved_tiles(self) -> Tiles:
        cost = self.cost
        tiles = cost.ground.tiles(cost.x, cost.y, self.precision)
        return _kept(tiles) if self.is_small and tiles.work > LOOKUP_WORK else tiles


def fits_single_precision(cost: Cost) -> bool:
    largest = max(max(points.max(initial=0), -points.min(initial=0)) for points in (cost.x, cost.y))
    ordinary_weight = cost.weight == 0 or 1e-4 < cost.weight < 1e3
    return bool(ordinary_weight and largest < SINGLE_RANGE and cost.table.max() < SINGLE_RANGE**4)


def _kept(tiles: Tiles) -> Tiles:
    return Tiles.looked_up(tiles.whole(), np.arange(len(tiles.left)), np.arange(len(tiles.right)))
