"""What a remedy changed in each figure of a performance sheet."""

from collections.abc import Mapping

import numpy as np

from evenhand.inference.intervals import LEVEL
from evenhand.inference.paired import Shift
from evenhand.inference.results import Interval, finite
from evenhand.jobs.study.bench import Shifts
from evenhand.jobs.study.result import Axis, ChangeKey, Direction, Experiment, StudyChange


def direction(difference: float, p_value: float) -> Direction:
    if np.isnan(p_value):
        return "untested"
    return "noise" if p_value >= 1 - LEVEL else "up" if difference > 0 else "down"


def relative(new: float | None, old: float | None) -> float | None:
    if new is None or old is None:
        return None
    return 0.0 if new == old else finite(new / old - 1) if abs(old) > 1e-15 else None


def changes(
    axis: Axis, new: Experiment, old: Experiment, shifts: Mapping[str, Shifts], exact: bool
) -> dict[ChangeKey, StudyChange]:
    """Unless `exact`, the figures may come from rounded counts, so only the directions are taken from `shifts`."""
    found = {}

    def add(key: ChangeKey, shift: Shift, index: int) -> None:
        after, before = (each.figure(key.metric, key.values) for each in (new, old))
        if after is not None and before is not None:
            value, low, high, p_value = (float(each[index]) for each in shift)
            difference = Interval(value, finite(low), finite(high)) if exact else Interval()
            way = direction(value, p_value)
            contradicts = way in ("up", "down") and (after - before) * value <= 0
            found[key] = StudyChange(None if contradicts else relative(after, before), way, difference)

    for metric, shift in shifts.items():
        for index, group in enumerate(new.evaluation.groups):
            add(ChangeKey(axis, metric, group.values), shift.groups, index)
        add(ChangeKey(axis, metric, None), shift.variance, 0)
    return found
