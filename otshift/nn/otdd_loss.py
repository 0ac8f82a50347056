"""`OTDDLoss`."""

from typing import Any

from torch import Tensor, nn

from otshift.distance.checks import check_options
from otshift.distance.metric import METRICS
from otshift.nn.batches import Batch, checked_batches
from otshift.nn.class_costs import Classes, by_transport, from_moments
from otshift.nn.distances import cosine, euclidean, root, squared_euclidean
from otshift.nn.loss import Costs, TransportLoss
from otshift.options import checked_weights, choice, flag
from otshift.runtime.devices import plain_precision
from otshift.transport.tensor.tiles import ALL


class OTDDLoss(TransportLoss):
    """The dataset distance between two batches, with gradients through features and class costs.

    `loss(a, b)` takes two `(x, y)` pairs, or bare features if `label_weight` is 0, and returns what
    `otdd(a, b)` does, as a scalar tensor.

    Parameters
    ----------
    method, p, metric, feature_weight, label_weight, reg, tol
        As for `solve_otdd`, but `metric` is "euclidean" or "cosine".
    debias : bool, optional
        As for `solve_otdd`. By default it is on, unless there is a `potential`.
    root : bool
        Whether to take the `p`-th root. Without it, the gradient shrinks as the batches meet,
        which suits a gradient flow.
    potential : torch module, optional
        A network from the flattened features of `a` to one number for each row. With it, the loss
        is the entropic semi-dual, and in training mode each call first improves the network.
    ascent_steps, ascent_rate
        How many Adam steps each call takes on `potential`, and their learning rate.
    """

    def __init__(
        self,
        method: str = "gaussian",
        *,
        p: int = 2,
        metric: str = "euclidean",
        feature_weight: float = 1,
        label_weight: float = 1,
        reg: float | None = None,
        debias: bool | None = None,
        tol: float = 1e-3,
        root: bool = True,
        potential: nn.Module | None = None,
        ascent_steps: int = 5,
        ascent_rate: float = 1e-3,
    ) -> None:
        super().__init__(reg, debias, tol, potential, ascent_steps, ascent_rate)
        self.method, self.root = method, flag("root", root)
        self.p, self.metric = choice("p", p, (1, 2)), choice("metric", metric, METRICS)
        self.feature_weight, self.label_weight = checked_weights(feature_weight, label_weight)
        self.labelled = self.label_weight > 0
        check_options(method, self.p, metric, self.label_weight, False)

    def forward(self, a: Any, b: Any) -> Tensor:
        with plain_precision():
            left, right = checked_batches(a, b)
            if self.label_weight:  # Once for each side, for up to three tables.
                left, right = (side._replace(y=Classes(side)) for side in (left, right))
            return self._value(left, right, self._costs(left, right)(ALL))

    def _ground(self, x: Tensor, y: Tensor) -> Tensor:
        if self.metric == "cosine":
            return cosine(x, y) ** self.p
        return squared_euclidean(x, y) if self.p == 2 else euclidean(x, y)

    def _costs(self, a: Batch, b: Batch) -> Costs:
        def features(part: slice) -> Tensor:
            ground = self._ground(a.x, b.x if part == ALL else b.x[part])
            return ground if self.feature_weight == 1 else self.feature_weight * ground

        if not self.label_weight:
            return features
        left, right = (side.y if isinstance(side.y, Classes) else Classes(side) for side in (a, b))
        if self.method == "exact":
            table = by_transport(left, right, self._ground, self.tol / 4)
        else:
            table = from_moments(self.method, left, right)
        by_row = self.label_weight * table.index_select(0, left.codes)
        return lambda part: features(part) + by_row.index_select(1, right.codes[part])

    def _reported(self, cost: Tensor) -> Tensor:
        return root(cost, self.p) if self.root else cost
