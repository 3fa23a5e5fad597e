"""Which remedies helped, and how the learners rank. Both are judged on the test rows."""

from collections.abc import Iterable, Mapping, Sequence
from math import comb
from typing import NamedTuple

import numpy as np

from evenhand.inference.evaluation import sample_variance
from evenhand.inference.intervals import LEVEL
from evenhand.inference.paired import Reading, Shift
from evenhand.inference.results import finite
from evenhand.inference.significance import holm
from evenhand.jobs.study.bench import EvaluationSet, Shifts
from evenhand.jobs.study.changes import direction, relative
from evenhand.jobs.study.result import Direction, Effect, Finding, LearnerRanking, Remedy, Verdict


class TrialSummary(NamedTuple):
    whole: float | None
    variance: float | None
    worst: float


class Trial(NamedTuple):
    """One metric of one learner, with a remedy and without."""

    learner: str
    metric: str
    new: TrialSummary
    old: TrialSummary
    shifts: Shifts


def trials(bench: EvaluationSet, learner: str, new: Mapping[str, Reading], old: Mapping[str, Reading]) -> list[Trial]:
    return [
        Trial(
            learner, name, _summary(bench, new[name]), _summary(bench, old[name]), bench.compare(new[name], old[name])
        )
        for name in new
    ]


def findings(by_remedy: Mapping[Remedy, Sequence[Trial]]) -> tuple[Finding, ...]:
    """Holm's correction runs over all the remedies, learners and metrics: once for variance, once for performance."""
    everything = [trial for tried in by_remedy.values() for trial in tried]
    variance = iter(_corrected([trial.shifts.variance for trial in everything]))
    performance = iter(_corrected([trial.shifts.groups for trial in everything]))
    return tuple(
        _finding(remedy, [_effect(trial, next(variance), next(performance)) for trial in tried])
        for remedy, tried in by_remedy.items()
    )


def rankings(bench: EvaluationSet, auc: Mapping[str, Reading]) -> tuple[LearnerRanking, LearnerRanking]:
    """By AUC, and by its variance across the groups."""
    summaries = {learner: _summary(bench, readings) for learner, readings in auc.items()}
    by_auc = sorted(auc, key=lambda learner: -(summaries[learner].whole or 0))
    by_variance = sorted(auc, key=lambda learner: summaries[learner].variance or 0)
    # The first and the last were picked from all the pairs.
    level = (1 - LEVEL) / max(comb(len(auc), 2), 1)
    performance, variance = (bench.compare(auc[order[0]], auc[order[-1]]) for order in (by_auc, by_variance))
    is_defined = summaries[by_variance[0]].variance is not None
    return (
        LearnerRanking(tuple(by_auc), bool(performance.groups.p_value[0] < level)),
        LearnerRanking(tuple(by_variance) if is_defined else (), bool(variance.variance.p_value[0] < level)),
    )


def median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.median(known)) if known else None


def _summary(bench: EvaluationSet, readings: Reading) -> TrialSummary:
    values = readings.value[1:][(bench.shown & np.isfinite(readings.value))[1:]]
    return TrialSummary(finite(readings.value[0]), sample_variance(values), float(values.min(initial=np.inf)))


def _corrected(shifts: Sequence[Shift]) -> list[Direction]:
    p_values = holm(np.array([shift.p_value[0] for shift in shifts], dtype=float))
    return [direction(shift.value[0], p_value) for shift, p_value in zip(shifts, p_values, strict=True)]


def _effect(trial: Trial, variance: Direction, performance: Direction) -> Effect:
    new, old = trial.new, trial.old
    return Effect(
        learner=trial.learner,
        metric=trial.metric,
        variance=relative(new.variance, old.variance),
        variance_direction=variance,
        performance=relative(new.whole, old.whole),
        performance_direction=performance,
        worst_group_rose=new.worst > old.worst,
    )


def _finding(remedy: Remedy, effects: Sequence[Effect]) -> Finding:
    variance, performance = median(each.variance for each in effects), median(each.performance for each in effects)
    return Finding(remedy, _verdict(effects), variance, performance, tuple(effects))


def _verdict(effects: Sequence[Effect]) -> Verdict:
    directions = {effect.variance_direction for effect in effects}
    if "up" in directions:
        return "mixed" if "down" in directions else "hurt"
    if "down" in directions:
        # Groups also come together when the best served are served worse, which helps nobody.
        lifted = any(each.worst_group_rose for each in effects if each.variance_direction == "down")
        return "helped" if lifted else "levelled_down"
    if any(effect.performance_direction == "down" for effect in effects):
        return "only_cost"
    return "noise" if "noise" in directions else "untested" if effects else "nothing_to_change"
