"""The one way in which kernels are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba


def kernel(
    function: Callable[..., Any], *, fastmath: set[str] | bool = False, inline: str = "never"
) -> Any:
    """Compile on first use, release the GIL, and cache the machine code on disk."""
    jit = partial(numba.njit, nogil=True, error_model="numpy", fastmath=fastmath, inline=inline)
    try:
        return jit(cache=True)(function)
    except RuntimeError:  # No cache folder is writable.
        return jit()(function)


# For loops that should use SIMD: sums may be reordered, and no value may be NaN.
vector_kernel = partial(kernel, fastmath={"reassoc", "contract", "nnan", "nsz"})

# For such a loop that another kernel calls. As a function of its own it would be optimised twice,
# and the process that compiles it would round differently from those that load it.
vector_part = partial(vector_kernel, inline="always")
