"""The pieces of LDROT's loss that work on their own."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import Tensor
from torch.nn import functional

PROBE = 0.1  # The share of the radius at which the worst direction is looked for.


def directions(x: Tensor) -> Tensor:
    """Return unit vectors from the mean of one domain's rows, whose products are similarities.

    One more coordinate keeps apart rows that lie on one ray, as many do in few dimensions.
    """
    centred = x.detach().flatten(1).float()
    centred = centred - centred.mean(dim=0)
    lift = 2 * centred.square().mean().sqrt()
    return functional.normalize(torch.cat([centred, lift.expand(len(x), 1)], dim=1), eps=1e-30)


def similarity_weights(similarities: Tensor, classes: int, temperature: float = 0.5) -> Tensor:
    """Return `exp((s - μ) / temperature)`, for the `pair_weights` of `ShiftLoss`.

    `similarities` has a row for each source row and a column for each target row. A column's `μ`
    is its `(classes - 1) / classes` quantile, so about one class's worth of weights exceed 1.
    """
    above = max(len(similarities) // classes, 1)
    cut = similarities.topk(min(above + 1, len(similarities)), dim=0).values[-1]
    return ((similarities - cut) / temperature).exp()


def virtual_adversarial_loss(
    network: Callable[[Tensor], Tensor], x: Tensor, radius: float = 0.1
) -> Tensor:
    """Return how far the predictions move, in KL, when each row moves in its worst direction.

    `network` gives logits. The step is `radius` times the root-mean-square spread of the batch, and
    one power iteration finds its direction (Miyato et al., 2019). All passes get the same dropout.
    """
    x = x.detach()
    length = radius * x.flatten(1).var(dim=0, correction=0).sum().sqrt()

    def sized(step: Tensor, length: Tensor) -> Tensor:
        return functional.normalize(step.flatten(1), eps=1e-30).reshape(x.shape) * length

    def divergence(step: Tensor) -> Tensor:
        moved = network(x + step).log_softmax(dim=1)
        return functional.kl_div(moved, reference, reduction="batchmean", log_target=True)

    probe = sized(torch.randn_like(x), PROBE * length).requires_grad_()
    with torch.no_grad(), _rewinding(x):
        reference = network(x).log_softmax(dim=1)
    with torch.enable_grad(), _rewinding(x):
        [worst] = torch.autograd.grad(divergence(probe), probe, allow_unused=True)
    if worst is None:
        raise ValueError("The network has no gradient in its input, so it needs vat_weight=0.")
    return divergence(sized(worst, length))


def _rewinding(x: Tensor) -> AbstractContextManager[None]:
    return torch.random.fork_rng([x.device] if x.is_cuda else [])
