"""Where arrays live: in numpy on the CPU, or in tensors on a GPU. Only a GPU needs torch."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from otshift.arrays import blocks, row_blocks
from otshift.runtime.imports import loaded

Array = Any  # A numpy array or a tensor.
Result = TypeVar("Result")

HOST = "cpu"


def is_tensor(values: object) -> bool:
    torch = loaded("torch")  # There are no tensors unless someone has imported it.
    return torch is not None and isinstance(values, torch.Tensor)


def device_of(values: Any) -> str:
    """Return the GPU that holds these values, or else the host."""
    return str(values.device) if is_tensor(values) and values.is_cuda else HOST


def namespace(values: Array) -> ModuleType:
    return sys.modules["torch"] if is_tensor(values) else np


def on_host(values: Array) -> np.ndarray:
    return values.numpy(force=True) if is_tensor(values) else values


def as_float64(values: Array) -> Array:
    return values.double() if is_tensor(values) else values.astype(np.float64)


def as_tensor(values: Array, device: Any) -> Any:
    """Return a tensor on `device` that may share memory with `values`, so is only to be read."""
    import torch

    if isinstance(values, np.ndarray):
        values = np.ascontiguousarray(values)
        if not values.flags.writeable:  # torch warns about these, so hide the flag from it.
            values = np.asarray(_Unlocked(values))
    return torch.as_tensor(values, device=device)


class _Unlocked:
    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.__array_interface__ = {**array.__array_interface__, "data": (array.ctypes.data, False)}


def placed(values: Array, device: str) -> Array:
    return on_host(values) if device == HOST else as_tensor(values, device)


def beside(values: np.ndarray, other: Array) -> Array:
    """Return `values` as the same kind of array as `other`, in the same place."""
    return as_tensor(values, other.device) if is_tensor(other) else values


def chosen_device(device: Any, *homes: str) -> str:
    """Check the `device` option. Without one, return the first GPU among the data's `homes`."""
    if device is None:
        return next((home for home in homes if home != HOST), HOST)
    kind, _, number = str(device).partition(":")
    if kind not in (HOST, "cuda") or not (number or "0").isdecimal():
        raise ValueError(f'device must be None, "cpu", "cuda" or "cuda:N", not {device!r}.')
    if kind == HOST:
        return HOST

    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(number or 0) >= count:
        found = (
            f"finds {count or 'no'} CUDA GPU" if torch.version.cuda else "was built without CUDA"
        )
        raise ValueError(
            f"device={str(device)!r} is not there: torch {torch.__version__} {found}. "
            'Use device="cpu", or leave it out.'
        )
    return f"cuda:{number or torch.cuda.current_device()}"


@contextmanager
def plain_precision() -> Iterator[None]:
    """Leave any `torch.autocast` region, whose rounding no proof here allows for."""
    torch = loaded("torch")
    with ExitStack() as stack:
        for kind in (HOST, "cuda"):
            if torch is not None and torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        yield


def point_blocks(count: int, points: Array) -> list[slice]:
    """Cut `count` rows like those of `points` into blocks that suit the place they are in."""
    width = points.shape[1]
    return blocks(count, 2**23 // max(width, 1)) if is_tensor(points) else row_blocks(count, width)


def in_blocks(work: Callable[[slice], Result], count: int, size: int) -> list[Result]:
    """Call `work` on slices of `range(count)`, which are halved whenever GPU memory runs out.

    A call that fails is made again, so it must have had no effect.
    """
    import torch

    results: list[Result] = []
    start, size = 0, max(min(size, count), 1)
    while start < count:
        try:
            results.append(work(slice(start, min(start + size, count))))
            start += size
        except torch.OutOfMemoryError:
            if size == 1:
                raise
            size //= 2
    return results
