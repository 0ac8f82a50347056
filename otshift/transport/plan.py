"""Sparse transport plans. Large ones carry integer masses, which are never lost to rounding."""

from typing import NamedTuple

import numpy as np

from otshift.arrays import Floats, Integers

UNIT = 2**61  # The integer mass that stands for a weight of 1.


class Plan(NamedTuple):
    """Arc `k` carries `masses[k]` from `rows[k]` to `columns[k]`."""

    rows: Integers
    columns: Integers
    masses: np.ndarray

    @property
    def weights(self) -> Floats:
        return self.masses / self.masses.sum()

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


def totals(groups: Integers, masses: Integers, count: int) -> Integers:
    """Add up masses by group."""
    sums = np.zeros(count, np.int64)
    np.add.at(sums, groups, masses)
    return sums


def joined(*plans: Plan) -> Plan:
    return Plan(*map(np.concatenate, zip(*plans, strict=True)))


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
