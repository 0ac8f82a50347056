"""Independent tasks on threads, one BLAS thread each, stopped promptly by Ctrl-C."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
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
    """BLAS's thread count is mostly per process, and only the thread that set it may restore it.

    So one thread at a time holds it at 1. A call that overlaps with that thread's leaves it alone.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.held = False
        self.threads = 1  # As many as BLAS was allowed before, which is how users set a limit.

    @contextmanager
    def single_threaded(self) -> Iterator[bool]:
        """Hold BLAS to one thread, and yield whether this thread is the one that holds it."""
        with ExitStack() as undo:
            mine = self.lock.acquire(blocking=False)
            if mine:
                undo.callback(self.lock.release)
            if mine and not self.held:
                libraries = _blas_libraries()
                allowed = [library.num_threads for library in libraries.lib_controllers]
                self.threads, self.held = min(allowed, default=os.cpu_count() or 1), True
                undo.callback(setattr, self, "held", False)
                undo.enter_context(libraries.limit(limits=1))
            yield mine


@cache
def _blas_libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found.

    return ThreadpoolController().select(user_api="blas")


_blas = _Blas()
single_threaded_blas = _blas.single_threaded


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
    show = stage(name, len(tasks))
    results: dict[int, Result] = {}
    places = iter(range(len(tasks)))  # Shared by the threads, each of which takes the next.

    def run() -> None:
        for place in places:
            checkpoint()
            results[place] = function(tasks[place])
            if not threaded:
                show(len(results))

    threaded = len(tasks) > 1 and work >= THREADED_WORK and _cancelled.get() is None
    if threaded:
        _on_threads(run, len(tasks), lambda: show(len(results)))
    else:
        run()
    return [results[place] for place in range(len(tasks))]


def _on_threads(run: Callable[[], None], most: int, tick: Callable[[], None]) -> None:
    """Call `run` on each thread. The caller only waits, in short spells, so it hears Ctrl-C."""
    cancelled = threading.Event()

    def work(limit_blas: bool) -> None:
        _cancelled.set(cancelled)
        checkpoint()
        if limit_blas:  # Some builds of BLAS keep a count for each thread.
            _blas_libraries().limit(limits=1)
        run()

    with single_threaded_blas() as mine, ThreadPoolExecutor(_blas.threads, "otshift") as pool:
        try:
            running = {pool.submit(work, mine) for _ in range(min(_blas.threads, most))}
            while running:
                done, running = wait(running, 0.05, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                tick()
        finally:
            cancelled.set()
