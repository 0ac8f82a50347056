"""Which tiles a solve in torch reads: the fastest kind that is still accurate enough."""

import math
import os
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from otshift.arrays import EPSILON
from otshift.runtime.devices import as_tensor, in_blocks
from otshift.transport.cost import Cost
from otshift.transport.ground import Ground, Precision, rounding
from otshift.transport.tensor.tiles import Points, TensorTiles, by_rows, tile_height

NARROW = 16  # Up to this many columns, the fused kernel skips to the accurate form of each type.
DEPTH = 64  # The fused product reads this many columns at a time.
SINGLE_RANGE = 1e15  # Sizes within this factor of 1 leave float32 room at both ends.
HALF_ERROR = 2e-4  # What float16 typically takes from a vector, relative to its length.


@cache
def can_fuse(device: torch.device) -> bool:
    """The bound on the kernel's rounding is for the tensor cores of Ampere and later."""
    modern = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    return modern and not torch.version.hip and find_spec("triton") is not None


def _fuses_differences() -> bool:
    """This form of the kernel is off by default until it has been run on a GPU."""
    return os.environ.get("OTSHIFT_FUSE_DIFFERENCES") == "1"


def _keeps_float32(device: torch.device) -> bool:
    """Users can have torch round the factors of every float32 product to TF32 or bfloat16."""
    backends: Any = torch.backends
    flags = [backends.mkldnn.matmul, backends.mkldnn.conv]
    flags = [backends.cuda.matmul] if device.type == "cuda" else flags
    return all(flag.fp32_precision in ("ieee", "none") for flag in flags)


def _through_numpy(ground: Ground, u: Tensor, v: Tensor) -> Tensor:
    tiles = ground.tiles(u.numpy(), v.numpy(), Precision.DOUBLE)
    return torch.from_numpy(tiles.between(tiles.left, tiles.right))


class Ladder:
    """The tiles of a cost whose points are tensors. They step up in precision on request.

    Tiles share no memory with the points, as a plan that outlives the call holds on to them.
    """

    def __init__(self, cost: Cost, least: Precision = Precision.HALF) -> None:
        self.cost = cost
        self.fusing = can_fuse(cost.x.device) and cost.x.shape[1] > 0
        if cost.ground.order is None:
            self.rungs, self.tiles = [], self._by_function()
            return
        sides = cost.x, cost.y
        self.centres = [z[:: len(z) // 1024 + 1].double().mean(dim=0) for z in sides]
        self.radius = max(map(self._reach, sides[cost.y is cost.x :], self.centres))
        apart = 2 * self.radius + float(
            torch.dist(self.centres[0], self.centres[1], cost.ground.order)
        )
        self.largest = 1.01 * (cost.weight * apart**cost.ground.power + float(cost.table.max()))
        self.rungs = [rung for rung in self._rungs() if rung >= least]
        self.sharpen()

    def sharpen(self) -> bool:
        """Step up to the next precision, and return whether there was one."""
        if not self.rungs:
            return False
        vars(self).pop("tiles", None)  # Free them first.
        rung = self.rungs.pop(0)
        by_product = self.cost.ground.order == 2 and rung < Precision.DIRECT
        self.tiles = self._by_product(rung) if by_product else self._by_differences(rung)
        return True

    def _rungs(self) -> list[Precision]:
        cost, (half, single, double, direct) = self.cost, tuple(Precision)
        if cost.ground.order != 2:
            rungs = [single, direct] if cost.ground.order == 1 else [direct]
        elif not self.fusing:
            rungs = [single, double, direct]
        else:
            narrow = [single, direct] if _fuses_differences() else [single, double, direct]
            rungs = narrow if cost.x.shape[1] <= NARROW else list(Precision)
        sizes = self.largest, cost.weight, self.radius ** max(cost.ground.power, 2)
        in_range = all(1 / SINGLE_RANGE < (size or 1) < SINGLE_RANGE for size in sizes)
        if in_range and (self.fusing or _keeps_float32(cost.x.device)):
            return rungs
        return [rung for rung in rungs if rung not in (half, single)]

    def _reach(self, points: Tensor, centre: Tensor) -> float:
        def lengths(rows: slice) -> Tensor:
            return torch.linalg.vector_norm(points[rows] - centre, self.cost.ground.order, dim=1)

        return float(by_rows(lengths, len(points), 8 * points.shape[1], points).max())

    def _tiles(self, sides: list[Any], power: float, shrink: float, largest: float) -> TensorTiles:
        cost, like = self.cost, sides[0][1]
        left, right = (
            Points(coordinates, terms, as_tensor(classes, like.device), errors)
            for (coordinates, terms, errors), classes in zip(
                sides, (cost.row_class, cost.column_class), strict=True
            )
        )
        table = like.new_tensor(cost.table * (1 - shrink)).contiguous()
        return TensorTiles(left, right, table, cost.weight * (1 - shrink), power, largest, shrink)

    def _by_function(self) -> TensorTiles:
        cost = self.cost
        sides = [
            (z.clone(), *z.new_zeros((2, len(z)), dtype=torch.float64)) for z in (cost.x, cost.y)
        ]
        tiles = replace(
            self._tiles(sides, 1, rounding(cost.x), math.inf),
            function=partial(_through_numpy, cost.ground),
        )
        most = by_rows(lambda rows: tiles.block(rows).amax(dim=1), *cost.shape, cost.x).max()
        return replace(tiles, largest=1.01 * float(most))

    def _by_differences(self, rung: Precision) -> TensorTiles:
        """Differences round only in proportion. In float32, the points round too."""
        cost, order = self.cost, self.cost.ground.order
        assert order is not None
        dtype = torch.float32 if rung is Precision.SINGLE else torch.float64
        epsilon, sides = torch.finfo(dtype).eps, []
        for points in (cost.x, cost.y):
            errors = points.new_zeros(len(points), dtype=torch.float64)
            if rung is Precision.SINGLE:
                errors += epsilon * points.abs().sum(dim=1)
            sides.append((points.to(dtype, copy=True).contiguous(), -errors.to(dtype), errors))
        power = cost.ground.power / order
        shrink = max(power, 1) * (cost.x.shape[1] / 2 + 4 * order + 8) * epsilon
        tiles = self._tiles(sides, power, shrink, self.largest)
        return replace(
            tiles, order=order, fused=self.fusing and order in (1, 2) and _fuses_differences()
        )

    def _by_product(self, rung: Precision) -> TensorTiles:
        """Centre each side on its own, so that only its spread counts towards the rounding.

        For centred `u` and `v` whose centres are `apart`, the squared distance is
        `|u + apart|² + (|v|² - 2 v·apart) - 2 u·v`.
        """
        cost, fused = self.cost, self.fusing and rung < Precision.DOUBLE
        unit = 2.0 ** (math.frexp(self.radius)[1] - 14) if fused else 1.0  # To fill float16.
        sides = [self._factor(0, rung, fused, unit)]
        mirrored = cost.y is cost.x and not (fused and rung is Precision.SINGLE)
        sides.append(sides[0] if mirrored else self._factor(1, rung, fused, unit))
        power = cost.ground.power / 2
        tiles = self._tiles(sides, power, 8 * torch.finfo(sides[0][1].dtype).eps, self.largest)
        return replace(tiles, scale=-2 * unit**2, fused=fused)

    def _factor(self, side: int, rung: Precision, fused: bool, unit: float) -> tuple[Tensor, ...]:
        """Return one side's coordinates, terms and errors.

        If rounding moves `u` by `e` and `v` by `e'`, it moves `2 u·v` by at most `2 e |v|` plus
        `2 e' |u|`, and `2 e |v| <= e² / k + k |v|²` for any `k`. Adding up the product's terms
        loses at most an epsilon of `|u| |v|` for each, also on tensor cores, which truncate.
        """
        points, centre = (self.cost.x, self.cost.y)[side], self.centres[side]
        (count, width), apart = points.shape, self.centres[0] - self.centres[1]
        dtype = torch.float64 if rung is Precision.DOUBLE else torch.float32
        epsilon, parts = torch.finfo(dtype).eps, 3 if fused and rung is Precision.SINGLE else 1
        depth = -(-parts * width // DEPTH) * DEPTH if fused else width
        coordinates = points.new_zeros((count, depth), dtype=torch.float16 if fused else dtype)
        squares, along, moved = points.new_zeros((3, count), dtype=torch.float64)

        def fill(rows: slice) -> None:
            centred = points[rows] - centre
            squares[rows], along[rows] = centred.norm(dim=1).square(), centred @ apart
            if not fused:
                coordinates[rows] = centred
                return
            high = centred.div_(unit).half()
            pieces = [high]
            centred -= high
            if parts == 3:  # low·high + high·low + high·high, with the small terms first.
                low = centred.half()
                pieces = [high, low, high] if side else [low, high, high]
                centred -= low
            coordinates[rows, : parts * width] = torch.cat(pieces, dim=1)
            moved[rows] = (unit * centred.norm(dim=1)).square()

        in_blocks(fill, count, tile_height(32 * width, points))
        k = HALF_ERROR if rung is Precision.HALF else epsilon
        offset = apart @ apart
        terms = squares - 2 * along if side else squares + 2 * along + offset
        errors = moved / k + squares * (
            1.01 * k + (width * (1.01 if fused else 0.5) + 16) * epsilon
        )
        errors += (squares + offset) * (
            2 * epsilon + (width + 4) * EPSILON
        ) + 4 * epsilon * terms.abs()
        return coordinates, (terms - errors).to(dtype), errors
