"""What the losses take: batches of features, with labels or predictions."""

from collections.abc import Iterable, Sized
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


def whole(data: Any, device: torch.device, labelled: bool) -> Batch:
    """Return one batch on `device`, or all those of an iterable such as a `DataLoader` as one."""
    single = isinstance(data, Tensor) or not isinstance(data, Iterable)
    if isinstance(data, tuple | list) and len(data) == 2 and isinstance(data[0], Tensor):
        alike = isinstance(data[1], Tensor) and data[1].shape[1:] == data[0].shape[1:]
        single = labelled or not (alike and data[1].dtype == data[0].dtype)  # Or two bare batches.
    batches = [_pair(batch, "in the stream") for batch in ([data] if single else data)]
    if not batches:
        raise ValueError("The stream has no batches.")
    x, y = zip(*batches, strict=True)
    if not labelled or y[0] is None:
        return Batch(torch.cat(x).to(device), None)
    labels = torch.cat(y) if isinstance(y[0], Tensor) else [label for part in y for label in part]
    return Batch(torch.cat(x).to(device), labels)


def _pair(batch: Any, name: str) -> Batch:
    parts = batch if isinstance(batch, tuple | list) and len(batch) in (1, 2) else [batch]
    x, y = parts[0], parts[1] if len(parts) == 2 else None
    if not isinstance(x, Tensor) or x.is_complex() or not x.ndim:
        raise ValueError(
            f"Batch {name!r} must be an (x, y) pair in which x is a real tensor with a row for "
            f"each example, not {type(x).__name__}."
        )
    if not x.numel():
        raise ValueError(f"Batch {name!r} is empty: its features have shape {tuple(x.shape)}.")
    if y is not None and not (isinstance(y, Sized) and getattr(y, "ndim", None) != 0):
        raise ValueError(f"Batch {name!r} must have a label for each row, not {y!r}.")
    if y is not None and len(y) != len(x):
        raise ValueError(f"Batch {name!r} has {len(x)} rows of features but {len(y)} labels.")
    x = x.reshape(len(x), -1)
    if x.is_floating_point() and not x.detach().sum(dtype=torch.float64).isfinite():
        row = int(x.isfinite().all(dim=1).int().argmin())
        raise ValueError(f"Batch {name!r}: row {row} has a NaN or an infinity among its features.")
    return Batch(x, y)
