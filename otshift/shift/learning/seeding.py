"""Making a classifier give the same fit on each run."""

import copy
from collections.abc import Iterator
from typing import Any

from sklearn.base import clone
from sklearn.svm import LinearSVC


def seeded(classifier: Any, seed: int) -> Any:
    """Return a copy in which no part draws from numpy's global generator."""
    classifier = copy.deepcopy(clone(classifier))  # `clone` shares frozen parts.
    for part in _parts(classifier):
        if getattr(part, "random_state", 0) is None:
            part.random_state = seed % 2**32
    return classifier


def shares_a_generator(classifier: Any) -> bool:
    """liblinear and libsvm have one generator for all threads, so their fits must take turns."""
    return any(
        isinstance(part, LinearSVC)
        or (isinstance(part, str) and part == "liblinear")
        or getattr(part, "probability", None) is True
        for part in _parts(classifier)
    )


def _parts(value: Any) -> Iterator[Any]:
    """Yield a value and all inside it: steps, splitters and the candidates of a search."""
    yield value
    if hasattr(value, "get_params") and not isinstance(value, type):
        value = value.get_params(deep=False)
    if isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _parts(part)
