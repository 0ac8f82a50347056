"""What `solve_label_shift` returns."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from otshift.arrays import EPSILON, Floats
from otshift.data.labels import Classes
from otshift.data.limits import check_class_pairs
from otshift.data.table import ClassTable
from otshift.display.summary import Summarised, Summary, proved
from otshift.shift.simplex import Shift

SHOWN = 10
SETTINGS = {
    "closed": "both have the same classes",
    "partial": "the second lacks some classes of the first",
    "open": "the second has classes that the first lacks",
    "universal": "each has classes that the other lacks",
}


class MismatchParts(NamedTuple):
    common: float
    only_in_a: float
    only_in_b: float


@dataclass(frozen=True, eq=False, repr=False)
class LabelShiftResult(Summarised):
    """The label shift between two datasets, its proof, and where the labels' mass goes.

    Attributes
    ----------
    shift : float
        The same as `upper`.
    lower, upper : float
        Proved bounds on the true shift.
    setting : {"closed", "partial", "open", "universal"}
        Whether the label sets are equal, `b`'s is inside `a`'s, `a`'s is inside `b`'s, or neither.
    classes : tuple
        The union of both label sets.
    shares : (ndarray, ndarray)
        Each class's share of `a`, and of `b`, in the order of `classes`.
    gains, losses : dict
        The classes whose share is larger in `b`, or smaller, and by how much. Largest first.
    marginal_bound : float
        `sum |share in a - share in b| ** p` over the classes, a lower bound on the shift.
    mismatch_bound : float
        The transport cost over the common classes, plus the mean `|u| ** p` of each side over the
        classes that it alone has. The cost is a sum over classes, so this bound is tight, and it
        is reported as `lower`. With `reg`, both bounds are still on the shift without it.
    mismatch_parts : named tuple
        The three terms of that bound: `common`, `only_in_a` and `only_in_b`.
    class_flow : ClassTable
        The share of all label mass that goes from each class in `a` to each in `b`. Along each arc
        of the plan, what both ends share stays, and the rest moves in proportion.
    notes : tuple of str
        What was left out in reading the datasets.
    """

    shift: float
    lower: float
    upper: float
    setting: str
    classes: Classes
    marginal_bound: float
    shares: tuple[Floats, Floats]
    notes: tuple[str, ...]
    _unmatched: Callable[[], tuple[float, float]]
    _unregularised: Callable[[], Shift] | None
    _flow: Callable[[], Floats]
    _names: tuple[str, str]

    @cached_property
    def mismatch_bound(self) -> float:
        return self.lower if self._unregularised is None else self._unregularised().lower

    @cached_property
    def mismatch_parts(self) -> MismatchParts:
        unmatched = self._unmatched()
        return MismatchParts(max(self.mismatch_bound - sum(unmatched), 0.0), *unmatched)

    @property
    def gains(self) -> dict[Hashable, float]:
        return self._excess(*reversed(self.shares))

    @property
    def losses(self) -> dict[Hashable, float]:
        return self._excess(*self.shares)

    @cached_property
    def class_flow(self) -> ClassTable:
        check_class_pairs(len(self.classes), len(self.classes))
        return ClassTable(self._flow(), self.classes, self.classes)

    def __float__(self) -> float:
        return self.shift

    def plot_shares(self, ax: Any = None) -> Any:
        """Draw the two shares of each class, on `ax` or on a new figure. Return the axes."""
        from otshift.display import charts

        return charts.share_bars(self.shares, self.classes, self._names, ax)

    def plot_class_flow(self, ax: Any = None) -> Any:
        """Draw `class_flow` as a heat map, on `ax` or on a new figure. Return the axes."""
        from otshift.display import charts

        names, title = (self.classes, self.classes), "Where label mass moves"
        return charts.heat_map(self.class_flow.values, names, self._names, title, "%", ax)

    def summary(self) -> Summary:
        """Return what the result prints as: the value, and the classes that changed most."""
        exact = self.upper - self.lower <= 1e-9
        interval = "" if exact else f", proved to lie in {proved(self.lower, self.upper)}"
        above = [
            f"Label shift {round(self.shift, 9):.4g}{interval}",
            f"The setting is {self.setting}: {SETTINGS[self.setting]}.",
        ]
        a, b = self.shares
        table = [["class", *self._names, "change"]] + [
            [str(self.classes[k]), f"{a[k]:.1%}", f"{b[k]:.1%}", f"{b[k] - a[k]:+z.1%}"]
            for k in np.argsort(-np.abs(a - b).round(12), kind="stable")[:SHOWN]
        ]
        more = f"[the {SHOWN} of {len(a):,} classes whose shares changed most]"
        return Summary(above, table, [more] * (len(a) > SHOWN))

    def _excess(self, these: Floats, those: Floats) -> dict[Hashable, float]:
        excess = these - those
        beyond_rounding = excess > 1e4 * EPSILON * these
        order = np.argsort(-excess, kind="stable")
        return {self.classes[k]: float(excess[k]) for k in order if beyond_rounding[k]}
