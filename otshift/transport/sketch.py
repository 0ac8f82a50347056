"""A few directions that carry nearly all of the inner products between two clouds."""

import numpy as np

from otshift.arrays import Floats

MOST_RANK = 128
MOST_SAMPLE = 2048
MOST_ERROR = 0.2  # Of the sketched inner products, relative to their spread.


def shared_basis(x: Floats, y: Floats) -> Floats | None:
    """Return orthonormal columns `Q` with `x Q Qᵀ yᵀ ≈ x yᵀ`, or None if few do not suffice."""
    rank = min(x.shape[1] // 6, MOST_RANK)
    size = min(max(len(x), len(y)) // 8, MOST_SAMPLE)
    if rank < 24 or min(len(x), len(y), size) < 4 * rank:
        return None
    random = np.random.default_rng(0)
    u, v = (points[random.permutation(len(points))[: size + 128]] for points in (x, y))
    centre = v.mean(axis=0)
    unit = max(np.abs(u - centre).max(), np.abs(v - centre).max()) or 1
    u, v = (((sample - centre) / unit).astype(np.float32) for sample in (u, v))
    (held_u, u), (held_v, v) = np.split(u, [128]), np.split(v, [128])

    pooled = np.concatenate([u, v])
    basis = random.standard_normal((x.shape[1], rank), np.float32)
    for _ in range(2):
        basis = np.linalg.qr(pooled.T @ (pooled @ basis)).Q

    products = (held_u - held_u.mean(axis=0)) @ (held_v - held_v.mean(axis=0)).T
    error = held_u @ held_v.T - (held_u @ basis) @ (held_v @ basis).T
    return basis if error.std() < MOST_ERROR * products.std() else None
