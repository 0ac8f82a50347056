"""Sinkhorn steps on a sparse set of arcs: a warm start that saves most simplex pivots."""

import numpy as np

from otshift.arrays import Floats, Integers
from otshift.runtime.jit import kernel, vector_kernel, vector_part

STEPS = 20
OVERSHOOT = 0.75
NEGLIGIBLE = 14.0  # Arcs of more than this many temperatures are left out.


@kernel
def tighten(starts: Integers, columns: Integers, costs: Floats, g: Floats) -> tuple[Floats, Floats]:
    """Return the c-transform of `g` over the arcs, which are sorted by row, and then its own."""
    f, least = np.empty(len(starts) - 1), np.full(len(g), np.inf)
    for i in range(len(f)):
        best = np.inf
        for arc in range(starts[i], starts[i + 1]):
            best = min(best, costs[arc] - g[columns[arc]])
        f[i] = best
        for arc in range(starts[i], starts[i + 1]):
            least[columns[arc]] = min(least[columns[arc]], costs[arc] - best)
    return f, least


@vector_kernel
def smooth(
    starts: Integers,
    columns: Integers,
    costs: Floats,
    a: Floats,
    b: Floats,
    f: Floats,
    g: Floats,
    temperature: float,
) -> Floats:
    """Return `g` moved toward the entropic optimum, given tight potentials. It stays finite."""
    ends, near = np.zeros(len(a) + 1, np.uint32), np.empty(len(costs), np.uint32)
    gibbs = np.empty(len(costs), np.float32)
    count = 0
    for i in range(len(a)):
        for arc in range(starts[i], starts[i + 1]):
            near[count], gibbs[count] = (
                columns[arc],
                (f[i] + g[columns[arc]] - costs[arc]) / temperature,
            )
            count += gibbs[count] > -NEGLIGIBLE
        ends[i + 1] = count
    for arc in range(count):
        gibbs[arc] = np.exp(gibbs[arc])

    u, v, received = np.ones(len(a)), b.copy(), np.zeros(len(b))
    for step in range(STEPS):
        overshoot = OVERSHOOT if 1 < step < STEPS - 1 else 0.0
        for i in range(len(a)):
            sent, arc = 1e-100, ends[i]
            while arc < ends[i + 1]:
                sent += gibbs[arc] * v[near[arc]]
                arc += np.uint32(1)
            scaling = u[i] = _relaxed(u[i], a[i] / sent, overshoot)
            for arc in range(ends[i], ends[i + 1]):
                received[near[arc]] += gibbs[arc] * scaling
        for j in range(len(b)):
            target = min(max(b[j] / (received[j] + 1e-100), v[j] / 16), v[j] * 16)
            v[j], received[j] = _relaxed(v[j], target, overshoot), 0.0
    for j in range(len(b)):
        v[j] = g[j] + temperature * np.log(v[j] / b[j])
    return v


@vector_part
def _relaxed(old: float, new: float, overshoot: float) -> float:
    """Return about `new * (new / old) ** overshoot`, going at most twice past `new`."""
    change = overshoot * min(max((new - old) / (new + old), -1 / 3), 1 / 3)
    return new * (1 + change) / (1 - change)
