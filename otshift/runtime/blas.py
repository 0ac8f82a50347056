"""Holding BLAS to one thread, so that it neither competes with ours nor varies its rounding."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

import otshift.runtime.forking  # noqa: F401  Any call that computes must leave forks safe.


class _Hold:
    """Counts the calls that need some libraries on one thread. The last to leave restores them."""

    def __init__(self, libraries: list[Any]) -> None:
        self.libraries = libraries
        self.lock = threading.Lock()
        self.holders = 0
        self.allowed: list[int] = []

    def __enter__(self) -> list[int]:
        with self.lock:
            if not self.holders:
                self.allowed = [library.num_threads for library in self.libraries]
                self._set([1] * len(self.libraries))
            self.holders += 1
            return self.allowed

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                self._set(self.allowed)

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(self.libraries, counts, strict=True):
            library.set_num_threads(count)
        OpenBLASController.clear_controlling_thread()  # Another thread may be the last to leave.


_lock = threading.Lock()
_this_thread = threading.local()


@cache
def _libraries() -> tuple[_Hold, list[Any]]:
    """Return the hold on libraries with one count for the process, and those with one a thread."""
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found.

    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    local = [
        library
        for library in libraries
        if library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"
    ]
    return _Hold([library for library in libraries if library not in local]), local


@contextmanager
def single_threaded_blas() -> Iterator[int]:
    """Hold BLAS to one thread. Yield how many it was allowed, which is how users set a limit."""
    with _lock:
        shared, local = _libraries()
    with shared as for_process, vars(_this_thread).setdefault("hold", _Hold(local)) as for_thread:
        yield min(for_process + for_thread, default=os.cpu_count() or 1)
