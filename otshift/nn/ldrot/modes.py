"""Training and evaluation modes, and batch statistics. Frozen layers keep those that they had."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


def start_training(model: nn.Module) -> None:
    for part in filter(_is_frozen, model.train().modules()):
        part.eval()


@contextmanager
def evaluating(model: nn.Module, on_batches: bool = False) -> Iterator[None]:
    """Switch off dropout and noise. If `on_batches`, batch norms still use each batch's own."""
    modes = {part: part.training for part in model.modules()}
    model.eval()
    for norm in _live_norms(model) if on_batches else []:
        norm.train()
    try:
        yield
    finally:
        for part, training in modes.items():
            part.training = training


def take_statistics(model: nn.Module, batches: Iterable[Tensor]) -> None:
    """Replace the running statistics, which blend both domains, and leave the model evaluating."""
    momenta = {norm: norm.momentum for norm in _live_norms(model.eval())}
    for norm in momenta:
        norm.reset_running_stats()
        norm.momentum = None
    with torch.no_grad(), evaluating(model, on_batches=True):
        for batch in batches if momenta else []:
            model(batch)
    for norm, momentum in momenta.items():
        norm.momentum = momentum


def _live_norms(model: nn.Module) -> list[_BatchNorm]:
    return [m for m in model.modules() if isinstance(m, _BatchNorm) and not _is_frozen(m)]


def _is_frozen(part: nn.Module) -> bool:
    return {parameter.requires_grad for parameter in part.parameters()} == {False}
