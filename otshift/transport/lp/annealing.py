"""First potentials for the coarsest level, from a few Sinkhorn steps on its whole matrix."""

import numpy as np

from otshift.arrays import Floats

COOLINGS = 7
STEPS = 8


def annealed(costs: Floats, a: Floats, b: Floats, coldest: float) -> tuple[Floats, Floats, float]:
    """Return potentials and their temperature, which is halved until it is near `coldest`."""
    f = costs.min(axis=1)
    reduced = costs - f[:, None]
    g = reduced.min(axis=0)
    reduced -= g
    temperature = float(a @ reduced @ b) / 4
    if temperature <= coldest:
        return f, g, temperature

    # The floors keep every product within the range of float32.
    gibbs = np.exp(np.maximum(reduced / -temperature, -30).astype(np.float32))
    a, b = (np.maximum(weights, 1e-6).astype(np.float32) for weights in (a, b))
    for cooling in range(COOLINGS + 1):
        v = b
        for _ in range(STEPS):
            u = a / (gibbs @ v)
            v = np.clip(b / (u @ gibbs), 1e-15, 1e6)
        u, v = u / a, v / b
        f, g = f + temperature * np.log(u, dtype=float), g + temperature * np.log(v, dtype=float)
        if temperature < 4 * coldest or cooling == COOLINGS:
            break
        gibbs *= u[:, None]
        gibbs *= v
        np.square(np.clip(gibbs, 1e-7, 1e6, out=gibbs), out=gibbs)
        temperature /= 2
    return f, g, temperature
