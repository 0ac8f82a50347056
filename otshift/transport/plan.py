"""Sparse transport plans. Large ones carry integer masses, which are never lost to rounding."""

from typing import NamedTuple

import numpy as np

from otshift.arrays import Floats, Integers

UNIT = 2**61  # The integer mass that stands for a weight of 1.
FIT = 1e-10  # How far a plan's marginal may be from its weight, relative to that weight.


class Plan(NamedTuple):
    """Arc `k` carries `masses[k]` from `rows[k]` to `columns[k]`."""

    rows: Integers
    columns: Integers
    masses: np.ndarray

    @property
    def weights(self) -> Floats:
        return self.masses / self.masses.sum()

    def marginals(self, a: Floats, b: Floats) -> tuple[np.ndarray, np.ndarray]:
        """Return what the plan has in place of the weights `a` and `b`."""
        sent = np.bincount(self.rows, self.masses, len(a))
        return sent, np.bincount(self.columns, self.masses, len(b))

    def misfit(self, a: Floats, b: Floats, only_short: bool = False) -> float:
        """Return the most by which a marginal misses its weight, relative to that weight."""
        short = 1 - np.concatenate(self.marginals(a, b)) / np.concatenate([a, b])
        return float(max(short.max(), 0 if only_short else -short.min(), 0))

    def transposed(self) -> "Plan":
        return Plan(self.columns, self.rows, self.masses)


def integer_masses(a: Floats, b: Floats) -> tuple[Integers, Integers]:
    """Round two sets of weights that each sum to 1 up to positive masses of equal totals."""
    supply, demand = (np.ceil(weights * UNIT).astype(np.int64) for weights in (a, b))
    surplus = supply.sum() - demand.sum()
    short = demand if surplus > 0 else supply
    short[short.argmax()] += abs(surplus)
    return supply, demand


def north_west(supply: Integers, demand: Integers) -> Plan:
    """Return the plan that matches two sets of masses in their given order."""
    row_ends, column_ends = np.cumsum(supply), np.cumsum(demand)
    ends = np.sort(np.concatenate([[0], row_ends, column_ends]), kind="stable")
    masses = ends[1:] - ends[:-1]
    ends, masses = ends[1:][masses > 0], masses[masses > 0]
    return Plan(np.searchsorted(row_ends, ends), np.searchsorted(column_ends, ends), masses)


def joined(*plans: Plan) -> Plan:
    return Plan(*map(np.concatenate, zip(*plans, strict=True)))


def fitted(plan: Plan, a: Floats, b: Floats) -> Plan:
    """Return a plan in weights with even the smallest row and column given its own.

    Solvers round masses to a fixed unit, which can inflate or lose a tiny weight. Any excess is
    cut, and what is missing goes to the heaviest point of the other side, which cannot feel it.
    """
    sent, received = plan.marginals(a, b)
    keep = np.minimum(a[plan.rows] / sent[plan.rows], b[plan.columns] / received[plan.columns])
    plan = plan._replace(masses=plan.masses * np.where(keep < 1 - FIT, keep, 1))
    sent, received = plan.marginals(a, b)
    rows, columns = np.flatnonzero(sent < a * (1 - FIT)), np.flatnonzero(received < b * (1 - FIT))
    return joined(
        plan,
        Plan(rows, np.full_like(rows, b.argmax()), (a - sent)[rows]),
        Plan(np.full_like(columns, a.argmax()), columns, (b - received)[columns]),
    )


def split_rows(plan: Plan, groups: Integers, supply: Integers) -> Plan:
    """Share out a plan between groups of rows among their members. Row `i` is in `groups[i]`."""
    members, arcs = np.argsort(groups, kind="stable"), np.lexsort((plan.columns, plan.rows))
    shares = north_west(supply[members], plan.masses[arcs])
    return Plan(members[shares.rows], plan.columns[arcs[shares.columns]], shares.masses)


def split(
    plan: Plan, row_groups: Integers, column_groups: Integers, supply: Integers, demand: Integers
) -> Plan:
    """Share out a plan between groups among the members on both sides."""
    by_rows = split_rows(plan, row_groups, supply)
    return split_rows(by_rows.transposed(), column_groups, demand).transposed()
