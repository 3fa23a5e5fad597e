"""The speed of the searches, beside OxonFair's and Fairlearn's.

python -m benchmarks.mitigate.speed [thresholds] [steering] [commands]
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

import evenhand
from benchmarks.mitigate import toolkits
from benchmarks.mitigate.cohorts import adult, arrays_of, start_search
from benchmarks.timing import EVENHAND, Timing, best_of, flags, process, show
from evenhand.core.options.goals import parse_goal
from evenhand.datasets.demo import demo_cohort
from evenhand.inference.sample import Sample
from evenhand.learn.learners import built_in
from evenhand.metrics.grouping import Attribute
from evenhand.policy.choice import SafetyMargin
from evenhand.policy.goal_variants import GoalVariant
from evenhand.policy.group_thresholds import group_thresholds
from evenhand.policy.problem import Problem


def scored(rows, groups):
    random = np.random.default_rng(0)
    group = random.integers(groups, size=rows)
    score = random.beta(2 + 2 * group / groups, 4)
    return toolkits.Scored(score, (random.random(rows) < score).astype(int), group)


def our_thresholds(rows, goal, goal_variants):
    """From raw arrays, sorting included."""
    attribute = Attribute("group", tuple(map(str, range(rows.group.max() + 1))), rows.group)
    problem = Problem(Sample.of([attribute], rows.outcome), (parse_goal(f"{goal}<=0.05"),))
    return list(group_thresholds(problem, rows.score, goal_variants))


def their_thresholds(rows, goal):
    return next(toolkits.oxon_fair(goal, [0.05], rows, toolkits.Scored(*(each[:10] for each in rows[:3]))))


def thresholds():
    for size, groups, goal in [
        (10_000, 2, "tpr_gap"),
        (10_000, 2, "odds_gap"),
        (1_000_000, 2, "tpr_gap"),
        (10_000, 5, "tpr_gap"),
    ]:
        rows, job = scored(size, groups), f"group thresholds, {goal}, {groups} groups, {size:,} rows"
        theirs = best_of(partial(their_thresholds, rows, goal), 1 if groups > 2 or size > 10_000 else 5)
        yield Timing(job, best_of(partial(our_thresholds, rows, goal, [GoalVariant()])), "OxonFair", theirs)
        front = SafetyMargin().goal_variants(size)
        yield Timing(
            f"the same, a front of {len(front)} searches",
            best_of(partial(our_thresholds, rows, goal, front)),
            "OxonFair",
            theirs,
        )
    rows = scored(1_000_000, 50)
    for goal in ("tpr_gap", "selection_rate_gap"):
        seconds = best_of(partial(our_thresholds, rows, goal, [GoalVariant()]))
        yield Timing(f"group thresholds, {goal}, 50 groups, 1,000,000 rows", seconds)


def steering():
    """Ours is the whole Python call, with its reference model and its test figures. Theirs gets an encoded matrix."""
    search, learner = start_search("adult", "two", seed=0), built_in("xgboost")
    train = search.split.train
    options = {"outcome": "y", "protected": "two", "drop": "many", "test_share": 2 / 3, "folds": 3, "jobs": 1}
    for goal in ("selection_rate_gap", "tpr_gap"):
        ours = partial(
            evenhand.mitigate, adult(), goal=f"{goal}<=0.05", learners="xgboost", remedies="steer", **options
        )
        theirs = partial(toolkits.exponentiated_gradient, goal, 0.05, learner, *arrays_of(search))
        with threadpool_limits(1):
            job = f"a steering front, {goal}, Adult, {len(train):,} rows, 3 folds"
            yield Timing(job, best_of(ours, 1), "one ExponentiatedGradient fit", best_of(theirs, 1), "one core each")


def commands():
    common = {"outcome": "readmitted", "protected": "insurance", "goal": "tpr_gap<=0.1"}
    scores = {"score": "risk", "attribute_use": "direct", "remedies": "group-thresholds"}
    with TemporaryDirectory() as folder:
        data, out = Path(folder, "cohort.csv"), Path(folder, "out")
        for rows, job, options in [
            (1_000_000, "--score, group thresholds", scores),
            (20_000, "--score, group thresholds", scores),
            (20_000, "with every default: 3 learners, 5 folds", {"drop": "risk"}),
        ]:
            demo_cohort(rows).write_csv(data)
            ran = process(*EVENHAND, "mitigate", data, *flags(**common, **options, out=out))
            yield Timing(
                f"`mitigate` {job}, {rows:,} rows", ran.seconds, note=f"{ran.gigabytes:.1f} GB, with the report"
            )
        demo_cohort(200_000).write_csv(data)
        ran = process(*EVENHAND, "predict", out, data, "--out", Path(folder, "decisions.csv"))
        yield Timing("`predict` with that model, 200,000 rows", ran.seconds, note=f"{ran.gigabytes:.1f} GB")


PARTS = {"thresholds": thresholds, "steering": steering, "commands": commands}


def timings(parts=PARTS):
    for name in parts:
        yield from PARTS[name]()


if __name__ == "__main__":
    show(timings(sys.argv[1:] or PARTS))
