"""The goals that can be set: each metric that a decision rule can move has a gap, and most have a floor."""

from collections.abc import Iterable

from evenhand.core.errors import EvenhandError
from evenhand.core.options.goals import SPECIAL, Goal, no_such_goal
from evenhand.measure.counts import Counts
from evenhand.measure.metrics import ScoreMetric, Setting, metrics_for


def check_goal_names(goals: Iterable[Goal]) -> None:
    metrics = [m for m in metrics_for(Setting(("0", "1"))) if not isinstance(m, ScoreMetric) and m.higher != "neither"]
    # An error rate is zero for flawless decisions, so a floor under it would ask for mistakes.
    flawless = Counts.of(tp=1, fp=0, fn=0, tn=1)
    names = [*(f"{m.name}_gap" for m in metrics), *(f"min_{m.name}" for m in metrics if m(flawless) != 0), *SPECIAL]
    for goal in goals:
        if goal.name not in names:
            raise EvenhandError(f"--goal {no_such_goal(goal.name, names)}.")
