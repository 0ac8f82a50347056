"""LAPACK calls that release the GIL.

SciPy's Python wrappers hold it, and so do numpy's for up to 500 rows, which would leave all but one
thread waiting. SciPy's Cython interface exports the same routines as plain C functions.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np

from otshift.arrays import Floats


def congruence(triangle: Floats, symmetric: Floats) -> Floats:
    """Overwrite the upper half of `symmetric` with that of `triangle @ symmetric @ triangle.T`.

    `triangle` is square and upper triangular. This takes a quarter of two matrix products' work.
    """
    size = len(triangle)
    _call("dsygst", 2, b"L", size, symmetric, size, triangle, size)  # Fortran sees the transposes.
    return symmetric


def eigenvalues(symmetric: Floats, size: int) -> Floats:
    """Return those of `symmetric[:size, :size]`, ascending, from its upper half, which is lost."""
    values, work = np.empty(size), np.empty(64 * size)
    _call("dsyev", b"N", b"L", size, symmetric, len(symmetric), values, work, len(work))
    return values


def _call(name: str, *arguments: int | bytes | Floats) -> None:
    status = ctypes.c_int()
    _routine(name)(*map(_pointer, arguments), ctypes.byref(status))
    if status.value:
        raise np.linalg.LinAlgError(f"LAPACK's {name} failed with status {status.value}.")


def _pointer(argument: int | bytes | Floats) -> Any:
    if isinstance(argument, np.ndarray):
        assert argument.dtype == np.float64
        assert argument.flags.c_contiguous
        return ctypes.c_void_p(argument.ctypes.data)
    return argument if isinstance(argument, bytes) else ctypes.byref(ctypes.c_int(argument))


@cache
def _routine(name: str) -> Any:
    from numba.extending import get_cython_function_address

    return ctypes.CFUNCTYPE(None)(get_cython_function_address("scipy.linalg.cython_lapack", name))
