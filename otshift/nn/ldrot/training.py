"""The training loop: Adam with Polyak averaging, in rounds that each find neighbours anew."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor, nn

from otshift.arrays import Floats, blocks
from otshift.nn.ldrot.batches import BalancedBatches
from otshift.nn.ldrot.inputs import Inputs
from otshift.nn.ldrot.modes import on_batch_statistics, start_training, take_statistics
from otshift.nn.ldrot.objective import LDROTLoss, thinned, views
from otshift.runtime.progress import stage

ROUND_STEPS = 100
POOL_ROWS = 4096  # A round's target rows, among which neighbours are looked for.
NEIGHBOURS = 3
NORM_BATCHES = 32  # For the statistics of batch norms.


@dataclass(frozen=True)
class Training:
    objective: LDROTLoss
    source: Inputs
    labels: Tensor
    batches: BalancedBatches  # Of the source.
    target: Inputs
    weights: Floats  # The target's.
    random: np.random.Generator

    def run(self, steps: int, rate: float, averaging: float, decay: float) -> dict[str, Floats]:
        """Leave the network at its averaged weights, and return each term at each step."""
        start_training(self.objective.network)
        parameters = self.objective.network.classifier_parameters()
        adam = torch.optim.AdamW(parameters, rate, (0.5, 0.999), weight_decay=decay, fused=True)
        averages = [parameter.detach().clone() for parameter in parameters]
        history, show = defaultdict[str, list[float]](list), stage("training", steps)
        for step, rows, others in zip(range(steps), self.batches, self._targets(), strict=False):
            x, labels = self.source[rows], self.labels[rows]
            terms = self.objective(x, labels.to(x.device), *others, ramp=step / steps)
            adam.zero_grad()
            terms["total"].backward()
            adam.step()
            for average, parameter in zip(averages, parameters, strict=True):
                average.lerp_(parameter.detach(), max(1 - averaging, 1 / (step + 1)))
            for name, value in zip(terms, torch.stack([*terms.values()]).tolist(), strict=True):
                history[name].append(value)
            if not np.isfinite(history["total"][-1]):
                raise ValueError(
                    f"Step {step}: the loss is not finite. Lower learning_rate, or scale the rows."
                )
            show(step)
        adam.zero_grad()
        for average, parameter in zip(averages, parameters, strict=True):
            parameter.detach().copy_(average)
        return {name: np.array(values) for name, values in history.items()}

    def set_batch_statistics(self, source_model: nn.Module, target_model: nn.Module) -> None:
        """Give each model's batch norms the statistics of its own domain."""
        for model, inputs, batches in [
            (source_model, self.source, self.batches),
            (target_model, self.target, self._drawn(self.weights)),
        ]:
            take_statistics(model, (inputs[rows] for rows in islice(batches, NORM_BATCHES)))

    def _targets(self) -> Iterator[tuple[Tensor, ...]]:
        """Yield batches of the target, each with a neighbour of every row if that term is on."""
        order = self.random.permutation(np.flatnonzero(self.weights))
        for part in cycle(blocks(len(order), POOL_ROWS)):
            pool = torch.from_numpy(order[part])
            draws = self.weights[order[part]].sum() * len(order) / self.batches.batch_size
            steps = ROUND_STEPS if len(order) <= POOL_ROWS else math.ceil(draws)
            nearest = self._nearest(pool) if self.objective.weights["neighbour"] else None
            for rows in islice(self._drawn(self.weights[order[part]]), steps):
                batch = [rows]
                if nearest is not None:
                    batch.append(nearest[rows, torch.randint(nearest.shape[1], (len(rows),))])
                yield tuple(self.target[pool[members]] for members in batch)

    def _drawn(self, weights: Floats) -> BalancedBatches:
        labels, size = np.zeros(len(weights), np.intp), self.batches.batch_size
        return BalancedBatches(labels, size, weights=weights, random_state=self.random)

    def _nearest(self, pool: Tensor) -> Tensor:
        """Return the places in the pool of the rows that are most like each."""
        generator = self.objective.network.generator
        with on_batch_statistics(generator):
            batches = (self.target[pool[part]] for part in blocks(len(pool), 256))
            parts = [(thinned(rows), generator(rows)) for rows in batches]
        points = views(*map(torch.cat, zip(*parts, strict=True)))
        similarities = (points @ points.T).fill_diagonal_(-torch.inf)
        return similarities.topk(min(NEIGHBOURS, len(pool) - 1)).indices.cpu()
