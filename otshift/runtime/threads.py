"""Independent tasks on threads, one BLAS thread each, stopped promptly by Ctrl-C."""

import ctypes
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from otshift.runtime.blas import single_threaded_blas
from otshift.runtime.progress import stage

Task = TypeVar("Task")
Result = TypeVar("Result")

# Below this many floating-point operations, starting threads costs more than it saves.
THREADED_WORK = 1e8


class _Cancellation:
    """Tells the tasks of one call to stop."""

    def __init__(self) -> None:
        self.is_set, self.lock = False, threading.Lock()
        self.foreign: set[int] = set()  # The threads that are in code with no checkpoints.

    def set(self) -> None:
        with self.lock:
            self.is_set = True
            stop = ctypes.py_object(SystemExit)  # A grid search would go on after an `Exception`.
            for thread in self.foreign:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), stop)


_cancelled: ContextVar[_Cancellation | None] = ContextVar("cancelled", default=None)
thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def checkpoint() -> None:
    """Stop this task if the call that started it has failed or been interrupted."""
    cancelled = _cancelled.get()
    if cancelled is not None and cancelled.is_set:
        raise CancelledError


def interruptibly(function: Callable[[Task], Result], task: Task) -> Result:
    """Call code that has no checkpoints. If this task is cancelled, it stops as on Ctrl-C."""
    cancelled, thread = _cancelled.get(), threading.get_ident()
    if cancelled is None:
        return function(task)
    try:
        with cancelled.lock:
            checkpoint()
            cancelled.foreign.add(thread)
        return function(task)
    finally:
        with cancelled.lock:
            cancelled.foreign.discard(thread)


def is_alone() -> bool:
    """Tell whether this is one of many tasks, which keeps its own work to one thread."""
    return _cancelled.get() is not None


@contextmanager
def alone() -> Iterator[None]:
    token = _cancelled.set(_Cancellation())
    try:
        yield
    finally:
        _cancelled.reset(token)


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

    threaded = len(tasks) > 1 and work >= THREADED_WORK and not is_alone()
    if threaded:
        _on_threads(run, len(tasks), lambda: show(len(results)))
    else:
        run()
    return [results[place] for place in range(len(tasks))]


def _on_threads(run: Callable[[], None], most: int, tick: Callable[[], None]) -> None:
    """Call `run` on each thread. The caller only waits, in short spells, so it hears Ctrl-C."""
    cancelled = _Cancellation()

    def work() -> None:
        _cancelled.set(cancelled)
        with single_threaded_blas():
            run()

    with single_threaded_blas() as allowed, ThreadPoolExecutor(most, "otshift") as pool:
        try:
            running = {pool.submit(work) for _ in range(min(thread_limit.get() or allowed, most))}
            while running:
                done, running = wait(running, 0.05, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                tick()
        finally:
            cancelled.set()
