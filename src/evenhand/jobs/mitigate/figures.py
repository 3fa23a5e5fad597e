"""The figures that every candidate gets, on its validation rows and on the test rows."""

from collections.abc import Sequence

from evenhand.core.arrays import Floats
from evenhand.core.options.goals import Goal
from evenhand.inference.constraints import Condition, constraint_status
from evenhand.inference.measurement import Measurement
from evenhand.inference.results import Interval, intervals
from evenhand.inference.sample import Sample
from evenhand.jobs.mitigate.result import Figures
from evenhand.metrics.definitions import AUC

MEASURED = ("accuracy", "balanced_accuracy", "f1", "tpr", "fpr", "ppv", "selection_rate", "favourable_rate")
_COMPARED = (
    "selection_ratio",
    "favourable_ratio",
    "dir",
    "selection_rate_gap",
    "tpr_gap",
    "fpr_gap",
    "odds_gap",
    "min_tpr",
)


def reported_goals(goals: Sequence[Goal]) -> list[Goal]:
    """The user's goals, and the usual measures of fairness beside them."""
    return list(({name: Goal.named(name) for name in _COMPARED} | {goal.name: goal for goal in goals}).values())


def figures_of(
    measurement: Measurement, auc: Interval, goals: Sequence[Goal], conditions: Sequence[Condition], confidence: float
) -> Figures:
    """Performance is that of all the rows, and fairness that of the worst protected column."""
    estimates = measurement.estimates
    performance = {name: intervals(each[:1].bounds())[0] for name, each in estimates.items()}
    fairness = {goal.name: constraint_status(goal, conditions, estimates, confidence).figure for goal in goals}
    return {**performance, AUC.name: auc, **fairness}


def auc_of(sample: Sample, score: Floats) -> Interval:
    return intervals(sample.as_one_group().measure(None, [AUC], score).estimates[AUC.name].bounds())[0]
