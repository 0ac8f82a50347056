"""A Kantorovich potential that is a network, so that it carries over from batch to batch."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn


class PotentialNetwork(nn.Sequential):
    """A small network from a row's features to its potential, for the `potential` of a loss.

    Parameters
    ----------
    columns : int
        The number of features.
    hidden : sequence of int
        The widths of the hidden layers.
    """

    def __init__(self, columns: int, hidden: tuple[int, ...] = (128, 128)) -> None:
        widths, layers = [columns, *hidden], list[nn.Module]()
        for before, after in pairwise(widths):
            layers += [nn.Linear(before, after), nn.SiLU()]
        super().__init__(*layers, nn.Linear(widths[-1], 1))


def semi_dual(potentials: Tensor, costs: Tensor, reg: float) -> Tensor:
    """Return each column's term of the semi-dual, given a potential for each row.

    Their mean is at most the entropic cost, and equals it for the best potentials.
    """
    centred = potentials - potentials.mean()
    return -reg * (((centred[:, None] - costs) / reg).logsumexp(dim=0) - math.log(len(costs)))


def potentials_of(network: nn.Module, features: Tensor) -> Tensor:
    dtype = next(network.parameters(), features).dtype
    values = network(features.detach().to(dtype))
    if values.shape not in [(len(features),), (len(features), 1)]:
        raise ValueError(
            f"potential must give one number for each row, but gave shape {tuple(values.shape)} "
            f"for {len(features)} rows."
        )
    return values.flatten()


def improve(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    features: Tensor,
    costs: Tensor,
    reg: float,
) -> None:
    """Take one step up the semi-dual, and leave no gradients behind."""
    optimizer.zero_grad()
    semi_dual(potentials_of(network, features), costs.detach(), reg).mean().neg().backward()
    optimizer.step()
    optimizer.zero_grad()
