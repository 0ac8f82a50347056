"""How likely each row's label is wrong, judged against a trusted dataset."""

import numpy as np

from otshift.arrays import Floats, Integers, blocks
from otshift.data.table import ClassTable
from otshift.distance.metric import Geometry
from otshift.distance.sample import Sample
from otshift.runtime.blas import single_threaded_blas
from otshift.runtime.devices import Array, beside, on_host
from otshift.runtime.threads import parallel_map
from otshift.transport.ground import Precision

NEIGHBOURS = 3


def counterparts(table: ClassTable, costs: Floats | None) -> np.ndarray:
    """Mark the classes of `b` that each label of `a` stands for, from the flow between them.

    If most of the mass that could keep its name does, a label stands for its namesake. Otherwise,
    of the pairs that carry a fair part of the flow, each class on either side keeps its cheapest,
    since a class that has grown overflows into classes unlike it.
    """
    flow = table.values
    most = np.minimum(flow.sum(axis=1, keepdims=True), flow.sum(axis=0))
    part, marks = flow / most, np.zeros((2, *flow.shape), bool)
    for axis in (0, 1):
        fair = part >= part.max(axis, keepdims=True) / 10
        prices = np.where(fair, -part if costs is None else costs, np.inf)
        np.put_along_axis(marks[axis], prices.argmin(axis, keepdims=True), True, axis)

    namesakes, places = np.zeros(flow.shape, bool), {k: j for j, k in enumerate(table.columns)}
    for i, label in enumerate(table.index):
        if label in places:
            namesakes[i, places[label]] = True
    if flow[namesakes].sum() > most[namesakes].sum() / 2:
        return np.where(namesakes.any(axis=1, keepdims=True), namesakes, marks[1])
    both = marks[0] | marks[1]
    return np.where(both.all(axis=1, keepdims=True), marks[1], both)  # Some class must be left.


def misfits(
    x: Array, rows: Integers, codes: Integers, trusted: Sample, space: Geometry, marks: np.ndarray
) -> Floats:
    """Return `own / (own + other)` for these rows of `x`, from 0 to 1.

    Those are a row's mean costs to its nearest trusted rows, in the best class that its label
    stands for, and in the best of the others.
    """
    order = np.concatenate([members for members, _ in trusted.members])
    ends = np.cumsum(np.bincount(trusted.codes))[:-1]
    y = on_host(space.y[beside(order, space.y)])

    def of_block(block: slice) -> Floats:
        points = on_host(space.points(x[beside(rows[block], x)]))
        tiles = space.ground.tiles(points, y, Precision.DOUBLE)
        fits = np.concatenate([
            _fits(tiles.between(tiles.left[part], tiles.right), ends)
            for part in blocks(len(points), 2**22 // len(y))
        ])  # fmt: skip
        own, other = (
            np.where(chosen, fits, np.inf).min(axis=1)
            for chosen in (marks[codes[block]], ~marks[codes[block]])
        )
        return np.divide(own, own + other, np.full(len(own), 0.5), where=own + other > 0)

    height = min(4096, 2**24 // len(trusted.classes))
    with single_threaded_blas():
        work = 2 * len(rows) * y.size
        return np.concatenate(parallel_map(of_block, blocks(len(rows), height), work))


def _fits(costs: Floats, ends: Integers) -> Floats:
    """Return each row's mean cost to its nearest columns in each class: (rows, classes)."""
    fits = []
    for own in np.split(np.maximum(costs, 0, out=costs), ends, axis=1):
        count = min(NEIGHBOURS, own.shape[1])
        fits.append(np.partition(own, count - 1, axis=1)[:, :count].mean(axis=1))
    return np.column_stack(fits)
