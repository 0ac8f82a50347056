"""What `solve_otdd` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from otshift.arrays import Floats
from otshift.data.table import ClassTable


@dataclass(frozen=True, eq=False)
class OTDDResult:
    """The distance between two datasets, its proof, and how their rows and classes are matched.

    Attributes
    ----------
    distance : float
        The same as `upper`.
    lower, upper : float
        Proved bounds on the true distance.
    class_costs : ClassTable or None
        The cost between each class of `a` and each of `b`, before `label_weight`. None if
        `label_weight` is 0.
    class_flow : ClassTable or None
        The share of all mass that goes from each class of `a` to each of `b`. None without labels.
    plan : scipy.sparse.csr_array of shape (len(a), len(b))
        The mass that goes from each row of `a` to each of `b`. It costs at most `upper ** p`.
        With `reg`, every pair has mass, and it is a SciPy linear operator with `toarray` and `sum`.
    potentials : (ndarray, ndarray)
        `f` for the rows of `a` and `g` for those of `b`. `f[i] + g[j]` never exceeds the cost
        between the two rows, and the two weighted means add up to at least `lower ** p`.
        With `reg`, they are the entropic potentials between `a` and `b`, before any debiasing.
    """

    distance: float
    lower: float
    upper: float
    class_costs: ClassTable | None = field(repr=False)
    potentials: tuple[Floats, Floats] = field(repr=False)
    _plan: Callable[[], Any] = field(repr=False)
    _flow: Callable[[], ClassTable] | None = field(repr=False)

    @cached_property
    def plan(self) -> Any:
        return self._plan()

    @cached_property
    def class_flow(self) -> ClassTable | None:
        return None if self._flow is None else self._flow()

    def __float__(self) -> float:
        return self.distance
