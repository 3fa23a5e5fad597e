"""How far a rule that was fitted to out-of-fold scores drifts on the average of the folds' models.

python -m benchmarks.mitigate.drift [--splits 3]

Both are applied to the same test rows, so the test rows' own sampling error cancels.
"""

import argparse
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl

from benchmarks.mitigate.cohorts import COHORTS, start_search
from benchmarks.mitigate.log import print_table
from evenhand.policy.group_thresholds import group_thresholds


def drift(search):
    """The gap under the average, less the mean gap under one fold's model, in validation standard errors."""
    [scores], test, train = search.unmitigated, search.split.test, search.split.train
    problem = search.problem(train)
    [found] = group_thresholds(problem, scores.score)
    [condition], cell = problem.conditions, search.sample.grouping.cell
    among = test[search.sample.outcome[test] == 1] if condition.metric.name == "tpr" else test

    def apart(score):
        rates = np.bincount(cell[among], score >= found.by_cell[cell[among]]) / np.bincount(cell[among])
        return rates[0] - rates[1]

    each = np.array([predictor.scores(search.inputs, among)[:, 1] for predictor in scores.scorer.predictors])
    fitted = problem.measure((scores.score >= found.by_cell[cell[train]]).view(np.uint8)).estimates[
        condition.metric.name
    ]
    moved = apart(each.mean(axis=0)) - np.mean([apart(own) for own in each])
    return moved * np.sign(fitted.value[1] - fitted.value[2]) / np.sqrt(fitted.variance[1:].sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=3)
    rows = []
    for name, folds, seed in product(COHORTS, (3, 5), range(parser.parse_args().splits)):
        search = start_search(name, "two", seed, folds)
        for goal in ("selection_rate_gap<=0.05", "tpr_gap<=0.05"):
            moved = drift(replace(search, options=replace(search.options, goal=(goal,))))
            rows.append({"cohort": name, "folds": folds, "goal": goal, "drift": moved})
    by_setting = pl.DataFrame(rows).group_by("cohort", "folds", "goal", maintain_order=True)
    print_table(by_setting.agg(mean=pl.mean("drift"), largest=pl.col("drift").abs().max()))


if __name__ == "__main__":
    main()
