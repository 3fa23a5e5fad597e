"""Who gains and who loses when one set of decisions replaces another, with intervals that allow for the pairing."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evenhand.core.arrays import Bools, Ints
from evenhand.inference.results import Interval, intervals
from evenhand.inference.sample import Sample
from evenhand.inference.sharing import round_count
from evenhand.metrics.counts import divide
from evenhand.metrics.definitions import Formula
from evenhand.metrics.grouping import Values

# The earlier decision stands in for the outcome, so a "false positive" is a row that gains.
_NET = Formula("net", "Net change", lambda c: divide(c.fp - c.fn, c.total), scale="linear")


@dataclass(frozen=True)
class Change:
    """In rows. Under weights these are the weighted shares of the rows."""

    rows: int
    gained: int
    lost: int
    net: Interval

    def rounded(self, coarser: float) -> Self:
        rows, gained, lost = (round_count(each, coarser) for each in (self.rows, self.gained, self.lost))
        ends = (None if end is None else round_count(end, coarser) for end in self.net)
        return type(self)(rows, gained, lost, Interval(*ends))


@dataclass(frozen=True)
class GroupChange:
    attributes: tuple[str, ...]
    values: Values
    everybody: Change
    with_outcome: Change

    def rounded(self, coarser: float) -> Self:
        return replace(self, everybody=self.everybody.rounded(coarser), with_outcome=self.with_outcome.rounded(coarser))


def group_changes(sample: Sample, before: Ints, after: Ints, shown: Bools) -> tuple[GroupChange, ...]:
    """For the whole file and each shown group. A decision of 1 is the one that is good for the person."""
    paired, positive = replace(sample, outcome=before), sample.outcome == 1
    everybody, with_outcome = _changes(paired, after), _changes(paired.take(positive), after[positive])
    keys = [(each.attributes, values) for each in sample.grouping.partitions for values in each.values]
    return tuple(GroupChange(*keys[group], everybody[group], with_outcome[group]) for group in np.flatnonzero(shown))


def _changes(paired: Sample, after: Ints) -> list[Change]:
    measurement = paired.measure(after, [_NET])
    counts, rows, bounds = measurement.confusion.counts, measurement.rows, measurement.estimates[_NET.name].bounds()
    gained, lost = (divide(each * rows, counts.total, otherwise=0) for each in (counts.fp, counts.fn))
    net = intervals(type(bounds)(*(np.round(each.clip(-1, 1) * rows, 6) for each in bounds)))
    return [
        Change(round(n), round(up), round(down), each)
        for n, up, down, each in zip(rows, gained, lost, net, strict=True)
    ]
