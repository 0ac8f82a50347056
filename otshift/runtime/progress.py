"""One progress bar per call, shown once the call has lasted long enough to need it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

DELAY_SECONDS = 2.0

_bar: ContextVar[Any] = ContextVar("bar", default=None)


@contextmanager
def progress_bar(enabled: bool) -> Iterator[None]:
    """Show the stages that run inside this block, if a person is watching."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (enabled and watched):
        yield
        return

    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        monitor_interval = 0  # tqdm's monitor thread would outlive the call.

    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}"
    with Bar(total=1, delay=DELAY_SECONDS, leave=False, miniters=0, bar_format=layout) as bar:
        token = _bar.set(bar)
        try:
            yield
        finally:
            _bar.reset(token)


def stage(name: str, steps: int) -> Callable[[int], None]:
    """Start a stage of the bar, and return the function that shows how many steps are done."""
    bar = _bar.get()
    if bar is None:
        return lambda done: None
    if not name:
        return lambda done: bar.update(0)  # Only the clock moves.

    def show(done: int) -> None:
        bar.desc, bar.total = f"otshift: {name}", steps  # A stage inside this one may have run.
        bar.update(done - bar.n)

    bar.desc, bar.total, bar.n = f"otshift: {name}", steps, 0
    return show


def tick() -> None:
    """Move the bar's clock, in work whose steps cannot be counted."""
    stage("", 0)(0)
