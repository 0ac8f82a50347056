"""The cost of single pairs, in float64 from differences."""

import torch
from torch import Tensor

from otshift.runtime.devices import as_tensor, on_host
from otshift.transport.cost import Cost
from otshift.transport.tensor import ladder
from otshift.transport.tensor.tiles import by_rows


def arc_costs(cost: Cost, rows: Tensor, columns: Tensor) -> Tensor:
    """Do `Cost.arcs` where the points are."""
    x, y, order = cost.x, cost.y, cost.ground.order
    if not len(rows):
        return x.new_zeros(0, dtype=torch.float64)
    if order is None:
        return as_tensor(cost.in_numpy().arcs(on_host(rows), on_host(columns)), x.device)

    def sums(part: slice) -> Tensor:
        differences = x.index_select(0, rows[part]).double().sub_(y.index_select(0, columns[part]))
        return (differences.square_() if order == 2 else differences.abs_().pow_(order)).sum(dim=1)

    if ladder.can_fuse(x.device) and order in (1, 2) and x.shape[1]:
        from otshift.transport.tensor.fused import difference_sums

        ground = difference_sums(x, y, rows, columns, int(order))
    else:
        ground = by_rows(sums, len(rows), 16 * x.shape[1], x)
    table, row_class, column_class = (
        as_tensor(part, x.device) for part in (cost.table, cost.row_class, cost.column_class)
    )
    labels = table[row_class[rows], column_class[columns]]
    return torch.add(labels, ground.pow_(cost.ground.power / order), alpha=cost.weight)
