"""One pass over every pair: the c-transform, and the arcs most likely to improve the plan."""

from typing import NamedTuple

import numpy as np

from otshift.arrays import Floats, Integers, blocks
from otshift.runtime.jit import vector_kernel
from otshift.runtime.threads import checkpoint, parallel_map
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


def price(
    cost: Cost,
    tiles: Tiles,
    rows: Integers,
    columns: Integers,
    f: Floats,
    g: Floats,
    jitter: float,
    random: np.random.Generator,
    name: str,
) -> Prices:
    """Stream the reduced costs between `rows` and `columns`, and keep the least.

    Each is first lowered by a random amount below `jitter`. Without that, rows that are alike would
    all name the same few of many equally good columns.

    Rows are dealt into stripes, which are the threads' tasks, and columns into SIMD lanes. A row
    keeps the best column of each lane, and a column the best row of each stripe.
    """
    dtype, arcs = tiles.dtype, breadth(len(rows))
    margin = 4 * float(np.finfo(dtype).eps)  # Covers the sweep's own rounding.
    weight = dtype(cost.weight * (1 - margin))
    row_class, column_class = cost.row_class[rows], cost.column_class[columns]
    right = tiles.right[columns]
    chunks = [slice(j, j + TILE_COLUMNS) for j in range(0, len(columns), TILE_COLUMNS)]
    noise = (jitter * random.random(2 * TILE_COLUMNS)).astype(dtype)
    noise_starts = random.integers(TILE_COLUMNS, size=len(rows))
    # Tall tiles make a wide product efficient; short ones stay in cache.
    height = max(min(4 * tiles.left[0].size, TILE_ROWS), 2**17 // min(len(columns), TILE_COLUMNS))
    stripes = min(arcs * -(-len(rows) // (arcs * height)), MOST_STRIPES, len(rows))

    lanes = LANES if len(columns) > 8 * LANES else LANES // 4
    by_class = np.argsort(row_class, kind="stable")
    new_f = np.empty(len(rows))
    best_columns = np.empty((len(rows), min(2 * arcs, len(columns))), np.intp)
    column_least = np.full((stripes, len(columns)), np.inf, dtype)
    column_best = np.zeros(column_least.shape, np.int32)

    def scan(stripe: int) -> None:
        members = by_class[stripe::stripes]
        for block in blocks(len(members), height):
            part = members[block]
            left = tiles.left[rows[part]]
            lane_least = np.full((len(part), lanes), np.inf, dtype)
            lane_best = np.zeros(lane_least.shape, np.int32)
            for chunk in chunks:
                checkpoint()
                _sweep(
                    tiles.between(left, right[chunk]), weight, margin, cost.table, part,
                    row_class, f, noise, noise_starts, chunk.start, column_class[chunk], g[chunk],
                    lane_least, lane_best, column_least[stripe, chunk], column_best[stripe, chunk],
                )  # fmt: skip
            new_f[part] = lane_least.min(axis=1)
            best_columns[part] = _best_few(lane_least, lane_best, best_columns.shape[1])

    parallel_map(scan, range(stripes), len(rows) * len(columns) * (tiles.work + 30), name)
    best_rows = _best_few(column_least.T.copy(), column_best.T.copy(), min(arcs, stripes))
    return Prices(new_f, g + column_least.min(axis=0), best_columns, best_rows)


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
