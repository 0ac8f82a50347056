"""What a fit leaves: a classifier for each domain, and the projection before them."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from otshift.arrays import Floats
from otshift.data.dataset import Dataset
from otshift.nn.ldrot.inputs import Inputs, Projection
from otshift.nn.ldrot.networks import LDROTNetwork
from otshift.options import choice
from otshift.runtime.devices import on_host, plain_precision

DOMAINS = ("source", "target")


class Fitted(nn.Module):
    """Each classifier is a generator and a head. The generators differ only in batch statistics."""

    def __init__(self, network: LDROTNetwork, projection: Projection | None) -> None:
        super().__init__()
        self.projection = projection
        self.source, self.target = (
            copy.deepcopy(nn.Sequential(network.generator, head)).eval()
            for head in (network.source_head, network.target_head)
        )

    def features(self, dataset: Dataset, domain: str) -> Floats:
        generator = getattr(self, choice("domain", domain, DOMAINS))[0]
        return self._applied(lambda x: generator(x).flatten(1), dataset)

    def probabilities(self, dataset: Dataset, domain: str) -> Floats:
        classifier = getattr(self, choice("domain", domain, DOMAINS))
        return self._applied(lambda x: classifier(x).double().softmax(dim=1), dataset)

    def _applied(self, work: Callable[[Tensor], Tensor], dataset: Dataset) -> Floats:
        with torch.no_grad(), plain_precision():
            inputs = Inputs(dataset, self.projection, str(next(self.parameters()).device))
            results = np.concatenate([on_host(work(inputs[part])) for part in inputs.blocks()])
        for row in np.flatnonzero(~np.isfinite(results).all(axis=1))[:1]:
            raise ValueError(f"Row {row} is too far from the training data: it overflows float32.")
        return results
