"""The class shares that the target is pulled towards.

The shifting loss moves the target's predictions to the shares of the source's batches. The paper's
batches are balanced, which ruins a target that is not.
"""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from otshift.arrays import Floats, variance
from otshift.data.dataset import Dataset
from otshift.data.labels import Classes, describe
from otshift.distance.solve import otdd
from otshift.nn.ldrot.inputs import Sample
from otshift.options import choice
from otshift.shift.priors.estimator import estimate_priors
from otshift.shift.priors.result import PriorEstimate

CHOICES = ("auto", "uniform", "source")


def stated_priors(priors: Any, classes: Classes, source_shares: Floats) -> Floats | None:
    """Return the shares that the option `target_priors` stands for, or None for "auto"."""
    if isinstance(priors, str):
        uniform = np.full(len(classes), 1 / len(classes))
        return {"uniform": uniform, "source": source_shares}.get(
            choice("target_priors", priors, CHOICES)
        )
    if isinstance(priors, PriorEstimate):
        priors = dict(zip(priors.classes, priors.priors, strict=True))
    if hasattr(priors, "items"):
        named = dict(priors.items())
        if unknown := [name for name in named if name not in classes]:
            raise ValueError(
                f"target_priors names classes that the source lacks: {describe(unknown)}."
            )
        priors = [named.get(name, 0) for name in classes]
    with suppress(TypeError, ValueError):
        shares = np.array(priors, float)
        if shares.shape == (len(classes),) and shares.min() >= 0 and 0 < shares.sum() < np.inf:
            return shares / shares.sum()
    raise ValueError(
        f"target_priors must be one of {', '.join(map(repr, CHOICES))}, or a share from 0 for each "
        f"of the {len(classes)} classes ({describe(classes)})."
    )


def likeliest_priors(source: Sample, target: Sample, seed: int) -> Floats:
    """Return the candidate under which the source has most nearly the target's shape.

    The candidates are equal shares, the source's, and `estimate_priors`. That takes an offset
    between the domains for a change of shares, and does so more the more classes there are. So
    shapes are compared with the offset removed, and with many classes it has to win clearly.
    """
    assert source.y is not None
    y, own = source.y, np.bincount(source.y, source.weights)
    count, rows = len(own), np.concatenate([source.x, target.x])
    rows -= rows.min(axis=0)
    rows /= np.where(rows.any(axis=0), rows.max(axis=0), 1)
    x, others = np.split(rows.astype(np.float32), [len(y)])
    handicap = min(0.02 * (count - 3), 0.04)
    candidates = [(np.full(count, 1 / count), 0.0), (own, handicap / 2)]
    with suppress(ValueError):  # Such as a class of one row.
        sides = Dataset(x, y, weights=source.weights), Dataset(others, weights=target.weights)
        estimate = estimate_priors(*sides, random_state=seed, progress=False)
        candidates.append((estimate.priors, handicap))

    means = csr_array((source.weights / own[y], (y, np.arange(len(y))))) @ x
    axes = np.linalg.svd(means - means.mean(axis=0), full_matrices=False).Vh[: count - 1].T
    shape = _shape(others @ axes, target.weights)

    def misfit(shares: Floats) -> float:
        mixture = _shape(x @ axes, source.weights * (shares / own)[y])
        return otdd(mixture, shape, label_weight=0, tol=0.005, progress=False)

    return min(candidates, key=lambda candidate: misfit(candidate[0]) + candidate[1])[0]


def _shape(x: Floats, weights: Floats) -> Dataset:
    return Dataset((x - weights @ x) / (variance(x, weights) ** 0.5 or 1), weights=weights)
