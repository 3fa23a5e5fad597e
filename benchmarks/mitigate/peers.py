"""How often each toolkit misses a goal on test rows, and what it reaches at the same gap.

python -m benchmarks.mitigate.peers [--splits 20] [--reduction-splits 2] [--cohorts adult,compas] [--log FILE]

Everybody has the same learner and the same training rows. The other toolkits' post-processing gets the model of
evenhand's first fold, and the third of the training rows that it did not learn from.
"""

import argparse
import warnings
from dataclasses import replace
from itertools import compress, product
from pathlib import Path

import numpy as np
from scipy.special import ndtr

from benchmarks.mitigate import toolkits
from benchmarks.mitigate.cohorts import COHORTS, arrays_of, start_search
from benchmarks.mitigate.log import add_to_log, read_log
from benchmarks.mitigate.standings import print_standings
from evenhand.jobs.mitigate.candidates import gather
from evenhand.policy.choice import choose
from evenhand.remedies.search import remedies_for

LIMITS = (0.05, 0.1)
USES = ("direct", "inferred")


def figures(goal, decision, rows):
    """Computed here, by none of the toolkits."""
    rates = [np.bincount(rows.group[own], decision[own]) / np.bincount(rows.group[own]) for own in _among(goal, rows)]
    balanced = (decision[rows.outcome == 1].mean() + 1 - decision[rows.outcome == 0].mean()) / 2
    return {"gap": float(np.ptp(rates, axis=1).max()), "objective": float(balanced)}


def chance_miss(goal, limit, decision, rows):
    """How often these test rows would fail a rule that has no gap at all."""
    chance = 0
    for own in _among(goal, rows):
        variance = decision[own].var() / np.bincount(rows.group[own])
        chance += ndtr(-limit / np.sqrt(variance[:, None] + variance))[~np.eye(len(variance), dtype=bool)].sum()
    return float(chance)


def _among(goal, rows):
    positive = rows.outcome == 1
    return {"selection_rate_gap": [positive | True], "tpr_gap": [positive], "odds_gap": [positive, ~positive]}[goal]


def scored_for_peers(search):
    """The first fold's held-out rows, and the test rows."""
    group = search.cohort.attributes[0].codes.astype(int)
    [estimate] = search.scores([search.spec(search.learners[0], target=group, classes=group.max() + 1)])
    for rows in (search.folds[0].test, search.split.test):
        score, chances = (
            each.scorer.predictors[0].scores(search.inputs, rows) for each in (*search.unmitigated, estimate)
        )
        yield toolkits.Scored(score[:, 1], search.sample.outcome[rows].astype(int), group[rows], chances)


def ours(search, goal, limit, test):
    """One search serves both uses of the attribute: the stricter one chooses among fewer candidates."""
    options = replace(
        search.options, goal=(f"{goal}<={limit}",), attribute_use="direct", remedies=("group-thresholds", "steer")
    )
    candidates = gather(replace(search, options=options), remedies_for(options))
    assessments = [each.assessment for each in candidates.entries]
    decided = [entry.decisions["test"] for entry in candidates.entries]
    points = [
        [own.statuses[0].unfairness, own.objective[0], *figures(goal, decision, test).values()]
        for own, decision in zip(assessments, decided, strict=True)
    ]
    for use in USES:
        allowed = (
            np.array([use == "direct" or each.attribute_use != "direct" for each in candidates.entries])
            & candidates.offered
        )
        choice = choose(assessments, allowed, candidates.search.safety_margin)
        yield (
            ("evenhand", use),
            {
                **dict(zip(("gap", "objective"), points[choice.chosen][2:], strict=True)),
                "basis": choice.basis,
                "front": list(compress(points, allowed)),
                "chance_miss": chance_miss(goal, limit, decided[candidates.unmitigated], test),
            },
        )


def reduction(search):
    """It reads no group when it decides. Only the tighter limit is run."""
    (matrix, train, outcome, group), test = arrays_of(search), search.split.test
    for goal in toolkits.NAMES:
        found = toolkits.exponentiated_gradient(goal, LIMITS[0], search.learners[0], matrix, train, outcome, group)
        decision = np.asarray(found.predict(test[:, None], random_state=0))
        about = {"goal": goal, "limit": LIMITS[0], "toolkit": "ExponentiatedGradient", "use": "inferred"}
        yield about | figures(goal, decision, toolkits.Scored(None, outcome[test], group[test]))


def post_processing(search):
    held_out, test = scored_for_peers(search)
    for goal in toolkits.NAMES:
        oxon = {use: list(toolkits.oxon_fair(goal, LIMITS, held_out, test, use == "inferred")) for use in USES}
        for index, limit in enumerate(LIMITS):
            theirs = {("OxonFair", use): each[index] for use, each in oxon.items()}
            theirs["ThresholdOptimizer", "direct"] = toolkits.threshold_optimizer(goal, limit, held_out, test)
            theirs["error-parity", "direct"] = toolkits.error_parity(goal, limit, held_out, test)
            found = {key: figures(goal, each, test) for key, each in theirs.items() if each is not None}
            found |= dict(ours(search, goal, limit, test))
            for (toolkit, use), each in found.items():
                yield {"goal": goal, "limit": limit, "toolkit": toolkit, "use": use, **each}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--reduction-splits", type=int, default=2, help="ExponentiatedGradient takes the most time.")
    parser.add_argument("--cohorts", default=",".join(COHORTS))
    parser.add_argument(
        "--log", type=Path, help="Results are added to this file as they come, and a run resumes from it."
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    records = read_log(arguments.log)
    for toolkit, run, splits in (
        ("evenhand", post_processing, arguments.splits),
        ("ExponentiatedGradient", reduction, min(arguments.splits, arguments.reduction_splits)),
    ):
        for seed, name, grouping in product(range(splits), arguments.cohorts.split(","), ("two", "many")):
            about = {"cohort": name, "groups": grouping, "seed": seed}
            if not any((about | {"toolkit": toolkit}).items() <= each.items() for each in records):
                records += add_to_log(arguments.log, [about | each for each in run(start_search(name, grouping, seed))])
    print_standings(records)


if __name__ == "__main__":
    main()
