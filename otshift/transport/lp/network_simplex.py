"""A primal network simplex on a sparse set of arcs, which stops as soon as it is close enough.

Every row and column also has an arc to a root, whose cost is the `reach`: how far a potential may
move. A small reach keeps the tree in small pieces, where pivots are cheap. The reach then grows
until the mass left on those arcs no longer matters.
"""

from typing import NamedTuple

import numpy as np

from otshift.arrays import EPSILON, Floats, Integers
from otshift.runtime.jit import kernel
from otshift.runtime.threads import checkpoint
from otshift.transport.plan import Plan, north_west

PRICING_BLOCK = 128
WORK_PER_CALL = 2**24  # Between chances for Ctrl-C.


class Tree(NamedTuple):
    """A spanning tree over the rows, the columns and, last, the root.

    The arc to a row's parent points up, and the arc to a column's parent points down.
    """

    parent: Integers
    depth: Integers
    after: Integers  # The next node in depth-first order.
    before: Integers
    flow: Integers  # On the arc to the parent.
    cost: Floats  # Of the arc to the parent.
    potential: Floats  # A tree arc costs its head's potential less its tail's.


@kernel
def star(supply: Integers, demand: Integers) -> Tree:
    """Return the tree in which all mass runs through the root."""
    n, size = len(supply), len(supply) + len(demand) + 1
    parent, after = np.empty(size, np.uint32), np.empty(size, np.uint32)
    before, depth = np.empty(size, np.uint32), np.empty(size, np.int32)
    flow, cost, potential = np.empty(size, np.intp), np.empty(size), np.empty(size)
    for node in range(size):
        parent[node], depth[node] = size - 1, node < size - 1
        after[node], before[node] = (node + 1) % size, (node + size - 1) % size
        flow[node] = supply[node] if node < n else demand[node - n] if node < size - 1 else 0
        cost[node] = potential[node] = 0
    return Tree(parent, depth, after, before, flow, cost, potential)


class NetworkSimplex:
    """Starts with all mass running through the root. `costs` are reduced by a warm start."""

    def __init__(
        self, rows: Integers, columns: Integers, costs: Floats, supply: Integers, demand: Integers
    ) -> None:
        self.count = n = len(supply)
        self.root = root = n + len(demand)
        self.tree = star(supply, demand)
        # Arcs are priced in a scattered order, which takes far fewer pivots on geometric data.
        self.order = order = _scattered(len(rows) + root)
        tails = np.concatenate([rows, np.arange(n), np.full(root - n, root)])
        heads = np.concatenate([columns + n, np.full(n, root), np.arange(n, root)])
        self.tails, self.heads = (ends.astype(np.uint32)[order] for ends in (tails, heads))
        self.costs = np.concatenate([costs, np.zeros(root)])[order]
        self.root_arcs = np.flatnonzero(order >= len(rows))
        self.rounding = 0.0  # A gain below this may be an error in the potentials.
        self.pivots = 0

    def widen(self, reach: float) -> None:
        """Let each potential move by `reach` from where it is now."""
        tree, root_arcs = self.tree, self.root_arcs
        limits = np.concatenate([*self.potentials(), [0]]) + reach
        self.costs[root_arcs] = limits[np.minimum(self.tails[root_arcs], self.heads[root_arcs])]
        np.copyto(tree.cost, limits, where=tree.parent == self.root)
        self.rounding = 16 * EPSILON * np.abs(limits).max()

    def improve(self, slack: float, most_pivots: int) -> None:
        """Pivot until no arc gains over `slack`, or `most_pivots` have been made in all."""
        arcs, optimal = (self.tails, self.heads, self.costs), False
        while self.pivots < most_pivots and not optimal:
            checkpoint()
            limits = max(slack, self.rounding), most_pivots - self.pivots
            pivots, optimal = pivot(
                self.tree, self.count, *arcs, *limits, self.pivots, PRICING_BLOCK
            )
            self.pivots += pivots

    def potentials(self) -> tuple[Floats, Floats]:
        return -self.tree.potential[: self.count], self.tree.potential[self.count : -1]

    def placed(self) -> Plan:
        """Return the part of the plan that runs on the given arcs."""
        parent, flow = self.tree.parent.astype(np.intp), self.tree.flow
        nodes = np.flatnonzero((parent != self.root) & (flow > 0))
        ends = nodes, parent[nodes]
        return Plan(np.minimum(*ends), np.maximum(*ends) - self.count, flow[nodes])

    def leftover(self) -> Plan:
        """Return a plan for the rest, the mass that runs through the root."""
        through_root = np.where(self.tree.parent == self.root, self.tree.flow, 0)
        return north_west(through_root[: self.count], through_root[self.count : -1])


def _scattered(count: int) -> Integers:
    stride = max(int(count**0.5), 1)
    order = np.arange(-(-count // stride) * stride).reshape(-1, stride).T.ravel()
    return order[order < count]


@kernel
def pivot(
    tree: Tree,
    row_count: int,
    tails: Integers,
    heads: Integers,
    costs: Floats,
    slack: float,
    most: int,
    start: int,
    block: int,
) -> tuple[int, bool]:
    """Pivot for a while. Return the number of pivots, and whether the tree is optimal.

    Each pivot takes the best arc of a block, whose length follows the cost of recent pivots. Arcs
    near the root are preferred, which keeps the tree shallow.
    """
    parent, depth, after, _, _, cost, potential = tree
    root = len(parent) - 1
    node = after[root]
    while node != root:
        rise = -cost[node] if node < row_count else cost[node]
        potential[node] = potential[parent[node]] + rise
        node = after[node]

    pivots = work = idle = recent = 0
    start *= block
    while pivots < most and work < WORK_PER_CALL and idle < len(costs):
        start %= len(costs)
        end = min(start + block + recent // 3, len(costs))
        entering, gain, best = np.int64(-1), 0.0, 0.0
        for arc in range(np.uint64(start), np.uint64(end)):
            reduced = costs[arc] + potential[tails[arc]] - potential[heads[arc]]
            if reduced < -slack:
                length = 8.0 + depth[tails[arc]] + depth[heads[arc]]
                if reduced < best * length:
                    entering, gain, best = np.int64(arc), reduced, reduced / length
        idle, start = idle + end - start, end
        if entering >= 0:
            tail, head = tails[entering], heads[entering]
            flow, leaving, on_head_side = _push(tree, row_count, tail, head)
            top, under, shift = (head, tail, gain) if on_head_side else (tail, head, -gain)
            moved = _rehang(tree, top, under, leaving, flow, costs[entering], shift)
            recent += (moved - recent) // 32
            pivots, work, idle = pivots + 1, work + moved + block, 0
    return pivots, idle >= len(costs)


@kernel
def _push(tree: Tree, row_count: int, tail: int, head: int) -> tuple[int, int, bool]:
    """Send all that fits round the cycle of a new arc, and find the node whose arc leaves.

    Of the arcs that empty, the last one after the cycle's apex leaves, which rules out cycling.
    """
    parent, depth, flow = tree.parent, tree.depth, tree.flow
    u = tail_leaving = tail
    v = head_leaving = head
    tail_room = head_room = 2**63 - 1
    while u != v:
        if depth[u] > depth[v]:
            if u < row_count and flow[u] < tail_room:
                tail_room, tail_leaving = flow[u], u
            u = parent[u]
        else:
            if v >= row_count and flow[v] <= head_room:
                head_room, head_leaving = flow[v], v
            v = parent[v]
    apex, amount = u, min(tail_room, head_room)
    if amount > 0:
        for node, change in ((tail, -amount), (head, amount)):
            while node != apex:
                flow[node] += change if node < row_count else -change
                node = parent[node]
    on_head_side = head_room <= tail_room
    return amount, head_leaving if on_head_side else tail_leaving, on_head_side


@kernel
def _rehang(
    tree: Tree, node: int, under: int, leaving: int, flow: int, cost: float, shift: float
) -> int:
    """Cut off the subtree of `leaving`, and hang it by `node` from `under`, on a new arc.

    Each node on the path up to `leaving` becomes the child of the one before, and takes along
    what is left of its own subtree. Returns the number of nodes that moved.
    """
    parent, depth, after, before, flows, costs, potential = tree
    anchor, moved = under, 0
    while True:
        old_depth = depth[node]
        deeper = depth[under] + 1 - old_depth
        last = following = node
        while following == node or depth[following] > old_depth:
            last, following = following, after[following]
            depth[last] += deeper
            moved += 1
            potential[last] += shift
        after[before[node]], before[following] = following, before[node]
        following = after[anchor]
        after[anchor], before[node], after[last], before[following] = node, anchor, following, last

        old_parent, parent[node] = parent[node], under
        flow, flows[node] = flows[node], flow
        cost, costs[node] = costs[node], cost
        if node == leaving:
            return moved
        anchor, under, node = last, node, old_parent
