"""`ShiftLoss`."""

from typing import Any

import torch
from torch import Tensor, nn

from otshift.data.features import as_numpy
from otshift.data.labels import SUM_TOLERANCE, probabilities
from otshift.nn import distances
from otshift.nn.batches import Batch, checked_batches
from otshift.nn.loss import Costs, TransportLoss
from otshift.options import checked_weights, choice
from otshift.runtime.devices import plain_precision
from otshift.transport.tensor.tiles import ALL

FEATURE_METRICS = {
    "euclidean": distances.euclidean,
    "sqeuclidean": distances.squared_euclidean,
    "cosine": distances.cosine,
}
LABEL_METRICS = {
    "l1": distances.manhattan,
    "sqeuclidean": distances.squared_euclidean,
    "kl": distances.kullback_leibler,
}


class ShiftLoss(TransportLoss):
    """The joint shift of features and predictions between two batches, with gradients to both.

    It is the least cost of moving one batch onto the other, where moving a row costs::

        feature_weight * metric(x, x') + label_weight * label_metric(h, h')

    With `feature_weight=0`, that is `label_shift`. No root is taken.

    Parameters
    ----------
    metric : {"euclidean", "sqeuclidean", "cosine"}
    label_metric : {"l1", "sqeuclidean", "kl"}
        "kl" is the divergence of the prediction in `a` from that in `b`.
    feature_weight, label_weight : float
    reg, debias, tol, potential, ascent_steps, ascent_rate
        As for `OTDDLoss`.
    """

    def __init__(
        self,
        *,
        metric: str = "euclidean",
        label_metric: str = "l1",
        feature_weight: float = 1,
        label_weight: float = 1,
        reg: float | None = None,
        debias: bool | None = None,
        tol: float = 1e-3,
        potential: nn.Module | None = None,
        ascent_steps: int = 5,
        ascent_rate: float = 1e-3,
    ) -> None:
        super().__init__(reg, debias, tol, potential, ascent_steps, ascent_rate)
        self.metric = choice("metric", metric, tuple(FEATURE_METRICS))
        self.label_metric = choice("label_metric", label_metric, tuple(LABEL_METRICS))
        self.feature_weight, self.label_weight = checked_weights(feature_weight, label_weight)
        self.symmetric = label_metric != "kl"

    def forward(self, a: Any, b: Any, pair_weights: Tensor | None = None) -> Tensor:
        """Return the loss between two `(features, predictions)` pairs, as a scalar tensor.

        Predictions are rows of probabilities, or class numbers from 0. `pair_weights`, of shape
        (rows of `a`, rows of `b`), multiplies the feature term of each pair.
        """
        with plain_precision():
            left, right = checked_batches(a, b)
            if pair_weights is not None:
                self._check_pair_weights(pair_weights, (len(left.x), len(right.x)))
            return self._value(left, right, self._costs(left, right, pair_weights)(ALL))

    def _check_pair_weights(self, weights: Tensor, shape: tuple[int, int]) -> None:
        if self.reg is not None and self.debias:
            raise ValueError("pair_weights has none within a batch, so it needs debias=False.")
        if not isinstance(weights, Tensor) or weights.shape != shape:
            raise ValueError(f"pair_weights must be a tensor of shape {shape}.")
        if not (weights.isfinite() & (weights >= 0)).all():
            raise ValueError("pair_weights must be finite, not negative.")

    def _costs(self, a: Batch, b: Batch, pair_weights: Tensor | None = None) -> Costs:
        u, v = _predictions(a, b)

        def costs(part: slice) -> Tensor:
            features = FEATURE_METRICS[self.metric](a.x, b.x if part == ALL else b.x[part])
            features = self.feature_weight * features
            if pair_weights is not None:
                features = features * pair_weights[:, part].to(features)
            return features + self.label_weight * LABEL_METRICS[self.label_metric](u, v[part])

        return costs


def _predictions(a: Batch, b: Batch) -> list[Tensor]:
    """Return both batches' predictions as probability rows of one width."""
    if a.y is None or b.y is None:
        raise ValueError("ShiftLoss takes two (features, predictions) pairs.")
    try:
        sides = [torch.as_tensor(side.y, device=side.x.device) for side in (a, b)]
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(
            f"Predictions must be probabilities or class numbers ({error})."
        ) from error
    widths = {h.shape[1] for h in sides if h.ndim == 2}
    if len(widths) > 1:
        raise ValueError(
            f"The predictions are over {sides[0].shape[1]} and {sides[1].shape[1]} classes."
        )
    width = widths.pop() if widths else max(int(h.max()) for h in sides) + 1
    return [_as_rows(h, width, name).to(a.x.dtype) for h, name in zip(sides, "ab", strict=True)]


def _as_rows(h: Tensor, width: int, name: str) -> Tensor:
    if h.ndim == 1 and not h.is_floating_point() and 0 <= h.min() <= h.max() < width:
        return nn.functional.one_hot(h.long(), width)
    if h.ndim != 2:
        raise ValueError(
            f"Batch {name!r}: predictions must be rows of probabilities, or class numbers from 0 "
            f"to {width - 1}."
        )
    rows = h.detach().float()
    if not (rows.min() >= 0) & ((rows.sum(dim=1) - 1).abs().max() <= SUM_TOLERANCE):
        try:
            probabilities(as_numpy(rows))
        except ValueError as error:
            raise ValueError(f"Batch {name!r}: {error}") from None
    return h
