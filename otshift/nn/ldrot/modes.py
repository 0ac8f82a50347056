"""Training and evaluation modes, and batch statistics. Frozen layers keep those that they had."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from otshift.runtime.modes import evaluating


def start_training(model: nn.Module) -> None:
    for part in filter(_is_frozen, model.train().modules()):
        part.eval()


@contextmanager
def on_batch_statistics(model: nn.Module) -> Iterator[None]:
    """Evaluate without gradients, but let batch norms use each batch's own statistics."""
    with torch.no_grad(), evaluating(model):
        for norm in _live_norms(model):
            norm.train()
        yield


def take_statistics(model: nn.Module, batches: Iterable[Tensor]) -> None:
    """Replace the running statistics, which blend both domains, and leave the model evaluating."""
    momenta = {norm: norm.momentum for norm in _live_norms(model.eval())}
    for norm in momenta:
        norm.reset_running_stats()
        norm.momentum = None
    with on_batch_statistics(model):
        for batch in batches if momenta else []:
            model(batch)
    for norm, momentum in momenta.items():
        norm.momentum = momentum


def _live_norms(model: nn.Module) -> list[_BatchNorm]:
    return [m for m in model.modules() if isinstance(m, _BatchNorm) and not _is_frozen(m)]


def _is_frozen(part: nn.Module) -> bool:
    return {parameter.requires_grad for parameter in part.parameters()} == {False}
