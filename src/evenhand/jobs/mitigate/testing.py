"""The candidates on the test rows. The choice is already made, and nothing here can change it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from evenhand.core.options.goals import Goal
from evenhand.inference.constraints import Condition, constraint_status
from evenhand.inference.criteria import Criteria
from evenhand.inference.evaluation import evaluate
from evenhand.inference.intervals import Estimates
from evenhand.inference.measurement import Measurement
from evenhand.inference.results import Evaluation, Interval
from evenhand.inference.sharing import Blur, from_rounded_counts, shared_copy
from evenhand.jobs.mitigate.candidates import CandidateSet, Part, decisions, rows_of, score_of
from evenhand.jobs.mitigate.figures import auc_of, figures_of, reported_goals
from evenhand.jobs.mitigate.result import CandidateResult, Figures
from evenhand.jobs.mitigate.verdict import judged_conditions
from evenhand.metrics.definitions import Limits, Setting, are_probabilities, metrics_for
from evenhand.policy.problem import Problem
from evenhand.remedies.search import Candidate, Search


def candidate_results(candidates: CandidateSet) -> tuple[tuple[CandidateResult, ...], tuple[CandidateResult, ...]]:
    """With exact figures, and with those that are made for sharing."""
    search, choice = candidates.search, candidates.choice
    training, testing = search.problem(search.split.train), search.problem(search.split.test)
    goals = reported_goals(training.goals)
    on_test = judged_conditions(training, testing, goals)
    metrics = candidates.entries[0].measurement.metrics
    auc = cache(lambda scores: auc_of(testing.sample, score_of(scores, "test")))
    on_validation = cache(lambda problem: problem.conditions_for(goals))

    def both(problem: Problem, measured: Measurement, area: Interval, asked: Sequence[Condition]) -> list[Figures]:
        exact = figures_of(measured, area, goals, asked, search.options.confidence)
        if not (blur := Blur.of(measured, problem.criteria)).groups.any():
            return [exact, exact]
        area, blurred = Interval(*(end and round(end, 3) for end in area)), from_rounded_counts(measured, blur)
        shared = {**figures_of(blurred, area, goals, asked, search.options.confidence)}
        for goal in goals:
            # No group's own rate on the validation rows is shared, so one rough figure gives no count back.
            may_be_rough = problem is not testing and goal in training.goals
            if withheld := _withheld(goal, asked, measured, blurred):
                others = constraint_status(
                    goal, asked, {**measured.estimates, **withheld}, search.options.confidence
                ).figure
                shared[goal.name] = _despite_withholding(exact[goal.name], shared[goal.name], others, may_be_rough)
        return [exact, shared]

    exact, shared = [], []
    for index, entry in enumerate(candidates.entries):
        candidate, problem = entry.candidate, search.problem(entry.candidate.scores.rows)
        validation = both(problem, entry.measurement, entry.auc, on_validation(problem))
        tested = testing.sample.measure(decisions(search, candidate, "test"), metrics)
        test = both(testing, tested, auc(candidate.scores), on_test)
        flags = candidates.offered[index], bool(choice.on_front[index]), bool(choice.holds[index]), candidate.rule.exact
        about = entry.id, entry.remedy, candidate.scores.learner, entry.attribute_use
        exact.append(CandidateResult(*about, *flags, validation[0], test[0]))
        shared.append(replace(exact[-1], validation=validation[1], test=test[1]))
    return tuple(exact), tuple(shared)


def _withheld(goal: Goal, asked: Sequence[Condition], exact: Measurement, blurred: Measurement) -> dict[str, Estimates]:
    """The goal's rates that rounding withholds in some compared group: exact, but undefined in those groups."""
    found = {}
    for condition in (each for each in asked if each.goal.name == goal.name):
        rates = exact.estimates[name := condition.metric.name]
        lost = np.isnan(blurred.estimates[name].value) & ~np.isnan(rates.value)
        if lost[condition.groups].any():
            found[name] = replace(rates, value=np.where(lost, np.nan, rates.value))
    return found


def _despite_withholding(exact: Interval, blurred: Interval, others: Interval, may_be_rough: bool) -> Interval:
    """`others` leaves the withheld groups out, which must never make a candidate look fairer than it is."""
    if others.value == exact.value:
        return Interval(blurred.value)
    return Interval(exact.value and round(exact.value, 2)) if may_be_rough else Interval()


@dataclass(frozen=True, eq=False)
class Audited:
    """One candidate, as an audit would see it."""

    setting: Setting
    measurement: Measurement
    exact: Evaluation
    shared: Evaluation

    @classmethod
    def of(cls, search: Search, candidate: Candidate, *parts: Part) -> Self:
        setting, measurement = measured_on(search, candidate, *parts)
        criteria = audit_criteria(search.problem(search.split.train).criteria, search.options.goals)
        exact = evaluate(measurement, criteria)
        censuses = [search.problem(rows_of(search, candidate.scores, part)).census for part in parts]
        blur = Blur.of_pooled(measurement, censuses, criteria) if len(parts) > 1 else None
        return cls(setting, measurement, exact, shared_copy(exact, measurement, criteria, blur))


def measured_on(search: Search, candidate: Candidate, *parts: Part) -> tuple[Setting, Measurement]:
    rows = np.concatenate([rows_of(search, candidate.scores, part) for part in parts])
    score = np.concatenate([score_of(candidate.scores, part) for part in parts])
    decision = np.concatenate([decisions(search, candidate, part) for part in parts])
    setting = Setting(
        search.cohort.classes,
        scores=True,
        probabilities=are_probabilities(score),
        selection_is_favourable=search.cohort.selection_is_favourable,
    )
    return setting, search.sample.take(rows).measure(decision, metrics_for(setting), score)


def audit_criteria(criteria: Criteria, goals: Sequence[Goal]) -> Criteria:
    """The goals' metrics get verdicts, against the tightest gap that was asked for."""
    judged = {
        name: Limits(ratio=goal.least)
        if goal.kind in ("ratio", "dir")
        else Limits(goal.most if goal.kind == "gap" else 0.05)
        for goal in goals
        for name in goal.metrics
    }
    return replace(criteria, judged=judged)
