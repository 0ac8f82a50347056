"""`LDROTLoss`: all the terms of the objective, on one batch of each domain."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from otshift.nn.ldrot.networks import LDROTNetwork
from otshift.nn.ldrot.terms import directions, similarity_weights, virtual_adversarial_loss
from otshift.nn.shift_loss import ShiftLoss
from otshift.options import number

SMOOTHING = 0.1  # Of the source's labels.
COMPARED_VALUES = 4096


class LDROTLoss(nn.Module):
    """The objective of LDROT, for a training loop of your own.

    Parameters
    ----------
    network : LDROTNetwork
    feature_weight, label_weight, temperature, reg, ascent_steps
        Of the shifting loss, as for `otshift.LDROT`.
    entropy_weight, vat_weight, vat_radius, neighbour_weight
        Of the clustering loss, as for `otshift.LDROT`.
    """

    def __init__(
        self,
        network: LDROTNetwork,
        *,
        feature_weight: float = 2,
        label_weight: float = 0.5,
        temperature: float | None = 0.5,
        reg: float = 0.1,
        ascent_steps: int = 5,
        entropy_weight: float = 0.2,
        vat_weight: float = 0.5,
        vat_radius: float = 0.1,
        neighbour_weight: float = 1.5,
    ) -> None:
        super().__init__()
        self.network, self.vat_radius = network, number("vat_radius", vat_radius, least=0)
        self.temperature = None if temperature is None else number("temperature", temperature, 0.05)
        self.weights = {
            "shift": float(bool(feature_weight or label_weight)),
            "entropy": number("entropy_weight", entropy_weight, least=0),
            "vat": number("vat_weight", vat_weight, least=0),
            "neighbour": number("neighbour_weight", neighbour_weight, least=0),
        }
        if self.weights["shift"]:
            self.shift = ShiftLoss(
                metric="cosine", label_metric="kl", feature_weight=feature_weight,
                label_weight=label_weight, reg=reg, potential=network.potential,
                ascent_steps=ascent_steps,
            )  # fmt: skip

    def forward(
        self,
        source: Tensor,
        labels: Tensor,
        target: Tensor,
        neighbours: Tensor | None = None,
        ramp: float = 1,
    ) -> dict[str, Tensor]:
        """Return each term that is switched on, and their weighted sum as "total".

        `labels` are class numbers from 0. `neighbours` has a nearby target row for each row of
        `target`; without it, that term is left out. `ramp` multiplies all but the source's term.
        Each domain passes through the network alone, so that it has its own batch statistics.
        """
        network, count = self.network, len(target)
        paired = neighbours is not None and self.weights["neighbour"]
        features = network.generator(source)
        logits = [head(features) for head in (network.source_head, network.target_head)]
        mean = functional.cross_entropy(
            torch.cat(logits), labels.long().repeat(2), label_smoothing=SMOOTHING
        )
        terms = {"source": 2 * mean}  # The sum over both heads.

        others = network.generator(torch.cat([target, neighbours]) if paired else target)  # type: ignore[list-item]
        log_all = network.target_head(others).float().log_softmax(dim=1)
        others, log_own, predictions = others[:count], log_all[:count], log_all[:count].exp()
        if self.weights["shift"]:
            weights = self._pair_weights(source, features, target, others, log_all.shape[1])
            known = logits[0].float().softmax(dim=1)
            terms["shift"] = self.shift((features, known), (others, predictions), weights)
        if self.weights["entropy"]:
            terms["entropy"] = -torch.linalg.vecdot(predictions, log_own).mean()
        if self.weights["vat"]:  # Half of each batch, so that each domain counts for a half.
            halves = (rows[::2] if len(rows) > 3 else rows for rows in (source, target))
            losses = [virtual_adversarial_loss(network, rows, self.vat_radius) for rows in halves]
            terms["vat"] = torch.stack(losses).mean()
        if paired:
            terms["neighbour"] = 1 - torch.linalg.vecdot(predictions, log_all[count:].exp()).mean()
        weighted = (ramp * self.weights[name] * terms[name] for name in terms if name != "source")
        return terms | {"total": sum(weighted, terms["source"])}

    def _pair_weights(
        self, source: Tensor, features: Tensor, target: Tensor, others: Tensor, classes: int
    ) -> Tensor | None:
        if self.temperature is None:
            return None
        similarities = views(source, features) @ views(target, others).T
        return similarity_weights(similarities, classes, self.temperature)


def views(rows: Tensor, features: Tensor) -> Tensor:
    """Return unit vectors of one domain's rows: half is the rows, and half their features."""
    return torch.cat([directions(thinned(rows)), directions(features)], dim=1) * 0.5**0.5


def thinned(rows: Tensor) -> Tensor:
    """Return evenly spaced values of each row, since large images would be costly to compare."""
    return rows.flatten(1)[:, :: -(-rows[0].numel() // COMPARED_VALUES)].contiguous()
