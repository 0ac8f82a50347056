"""The transport problem restricted to a few candidate arcs for each row."""

import numpy as np

from otshift.arrays import EPSILON, Floats, Integers
from otshift.runtime.threads import checkpoint
from otshift.transport.cost import Cost
from otshift.transport.lp.coarsening import Side
from otshift.transport.lp.network_simplex import NetworkSimplex
from otshift.transport.lp.smoothing import smooth, tighten
from otshift.transport.plan import UNIT, Plan, joined

COOLINGS = 6  # At most this many halvings of the Sinkhorn temperature.
WIDENINGS = 200  # Doublings of the reach: more than any costs need.


class Candidates:
    """A set of arcs between two sides, sorted by row, with their accurate costs."""

    def __init__(self, cost: Cost, rows: Side, columns: Side) -> None:
        self.cost, self.row_side, self.column_side = cost, rows, columns
        self._store(np.zeros(0, np.int64), np.zeros(0))

    def arc_costs(self, rows: Integers, columns: Integers) -> Floats:
        return self.cost.arcs(self.row_side.points[rows], self.column_side.points[columns])

    def add(self, rows: Integers, columns: Integers) -> int:
        """Add arcs, and return how many were new."""
        width = len(self.column_side.points)
        keys = np.sort(np.concatenate([self.keys, rows * width + columns]))
        keys = keys[np.append(True, keys[1:] != keys[:-1])]
        costs, new = np.empty(len(keys)), np.ones(len(keys), bool)
        old = np.searchsorted(keys, self.keys)
        costs[old], new[old] = self.costs, False
        costs[new] = self.arc_costs(*np.divmod(keys[new], width))
        self._store(keys, costs)
        return len(keys) - len(old)

    def keep(self, count: int, f: Floats, g: Floats) -> None:
        """Drop all but the `count` arcs of least reduced cost."""
        if len(self.keys) > count:
            kept = np.sort(np.argpartition(self._reduced(f, g), count)[:count])
            self._store(self.keys[kept], self.costs[kept])

    def tightened(self, g: Floats) -> tuple[Floats, Floats]:
        """Return the c-transform of `g` over these arcs, and the c-transform of that."""
        return tighten(self.starts, self.columns, self.costs, g)

    def solve(
        self, f: Floats, g: Floats, gap: float, slack: float, most_pivots: int
    ) -> tuple[Plan, Floats, Floats, int]:
        """Solve to within about `slack`, from tight potentials that are about `gap` short.

        Returns a feasible plan, its potentials and the number of pivots made.
        """
        a, b = self.row_side.weights, self.column_side.weights
        slack = max(slack, 4 * EPSILON * float(a @ np.abs(f) + b @ np.abs(g)), 1e-300)
        coldest = max(slack / 2, gap / 4 / 2**COOLINGS)
        temperature = max(gap / 4, coldest)
        while True:
            checkpoint()
            f, g = self.tightened(
                smooth(self.starts, self.columns, self.costs, a, b, f, g, temperature)
            )
            if temperature == coldest:
                break
            temperature = max(temperature / 2, coldest)

        supply, demand = self.row_side.masses, self.column_side.masses
        simplex = NetworkSimplex(self.rows, self.columns, self._reduced(f, g), supply, demand)
        for doubling in range(WIDENINGS):
            simplex.widen(temperature * 2.0**doubling)
            simplex.improve(slack, most_pivots)
            f_change, g_change = simplex.potentials()
            new_f, new_g = f + f_change, g + g_change
            rows, columns, masses = leftover = simplex.leftover()
            waste = np.abs(self.arc_costs(rows, columns) - new_f[rows] - new_g[columns]) @ masses
            if waste <= slack / 2 * UNIT or simplex.pivots == most_pivots:
                break
        return joined(simplex.placed(), leftover), new_f, new_g, simplex.pivots

    def _reduced(self, f: Floats, g: Floats) -> Floats:
        return self.costs - f[self.rows] - g[self.columns]

    def _store(self, keys: Integers, costs: Floats) -> None:
        self.keys, self.costs = keys, costs
        self.rows, self.columns = np.divmod(keys, len(self.column_side.points))
        self.starts = np.searchsorted(self.rows, np.arange(len(self.row_side.points) + 1))
