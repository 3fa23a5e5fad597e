"""Where a set of decisions stands against a goal: its figure, and what the sample shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from evenhand.core.options.goals import Goal
from evenhand.measure.conditions import Condition
from evenhand.measure.intervals import LEVEL, ROUNDING, Bounds, Estimates
from evenhand.measure.results import Interval, finite
from evenhand.measure.verdicts import Pairs, contrast

MANY_GROUPS = 60  # Past this it pays to find the few groups that can be in the worst pair.


@dataclass(frozen=True)
class Standing:
    """The figure is that of the worst pair of groups. Its two ends are the bounds behind the two verdicts."""

    figure: Interval = Interval()  # noqa: RUF009
    excess: float = np.inf  # How far the estimate lies beyond the limit; negative within it.
    unfairness: float = np.inf  # The figure, turned so that less is fairer.
    confirmed: bool = False
    refuted: bool = False
    is_met_where_defined: bool = False

    @property
    def is_met(self) -> bool:
        return self.excess <= ROUNDING


def standing(
    goal: Goal, conditions: Sequence[Condition], estimates: Mapping[str, Estimates], confidence: float
) -> Standing:
    """To confirm, every pair must pass its own one-sided bound, which needs no correction.

    To refute, one pair is enough, so that bound is corrected for the number of pairs.
    """
    own = [each for each in conditions if each.goal.name == goal.name]
    if not own:
        return Standing()
    value, low, high = _compared(own, estimates, 2 * confidence - 1)
    if np.isnan(value).all():
        return Standing()
    _, far_low, far_high = _compared(own, estimates, 1 - (1 - max(LEVEL, confidence)) / sum(c.comparisons for c in own))
    if goal.kind == "gap":
        ends = np.nanmax(value), np.nanmax(far_low.clip(0)), np.nanmax(high)
    elif goal.kind == "dir":
        ends = value[np.nanargmax(np.abs(value - 1))], np.nanmin(low), np.nanmax(high)
    else:
        ends = np.nanmin(value), np.nanmin(low), np.nanmin(far_high.clip(max=1))
    with np.errstate(invalid="ignore"):
        excess = np.fmax(value - goal.most, goal.least - value)
    return Standing(
        Interval(*(finite(float(end)) for end in ends)),
        excess=float(np.nan_to_num(excess.max(), nan=np.inf, posinf=np.inf)),
        unfairness=float(ends[0] if goal.kind == "gap" else abs(1 - ends[0])),
        confirmed=bool(((low >= goal.least - ROUNDING) & (high <= goal.most + ROUNDING)).all()),
        refuted=bool(((far_low > goal.most + ROUNDING) | (far_high < goal.least - ROUNDING)).any()),
        is_met_where_defined=not (excess > ROUNDING).any(),
    )


def _compared(conditions: Sequence[Condition], estimates: Mapping[str, Estimates], level: float) -> Bounds:
    parts = []
    for condition in conditions:
        rates, kind = estimates[condition.metric.name], condition.goal.kind
        if kind == "floor":
            parts.append(rates[condition.groups].bounds(level))
        else:
            many = kind != "dir" and len(condition.groups) > MANY_GROUPS
            pairs = (_narrowed(condition, rates.bounds(level)) if many else condition).pairs()
            parts.append(contrast(rates, Pairs(*pairs), "difference" if kind == "gap" else "ratio", level))
    return Bounds(*map(np.concatenate, zip(*parts, strict=True)))


def _narrowed(condition: Condition, bounds: Bounds) -> Condition:
    """A pair's bounds move one way with each group's value, and with the reach of its interval.

    So the worst pair lies among the groups that no two others pass in both. An undefined group stays.
    """
    value, low, high = (each[condition.groups] for each in bounds)
    kept = np.zeros(len(value), dtype=bool)
    kept[np.flatnonzero(np.isnan(value))[:1]] = True
    for signed, reach in product((value, -value), (value - low, low - value, high - value, value - high)):
        left = np.flatnonzero(~np.isnan(value))
        left = left[np.lexsort([-reach[left], -signed[left]])]
        for _ in range(2):
            leads = reach[left] > np.maximum.accumulate(np.append(-np.inf, reach[left]))[:-1]
            kept[left[leads]], left = True, left[~leads]
    return replace(condition, groups=condition.groups[kept])
