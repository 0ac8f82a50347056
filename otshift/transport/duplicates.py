"""Identical points, which a transport problem can treat as one."""

import numpy as np

from otshift.arrays import Floats, Integers, row_blocks


def distinct(points: Floats, classes: Integers) -> tuple[Integers, Integers]:
    """Return one row for each group of identical points, and each row's group."""
    count, width = points.shape
    direction = np.random.default_rng(0).standard_normal(width)
    blocks = row_blocks(count, width)
    hashes = np.concatenate([np.einsum("ij,j->i", points[block], direction) for block in blocks])
    order = np.lexsort((hashes, classes))
    hashes, classes = hashes[order], classes[order]

    repeats = np.zeros(count, bool)
    suspects = 1 + np.flatnonzero((hashes[1:] == hashes[:-1]) & (classes[1:] == classes[:-1]))
    for block in row_blocks(len(suspects), width):
        part = suspects[block]
        repeats[part] = (points[order[part]] == points[order[part - 1]]).all(axis=1)
    groups = np.empty(count, np.intp)
    groups[order] = np.cumsum(~repeats) - 1
    return order[~repeats], groups
