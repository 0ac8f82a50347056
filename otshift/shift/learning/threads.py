"""Running scikit-learn's models side by side."""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from otshift.runtime.blas import single_threaded_blas
from otshift.runtime.threads import Result, Task, interruptibly, parallel_map

SMALL = 200_000  # On fewer feature values, a model mostly holds the GIL, and threads lose.


def side_by_side(
    function: Callable[[Task], Result], tasks: Sequence[Task], values: int, name: str = ""
) -> list[Result]:
    """Map `function` over tasks that each give a model that many feature values."""
    if values < SMALL or len(tasks) < 2:
        return parallel_map(function, tasks, 0, name)

    def limited(task: Task) -> Result:
        with _openmp().limit(limits=-(-cores // len(tasks))):  # A limit for this thread alone.
            return interruptibly(function, task)

    # scikit-learn saves and restores the warning filters, which on threads can leave one behind.
    with single_threaded_blas() as cores, warnings.catch_warnings():
        return parallel_map(limited, tasks, math.inf, name)


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")
