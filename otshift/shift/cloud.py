"""A dataset's labels as weighted points of the simplex, and the matching of two label sets."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Number

import numpy as np

from otshift.arrays import Floats
from otshift.data.dataset import Dataset
from otshift.data.labels import Classes, describe, in_order, on_simplex


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points over the classes that carry mass. Hard labels are merged into the vertices."""

    classes: Classes
    points: Floats | None  # None for the vertices, which would be an identity matrix.
    masses: Floats  # In any unit. They are whole numbers if the rows' weights are equal.

    @classmethod
    def of(cls, dataset: Dataset) -> "Cloud":
        assert dataset.y is not None
        masses = dataset.weights / dataset.weights.max()
        if dataset.y.ndim == 1:
            masses = np.bincount(dataset.y, masses).astype(float)
            present = np.flatnonzero(masses)
            return cls(tuple(dataset.classes[k] for k in present), None, masses[present])
        points = dataset.y[masses > 0]
        present = np.flatnonzero(points.any(axis=0))
        classes = tuple(dataset.classes[k] for k in present)
        return cls(classes, points.take(present, axis=1), masses[masses > 0])

    @property
    def weights(self) -> Floats:
        return self.masses / self.masses.sum()

    def over(self, classes: Classes) -> Floats:
        """Return the points' coordinates for the given classes, with zeros for missing ones."""
        y = np.arange(len(self.classes)) if self.points is None else self.points
        return on_simplex(y, self.classes, classes)

    def class_masses(self, classes: Classes) -> Floats:
        masses = self.masses if self.points is None else self.masses @ self.points
        return on_simplex(masses[None], self.classes, classes)[0]

    def shares(self, classes: Classes) -> Floats:
        return self.class_masses(classes) / self.masses.sum()

    def unmatched(self, other: "Cloud", p: float) -> float:
        """Return the cost of the classes that the other cloud lacks, which every plan pays."""
        common = set(other.classes)
        alone = np.array([name not in common for name in self.classes])
        costs = alone if self.points is None else (self.points[:, alone] ** p).sum(axis=1)
        return math.fsum((self.weights * costs).tolist())


def united(a: Classes, b: Classes, names: tuple[str, str]) -> Classes:
    """Return the union of two label sets, unless they look like one set in two encodings."""
    if problem := clash(a, b, names):
        raise ValueError(
            f"{problem} Convert one side, or name its classes with Dataset(x, y, classes=...)."
        )
    in_a, in_b = set(a), set(b)
    if in_b <= in_a:
        return a
    return b if in_a <= in_b else in_order(in_a | in_b)


def clash(a: Classes, b: Classes, names: tuple[str, str]) -> str:
    """Say why two label sets cannot be matched by name, if they cannot."""
    in_a, in_b = set(a), set(b)
    spellings = {_spelling(label): label for label in a if label not in in_b}
    twins = [
        (spellings[_spelling(label)], label)
        for label in b
        if label not in in_a and _spelling(label) in spellings
    ]
    twins = [pair for pair in twins if type(pair[0]) is not type(pair[1])]
    if not twins and {_kind(a), _kind(b)} != {"numbers", "text"}:
        return ""
    left, right = zip(*twins, strict=True) if twins else (a, b)
    return (
        f"Labels are matched by name, but {names[0]!r} has {type(left[0]).__name__} labels "
        f"({describe(left)}) and {names[1]!r} has {type(right[0]).__name__} labels "
        f"({describe(right)})."
    )


def marginal_bound(a: Floats, b: Floats, p: float) -> float:
    """Bound the label shift from below, by the two sides' shares of the same classes."""
    return float((np.abs(a - b) ** p).sum())


def setting(a: Classes, b: Classes) -> str:
    in_a, in_b = set(a), set(b)
    if in_b <= in_a:
        return "closed" if in_a == in_b else "partial"
    return "open" if in_a < in_b else "universal"


def _spelling(label: Hashable) -> Hashable:
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    try:
        return float(text)
    except ValueError:
        return text


def _kind(classes: Classes) -> str:
    if all(isinstance(label, Number) for label in classes):
        return "numbers"
    return "text" if all(isinstance(label, str | bytes) for label in classes) else "mixed"
