"""A generator with two heads, and the paper's two architectures."""

import copy
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from otshift.nn.ldrot.modes import take_statistics
from otshift.nn.potential import PotentialNetwork
from otshift.runtime.modes import evaluating

MOST_CHANNELS = 4
LEAST_SIDE = 8  # Three poolings halve it.


class Noise(nn.Module):
    """In training, dropout of a half and then Gaussian noise of spread 1."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        kept = torch.rand_like(x).round_()  # On the CPU, `dropout` takes five times as long.
        return torch.addcmul(torch.randn_like(x), x, kept, value=2)


class Images(nn.Module):
    """Put the channels of (height, width) or (height, width, channels) rows first."""

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        full = (*shape, 1) if len(shape) == 2 else tuple(shape)
        self.last = len(full) == 3 and full[2] < full[0]
        self.channels, *sides = (full[2], *full[:2]) if self.last else full
        if len(sides) != 2 or min(sides) < LEAST_SIDE or self.channels > MOST_CHANNELS:
            raise ValueError(
                f"The large network takes images of at least {LEAST_SIDE} by {LEAST_SIDE} pixels "
                f"with up to {MOST_CHANNELS} channels, but the rows have shape {tuple(shape)}. "
                "Reshape them, or use the small network."
            )
        self.shape = full

    def forward(self, x: Tensor) -> Tensor:
        x = x.reshape(len(x), *self.shape)
        x = x.movedim(3, 1) if self.last else x
        x = x - x.mean(dim=(1, 2, 3), keepdim=True)  # Channels together, which keeps the colour.
        x = x / x.square().mean(dim=(1, 2, 3), keepdim=True).sqrt().clamp(min=1e-12)
        return x.contiguous(memory_format=torch.channels_last)


class Copy(nn.Module):
    """A user's module may change its input in place."""

    def forward(self, x: Tensor) -> Tensor:
        return x.clone()


class LDROTNetwork(nn.Module):
    """A generator that both domains share, with a head for each. A call gives the target's logits.

    Parameters
    ----------
    generator : torch module
        From a batch of rows to their features.
    head : torch module
        From features to logits. Both heads start as this one.
    potential : torch module
        From flattened features to one number, for the shifting loss.
    """

    def __init__(self, generator: nn.Module, head: nn.Module, potential: nn.Module) -> None:
        super().__init__()
        self.generator, self.potential = generator, potential
        self.source_head, self.target_head = head, copy.deepcopy(head)

    def forward(self, x: Tensor) -> Tensor:
        return self.target_head(self.generator(x))

    def classifier_parameters(self) -> list[nn.Parameter]:
        """Return those for your optimiser: all but the potential's, which the loss trains."""
        parts = nn.ModuleList([self.generator, self.source_head, self.target_head])
        return [parameter for parameter in parts.parameters() if parameter.requires_grad]

    def settle(self, batches: Iterable[Tensor]) -> "LDROTNetwork":
        """After training, take batch statistics from some batches of the target, and evaluate."""
        take_statistics(self, batches)
        return self

    @classmethod
    def small(cls, columns: int, classes: int, width: int = 256) -> "LDROTNetwork":
        """Return the paper's network for vectors: one dense layer, and linear heads."""
        dense = nn.Linear(columns, width, bias=False)
        generator = nn.Sequential(nn.Flatten(), dense, nn.BatchNorm1d(width), nn.ReLU())
        head = nn.Sequential(Noise(), nn.Linear(width, classes))
        return cls(generator, head, PotentialNetwork(width, hidden=()))

    @classmethod
    def large(cls, shape: Sequence[int], classes: int, width: int = 64) -> "LDROTNetwork":
        """Return the paper's network for images: seven convolutions, and three in each head."""
        images = Images(shape)
        generator = nn.Sequential(
            images,
            *_convolutions(images.channels, width, 3), nn.MaxPool2d(2), Noise(),
            *_convolutions(width, width, 3), nn.MaxPool2d(2), Noise(),
            *_convolutions(width, width, 1), nn.MaxPool2d(2),
        )  # fmt: skip
        head = nn.Sequential(
            *_convolutions(width, width, 3),
            nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes),
        )  # fmt: skip
        features = _width(generator, torch.zeros(2, *shape))
        return cls(generator, head, PotentialNetwork(features, hidden=(100,)))

    @classmethod
    def around(cls, generator: nn.Module, rows: Tensor, classes: int) -> "LDROTNetwork":
        """Return any generator with linear heads. `rows` is a batch that it can take."""
        generator = nn.Sequential(Copy(), generator)
        features = _width(generator, rows)
        head = nn.Sequential(nn.Flatten(), nn.Linear(features, classes))
        return cls(generator, head, PotentialNetwork(features, hidden=())).to(rows.device)


def _convolutions(channels: int, width: int, count: int) -> list[nn.Module]:
    layers = list[nn.Module]()
    for inputs in (channels, *[width] * (count - 1)):
        convolution = nn.Conv2d(inputs, width, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(width), nn.LeakyReLU(0.1, inplace=True)]
    return layers


def _width(generator: nn.Module, rows: Tensor) -> int:
    with torch.no_grad(), evaluating(generator):
        features = generator(rows)
    if not isinstance(features, Tensor) or features.ndim < 2 or len(features) != len(rows):
        raise ValueError("network must return a tensor with a row of features for each row.")
    return features[0].numel()
