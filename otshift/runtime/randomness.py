"""Users' transforms draw from global generators, which no call may move."""

import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from otshift.runtime.forking import at_fork
from otshift.runtime.imports import loaded

_turn = threading.RLock()
at_fork(after_in_child=lambda: globals().update(_turn=threading.RLock()))  # Its holder may be gone.


@contextmanager
def own_randomness(seed: int) -> Iterator[None]:
    """Seed the global generators of Python, numpy and torch's CPU, and restore them afterwards.

    All threads share those generators, so they take turns here.
    """
    with _turn, ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if (torch := loaded("torch")) is not None:
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
        yield
