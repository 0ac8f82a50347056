"""What `solve_otdd` returns."""

from dataclasses import dataclass, field

from scipy.sparse import csr_array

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
    potentials : (ndarray, ndarray)
        `f` for the rows of `a` and `g` for those of `b`. `f[i] + g[j]` never exceeds the cost
        between the two rows, and the two weighted means add up to at least `lower ** p`.
    """

    distance: float
    lower: float
    upper: float
    class_costs: ClassTable | None = field(repr=False)
    class_flow: ClassTable | None = field(repr=False)
    plan: csr_array = field(repr=False)
    potentials: tuple[Floats, Floats] = field(repr=False)

    def __float__(self) -> float:
        return self.distance
