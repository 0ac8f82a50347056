"""The linear programme's passes, for a cost whose points are on a GPU."""

import numpy as np
import torch

from otshift.arrays import Floats, Integers
from otshift.runtime.devices import as_tensor, on_host
from otshift.runtime.progress import stage
from otshift.transport.cost import Cost
from otshift.transport.lp.pricing import Prices, breadth
from otshift.transport.tensor.ladder import Ladder
from otshift.transport.tensor.passes import least
from otshift.transport.tensor.tiles import TensorTiles, by_rows


class TensorTiling:
    """Has the methods of `Tiling`, which say what they do."""

    proved = True

    def __init__(self, cost: Cost) -> None:
        self.ladder = Ladder(cost)
        self.sharpen = self.ladder.sharpen

    def tile(self, rows: Integers, columns: Integers) -> Floats:
        tiles, wide = self._take(rows, columns), len(rows) < len(columns)
        tiles = tiles.transposed() if wide else tiles
        width = tiles.shape[1] + 2 * tiles.left.coordinates.shape[1]
        matrix = on_host(by_rows(tiles.block, tiles.shape[0], width, tiles.table).double())
        return matrix.T if wide else matrix

    def price(
        self, rows: Integers, columns: Integers, f: Floats, g: Floats, jitter: float,
        random: np.random.Generator, name: str,
    ) -> Prices:  # fmt: skip
        stage(name, 1)
        tiles, count = self._take(rows, columns), breadth(len(rows))
        device = tiles.table.device
        generator = torch.Generator(device).manual_seed(int(random.integers(2**62)))
        by_row = least(tiles, as_tensor(g, device), 3 * count, jitter, generator)
        by_column = least(tiles.transposed(), as_tensor(f, device), count, jitter, generator)
        return Prices(*map(on_host, (by_row[0], by_column[0], by_row[1], by_column[1])))

    def _take(self, rows: Integers, columns: Integers) -> TensorTiles:
        device = self.ladder.tiles.table.device
        return self.ladder.tiles.take(as_tensor(rows, device), as_tensor(columns, device))
