"""What the test rows say of the one frozen model."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from evenhand.core.arrays import Floats
from evenhand.core.options.goals import Goal
from evenhand.inference.constraints import Condition, conditions_of, constraint_status, standard_error
from evenhand.inference.measurement import Measurement
from evenhand.jobs.mitigate.result import RowsToConfirm, Status, Verdict
from evenhand.policy.choice import LEAST_SHARE_KEPT, POWER, Basis
from evenhand.policy.problem import Problem


def judged_conditions(training: Problem, testing: Problem, goals: Sequence[Goal]) -> tuple[Condition, ...]:
    """Every group that is large enough to show is judged, however few its events: they widen its bounds."""
    shown = testing.census.confusion.people >= testing.criteria.min_group
    return conditions_of(goals, training.metrics, testing.census.members, training.references, lambda _: shown)


def verdict_of(
    training: Problem,
    testing: Problem,
    tested: Measurement,
    pooled: Measurement,
    selected: float,
    basis: Basis,
    confidence: float,
) -> Verdict:
    """`selected` is the model's share of its validation rows. `pooled` measures it on those and the test rows."""
    conditions = judged_conditions(training, testing, training.goals)
    statuses = [constraint_status(goal, conditions, tested.estimates, confidence) for goal in training.goals]
    # Selecting next to nobody, or next to everybody, closes any gap.
    share = tested.estimates["selection_rate"].value[0]
    collapsed = not LEAST_SHARE_KEPT * selected < share < 1 - LEAST_SHARE_KEPT * (1 - selected)
    refuted = any(each.refuted for each in statuses)
    status: Status = "estimate_only"
    if basis == "nearest" or (refuted and basis != "user"):
        status = "not_met"
    elif (
        basis != "user"
        and _is_complete(training, conditions)
        and not collapsed
        and all(each.confirmed for each in statuses)
    ):
        status = "confirmed"
    unjudged = testing.census.confusion.people < testing.criteria.min_group
    needed = _rows_to_confirm([*conditions, *training.conditions], pooled, confidence)
    unjudged |= np.isnan([tested.estimates[m].value for goal in training.goals for m in goal.metrics]).any(axis=0)
    return Verdict(
        status,
        is_met=all(each.is_met_where_defined for each in statuses),
        refuted=refuted,
        collapsed=collapsed,
        rows_to_confirm=None if status == "confirmed" or collapsed else needed,
        not_fitted=training.not_fitted,
        not_judged=tuple(tested.keys[group] for group in np.flatnonzero(unjudged) if group),
    )


def _is_complete(training: Problem, judged: Sequence[Condition]) -> bool:
    """Whether every goal is judged in every column, and in every group that the search aimed at."""
    groups = {(each.goal, each.metric.name, each.partition): set(each.groups.tolist()) for each in judged}
    columns = range(1, len(training.sample.attributes) + 1)
    in_every_column = all((goal, m, c) in groups for goal in training.goals for m in goal.metrics for c in columns)
    return in_every_column and all(
        groups.get((each.goal, each.metric.name, each.partition), set()) >= set(each.groups.tolist())
        for each in training.conditions
    )


def _rows_to_confirm(conditions: Sequence[Condition], pooled: Measurement, confidence: float) -> RowsToConfirm | None:
    for if_no_gap in (False, True):
        z_slack = np.concatenate([_z_slack(each, pooled, if_no_gap) for each in conditions])
        if z_slack.min() > 0:
            rows = max(pooled.rows[0] * ((ndtri(confidence) + ndtri(POWER)) / z_slack.min()) ** 2, 1)
            step = 10 ** max(math.floor(math.log10(rows)) - 1, 0)
            return RowsToConfirm(math.ceil(rows / step) * step, if_no_gap)
    return None


def _z_slack(condition: Condition, pooled: Measurement, if_no_gap: bool) -> Floats:
    rates, inequalities = pooled.estimates[condition.metric.name], condition.inequalities()
    rate = np.full(len(rates.value), rates.value[0]) if if_no_gap else rates.value
    return inequalities.slack(rate) / inequalities.error(standard_error(rate, np.nan_to_num(rates.trials)))
