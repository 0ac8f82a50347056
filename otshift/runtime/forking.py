"""What has to be done around a fork, for the child to be able to compute."""

import os
from collections.abc import Callable

SOFT_PAUSE = 1  # Keeps OpenMP's settings, such as the number of threads.


def at_fork(**hooks: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):  # Windows has no fork.
        os.register_at_fork(**hooks)


def _end_openmp_threads() -> None:
    """A child would wait for ever for the threads that GNU OpenMP keeps for torch and k-means.

    Both processes start new ones when they need them.
    """
    from threadpoolctl import ThreadpoolController

    for library in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        if hasattr(library.dynlib, "omp_pause_resource_all"):  # From GCC 9.
            library.dynlib.omp_pause_resource_all(SOFT_PAUSE)


at_fork(before=_end_openmp_threads)
