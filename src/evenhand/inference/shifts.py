"""Whether two models differ on the same rows: in each group's metric, and in its variance across the groups.

Each row's contributions to the two figures are subtracted before they are squared, so what the models have in
common cancels. The intervals take both fitted models as given.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.inference.intervals import LEVEL
from evenhand.metrics.counts import Counts, divide, sums_by
from evenhand.metrics.definitions import CountMetric
from evenhand.metrics.ranking import Influenced, auc_of_rows, class_weighted_auc
from evenhand.metrics.tally import Tally

# With fewer people on the rarer side of the outcome, an AUC's own rows say too little about its noise.
FEWEST_EVENTS = 5


class Reading(NamedTuple):
    """One metric of one model, by group."""

    value: Floats
    smoothed: Floats  # With a made-up row in each class. Far from `value` where that rests on a few decisions.
    # A row's weight times the derivative of its group's value in that weight. The made-up rows come last.
    contribution: Floats


class _Deviation(NamedTuple):
    """A reading's standard deviation across the groups."""

    value: float
    smoothed: float
    noise: float  # The variance that chance alone would give.
    contribution: Floats


class Shift(NamedTuple):
    """The new model's figure less the old one's. Where it cannot be tested, all but `value` are NaN."""

    value: Floats
    low: Floats
    high: Floats
    p_value: Floats


@dataclass(frozen=True)
class Panel:
    """The rows on which models are compared. Groups are numbered from zero, and none is empty."""

    group: Ints
    outcome: Ints
    classes: int
    weight: Floats
    cluster: Ints | None = None

    @cached_property
    def _members(self) -> list[Ints]:
        return np.split(np.argsort(self.group, kind="stable"), np.cumsum(np.bincount(self.group))[:-1])

    @cached_property
    def _person(self) -> Ints:
        """Each made-up row, one for each group and cell of the counts, is a person of its own."""
        real = np.arange(len(self.group)) if self.cluster is None else np.unique(self.cluster, return_inverse=True)[1]
        return np.concatenate([real, real.max() + 1 + np.arange(len(self._members) * self.classes**2)])

    @cached_property
    def _units(self) -> tuple[Ints, Ints]:
        """Each row's unit, which is one person's rows within one group, and each unit's group."""
        groups = len(self._members)
        group = np.concatenate([self.group, np.repeat(np.arange(groups), self.classes**2)])
        units, unit = np.unique(self._person * groups + group, return_inverse=True)
        return unit, units % groups

    @cached_property
    def _has_events(self) -> Bools:
        def events(rows: Ints) -> int:
            is_commonest = self.outcome[rows] == np.bincount(self.outcome[rows]).argmax()
            return min(len(np.unique(self._person[rows[side]])) for side in (is_commonest, ~is_commonest))

        return np.array([events(rows) >= FEWEST_EVENTS for rows in self._members])

    def read(self, metric: CountMetric, decision: Ints) -> Reading:
        groups, size = len(self._members), self.classes**2
        cell = (self.group.astype(np.intp) * self.classes + self.outcome) * self.classes + decision
        counts = sums_by(cell, self.weight, groups * size).reshape(groups, self.classes, self.classes)
        row = counts.sum(axis=(1, 2), keepdims=True) / np.bincount(self.group)[:, None, None]
        padded = counts + row / self.classes
        nudges = 1e-4 * row * np.eye(size).reshape(size, 1, self.classes, self.classes)
        gradient = (metric(Counts(padded + nudges)) - metric(Counts(padded - nudges))) / (2e-4 * row.ravel())
        made_up = (gradient * row.ravel()).T.ravel() / np.sqrt(self.classes)
        contribution = np.concatenate([self.weight * gradient.T.ravel()[cell], made_up])
        return Reading(metric(Counts(counts)), metric(Counts(padded)), contribution)

    def read_auc(self, score: Floats) -> Reading:
        value, contribution = np.full(len(self._members), np.nan), np.zeros(len(self._person))
        for group, rows in enumerate(self._members):
            if found := self._auc(score[rows], rows):
                value[group], contribution[rows] = found[0], self.weight[rows] * found[1]
        return Reading(value, np.where(self._has_events, value, np.nan), contribution)

    def _auc(self, score: Floats, rows: Ints) -> Influenced | None:
        outcome, weight = self.outcome[rows], self.weight[rows]
        if score.ndim == 1:
            return auc_of_rows(score, outcome == 1, weight)
        tally = Tally.of_rows(self.group[rows], outcome, score=score, weight=weight, classes=self.classes)
        return class_weighted_auc(tally, score)

    def shifts(self, new: Reading, old: Reading) -> Shift:
        """One for each group."""
        value = new.value - old.value
        doubt = np.abs(new.smoothed - old.smoothed - value)
        return _shift(value, doubt, sums_by(self._units[0], new.contribution - old.contribution), self._units[1])

    def variance_shift(self, new: Reading, old: Reading, shown: Bools) -> Shift:
        """One, for the variance over the groups that are `shown` and have the metric.

        The test is on its square root, whose noise does not grow with its size.
        """
        counted = shown & np.isfinite(new.value)
        if counted.sum() < 2:
            return Shift(*np.full((4, 1), np.nan))
        after, before = self._deviation(new, counted), self._deviation(old, counted)
        value, total = after.value - before.value, after.value + before.value
        # A noisier model has a larger variance across groups that do not differ at all.
        doubt = abs(after.smoothed - before.smoothed - value) + divide(abs(after.noise - before.noise), total, 0)
        by_person = sums_by(self._person, after.contribution - before.contribution)
        root = _shift(np.array([value]), np.array([doubt]), by_person, np.zeros(len(by_person), dtype=np.intp))
        # A difference of squares is the difference times the sum, and the sum is about as uncertain.
        ends, reach = np.array([root.low, root.high]), root.high - root.value
        low, high = ends * np.where((ends * value > 0) & (abs(ends) < abs(value)), total - reach, total + reach)
        return Shift(root.value * total, low, high, root.p_value)

    def _deviation(self, reading: Reading, counted: Bools) -> _Deviation:
        unit, group = self._units
        value, smoothed = (float(np.std(each[counted], ddof=1)) for each in (reading.value, reading.smoothed))
        noise = float(sums_by(group, sums_by(unit, reading.contribution) ** 2)[counted].mean())
        slope = divide(
            np.where(counted, reading.value - reading.value[counted].mean(), 0), value * (counted.sum() - 1), 0
        )
        return _Deviation(value, smoothed, noise, slope[group[unit]] * reading.contribution)


def _shift(value: Floats, doubt: Floats, contribution: Floats, group: Ints) -> Shift:
    """The interval is widened by the largest contribution, which is McNemar's continuity correction."""
    square = contribution**2
    variance, largest = sums_by(group, square), np.zeros(len(value))
    np.maximum.at(largest, group, square)
    allowance = doubt + np.sqrt(largest)
    # Satterthwaite's degrees of freedom: few where a few people make most of the difference.
    dof = np.maximum(divide(3 * variance**2, sums_by(group, square**2), otherwise=1), 1)
    reach = allowance + special.stdtrit(dof, (1 + LEVEL) / 2) * np.sqrt(variance)
    t = np.maximum(np.abs(value) - allowance - 1e-12, 0) / np.maximum(np.sqrt(variance), 1e-15)
    return Shift(value, value - reach, value + reach, 2 * special.stdtr(dof, -t))
