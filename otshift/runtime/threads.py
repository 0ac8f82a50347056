"""Independent tasks on threads, one BLAS thread each, stopped promptly by Ctrl-C."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from otshift.runtime.progress import stage

Task = TypeVar("Task")
Result = TypeVar("Result")

# Below this many floating-point operations, starting threads costs more than it saves.
THREADED_WORK = 1e8

_cancelled: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)


class _Blas:
    """BLAS's thread count is per process, so overlapping calls share one hold on it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.threads = 1
        self.limit = ExitStack()

    @contextmanager
    def single_threaded(self) -> Iterator[int]:
        """Hold BLAS to one thread, and yield the number that it was allowed before."""
        with self.lock:
            if not self.holders:
                libraries = _blas_libraries()
                allowed = [library["num_threads"] for library in libraries.info()]
                self.threads = min(allowed, default=os.cpu_count() or 1)
                self.limit.enter_context(libraries.limit(limits=1))
            self.holders += 1
        try:
            yield self.threads
        finally:
            with self.lock:
                self.holders -= 1
                if not self.holders:
                    self.limit.close()


@cache
def _blas_libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found.

    return ThreadpoolController().select(user_api="blas")


single_threaded_blas = _Blas().single_threaded


def checkpoint() -> None:
    """Stop this task if the call that started it has failed or been interrupted."""
    cancelled = _cancelled.get()
    if cancelled is not None and cancelled.is_set():
        raise CancelledError


def parallel_map(
    function: Callable[[Task], Result], tasks: Sequence[Task], work: float, name: str = ""
) -> list[Result]:
    """Apply `function` to each task in order. `work` is a rough count of all their operations.

    A `name` makes this a stage of the progress bar. Inside another map's task, this runs on that
    task's thread.
    """
    step = stage(name, len(tasks))

    def run(task: Task) -> Result:
        checkpoint()
        return function(task)

    def collect(results: Iterator[Result]) -> list[Result]:
        collected = []
        for result in results:
            collected.append(result)
            step()
        return collected

    if len(tasks) < 2 or work < THREADED_WORK or _cancelled.get() is not None:
        return collect(map(run, tasks))
    cancelled = threading.Event()
    with single_threaded_blas() as threads:
        pool = ThreadPoolExecutor(threads, "otshift", _cancelled.set, (cancelled,))
        try:
            return collect(pool.map(run, tasks))
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
