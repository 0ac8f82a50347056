"""One pass over every pair: the c-transform, and the arcs most likely to improve the plan."""

from typing import NamedTuple

import numpy as np

from otshift.arrays import Floats, Integers, blocks
from otshift.runtime.jit import vector_kernel
from otshift.runtime.threads import checkpoint
from otshift.transport.cost import Cost
from otshift.transport.ground import Tiles
from otshift.transport.plan import Plan

LANES = 128
TILE_COLUMNS = 16 * LANES
TILE_ROWS = 1024
MOST_STRIPES = 32


class Prices(NamedTuple):
    f: Floats  # `min_j cost - g`. Never too high, if the tiles are proved.
    g: Floats  # About `min_i cost - f`, for the `f` that was given.
    best_columns: Integers  # (rows, 2 * breadth)
    best_rows: Integers  # (columns, breadth)

    def arcs(self, plan: Plan) -> tuple[Integers, Integers]:
        """Return the rows and columns of the best arcs, and of a plan that keeps them feasible."""
        rows, columns = (np.indices(best.shape)[0] for best in (self.best_columns, self.best_rows))
        return (
            np.concatenate([rows, self.best_rows, plan.rows], axis=None),
            np.concatenate([self.best_columns, columns, plan.columns], axis=None),
        )


def breadth(rows: int) -> int:
    """Return how many arcs a column names in a pass. More can save a round, if rounds are long."""
    return min(max(round(rows**0.5 / 18), 4), 8)


class Stripe(NamedTuple):
    """What some rows add to a pass."""

    f: Floats
    best_columns: Integers
    column_least: Floats
    column_best: Integers


class Pass:
    """Streams the reduced costs between `rows` and `columns`, and keeps the least.

    Each is first lowered by a random amount below `jitter`. Without that, rows that are alike would
    all name the same few of many equally good columns.

    Rows are dealt into stripes, which are the tasks, and columns into SIMD lanes. A row keeps the
    best column of each lane, and a column the best row of each stripe. A pass holds no features.
    """

    def __init__(
        self, cost: Cost, tiles: Tiles, rows: Integers, columns: Integers, f: Floats, g: Floats,
        jitter: float, random: np.random.Generator,
    ) -> None:  # fmt: skip
        self.rows, self.columns, self.f, self.g = rows, columns, f, g
        self.row_class, self.column_class = cost.row_class[rows], cost.column_class[columns]
        self.by_class = np.argsort(self.row_class, kind="stable")
        self.noise = (jitter * random.random(2 * TILE_COLUMNS)).astype(tiles.dtype)
        self.noise_starts = random.integers(TILE_COLUMNS, size=len(rows))
        # Tall tiles make a wide product efficient; short ones stay in cache.
        tall, short = (
            min(4 * tiles.left[0].size, TILE_ROWS),
            2**17 // min(len(columns), TILE_COLUMNS),
        )
        self.height, self.arcs = max(tall, short), breadth(len(rows))
        groups = -(-len(rows) // (self.arcs * self.height))
        self.stripes = range(min(self.arcs * groups, MOST_STRIPES, len(rows)))
        self.work = len(rows) * len(columns) * (tiles.work + 30)

    def scan(self, cost: Cost, tiles: Tiles, right: np.ndarray, stripe: int) -> Stripe:
        """`right` is `tiles.right[columns]`, which the stripes share."""
        dtype, count = tiles.dtype, len(self.columns)
        margin = 4 * float(np.finfo(dtype).eps)  # Covers the sweep's own rounding.
        weight, lanes = (
            dtype(cost.weight * (1 - margin)),
            LANES if count > 8 * LANES else LANES // 4,
        )
        members = self.by_class[stripe :: len(self.stripes)]
        new_f = np.empty(len(members))
        best_columns = np.empty((len(members), min(2 * self.arcs, count)), np.intp)
        column_least, column_best = np.full(count, np.inf, dtype), np.zeros(count, np.int32)
        for block in blocks(len(members), self.height):
            part = members[block]
            left = tiles.left[self.rows[part]]
            lane_least = np.full((len(part), lanes), np.inf, dtype)
            lane_best = np.zeros(lane_least.shape, np.int32)
            for start in range(0, count, TILE_COLUMNS):
                checkpoint()
                chunk = slice(start, start + TILE_COLUMNS)
                _sweep(
                    tiles.between(left, right[chunk]), weight, margin, cost.table, part,
                    self.row_class, self.f, self.noise, self.noise_starts, start,
                    self.column_class[chunk], self.g[chunk], lane_least, lane_best,
                    column_least[chunk], column_best[chunk],
                )  # fmt: skip
            new_f[block] = lane_least.min(axis=1)
            best_columns[block] = _best_few(lane_least, lane_best, best_columns.shape[1])
        return Stripe(new_f, best_columns, column_least, column_best)

    def prices(self, stripes: list[Stripe]) -> Prices:
        f = np.empty(len(self.rows))
        best_columns = np.empty((len(f), stripes[0].best_columns.shape[1]), np.intp)
        for k, stripe in enumerate(stripes):
            members = self.by_class[k :: len(stripes)]
            f[members], best_columns[members] = stripe.f, stripe.best_columns
        least = np.column_stack([stripe.column_least for stripe in stripes])
        names = np.column_stack([stripe.column_best for stripe in stripes])
        best_rows = _best_few(least, names, min(self.arcs, len(stripes)))
        return Prices(f, self.g + least.min(axis=1), best_columns, best_rows)


@vector_kernel
def _sweep(
    tile: Floats,
    weight: float,
    margin: float,
    table: Floats,
    rows: Integers,
    row_class: Integers,
    f: Floats,
    noise: Floats,
    noise_starts: Integers,
    first_column: int,
    column_class: Integers,
    g: Floats,
    lane_least: Floats,
    lane_best: Integers,
    column_least: Floats,
    column_best: Integers,
) -> None:
    """Fold one tile into the least value of each row's lanes and of each column."""
    count, tiny = tile.shape[1], np.finfo(tile.dtype).tiny
    offsets = np.empty(count, tile.dtype)
    values = np.full(-(-count // LANES) * LANES, np.inf, tile.dtype)
    for k in range(len(rows)):
        i = rows[k]
        if k == 0 or row_class[i] != row_class[rows[k - 1]]:
            class_costs = table[row_class[i]]
            for j in range(count):
                label, potential = class_costs[np.uint32(column_class[j])], g[j]
                offsets[j] = label - potential - margin * (label + abs(potential)) - tiny
        ground, jitter = tile[k], noise[noise_starts[i] :]
        for j in range(count):
            values[j] = weight * ground[j] + offsets[j] - jitter[j]

        potential = tile.dtype.type(f[i])
        for j in range(count):
            reduced = values[j] - potential
            if reduced < column_least[j]:
                column_least[j], column_best[j] = reduced, i
        least, best = lane_least[k], lane_best[k]
        for start in range(0, count, len(least)):
            lanes, column = values[start:], np.int32(first_column + start)
            for lane in range(len(least)):
                if lanes[lane] < least[lane]:
                    least[lane], best[lane] = lanes[lane], column + lane


@vector_kernel
def _best_few(values: Floats, names: Integers, count: int) -> Integers:
    """Return the names of the `count` least values in each row."""
    best = np.zeros((len(values), count), np.intp)
    least = np.empty(count, values.dtype)
    for i in range(len(values)):
        for k in range(count):
            least[k] = np.inf
        for j in range(values.shape[1]):
            value, k = values[i, j], count - 1
            if value < least[k]:
                while k > 0 and value < least[k - 1]:
                    least[k], best[i, k] = least[k - 1], best[i, k - 1]
                    k -= 1
                least[k], best[i, k] = value, names[i, j]
    return best
