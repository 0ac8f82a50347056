"""What the losses take: batches of features, with labels or predictions."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Batch(NamedTuple):
    x: Tensor  # (rows, columns)
    y: Any


def checked_batches(a: Any, b: Any) -> tuple[Batch, Batch]:
    """Return two batches of one width, on one device, in one type of at least float32."""
    (x, y), (other_x, other_y) = _pair(a, "a"), _pair(b, "b")
    if x.shape[1] != other_x.shape[1]:
        raise ValueError(
            f"Batch 'a' has {x.shape[1]} columns and 'b' has {other_x.shape[1]}. "
            "Both need the same features."
        )
    if x.device != other_x.device:
        raise ValueError(f"Batch 'a' is on {x.device} and 'b' on {other_x.device}. Move one.")
    dtype = torch.float64 if torch.float64 in (x.dtype, other_x.dtype) else torch.float32
    return Batch(x.to(dtype), y), Batch(other_x.to(dtype), other_y)


def whole(data: Any, device: torch.device) -> Any:
    """Return a batch on `device`, or all those of an iterable such as a `DataLoader` as one."""
    if isinstance(data, Tensor):
        return data.to(device)
    if isinstance(data, tuple | list) and len(data) == 2 and isinstance(data[0], Tensor):
        return data[0].to(device), data[1]
    batches = (
        [_pair(batch, "in the stream") for batch in data] if isinstance(data, Iterable) else []
    )
    if not batches:
        raise ValueError(f"Expected a batch, or an iterable of some, not {type(data).__name__}.")
    x, y = zip(*batches, strict=True)
    labels = torch.cat(y) if isinstance(y[0], Tensor) else y[0] and [k for part in y for k in part]
    return torch.cat(x).to(device), labels


def _pair(batch: Any, name: str) -> Batch:
    paired = isinstance(batch, tuple | list) and len(batch) == 2
    x, y = batch if paired else (batch, None)
    if not isinstance(x, Tensor) or x.is_complex() or not x.ndim:
        raise ValueError(
            f"Batch {name!r} must be an (x, y) pair in which x is a real tensor with a row for "
            f"each example, not {type(x).__name__}."
        )
    if not x.numel():
        raise ValueError(f"Batch {name!r} is empty: its features have shape {tuple(x.shape)}.")
    if y is not None and len(y) != len(x):
        raise ValueError(f"Batch {name!r} has {len(x)} rows of features but {len(y)} labels.")
    x = x.reshape(len(x), -1)
    if x.is_floating_point() and not x.detach().sum(dtype=torch.float64).isfinite():
        row = int(x.isfinite().all(dim=1).int().argmin())
        raise ValueError(f"Batch {name!r}: row {row} has a NaN or an infinity among its features.")
    return Batch(x, y)
