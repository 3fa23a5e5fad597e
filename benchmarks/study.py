"""The study against a scikit-learn loop over the same grid, on the same rows and with the same cores.

python -m benchmarks.study [--default-forest]

The loop is given its best case: it fits a model that two experiments share only once, its forest has leaves of 20
rows (with scikit-learn's default of 1 it is slower and far less accurate), and it writes no report.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, precision_recall_fscore_support, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import evenhand
from evenhand.core.options.study import StudyOptions
from evenhand.data.held_out import split_cohort
from evenhand.data.splits import folds, strata_of
from evenhand.datasets.diabetes130 import load_length_of_stay
from evenhand.datasets.pima import load_pima
from evenhand.learn.sampling import balanced_rows

DATA = Path(os.environ.get("EVENHAND_DATA", Path(__file__).parents[2] / "shared" / "data"))
STAYS = {"outcome": "long_stay", "protected": "race", "cluster": "patient_nbr", "folds": 3, "trees": 100}
PIMA = {"outcome": "diabetes", "protected": "age", "bins": "age=35,50"}


def timed(label, function, *arguments, **options):
    start = time.perf_counter()
    found = function(*arguments, **options)
    seconds = time.perf_counter() - start
    print(f"{label}: {seconds:.1f} s", flush=True)
    return found, seconds


def through_the_command(table, options):
    with TemporaryDirectory() as folder:
        table.write_csv(f"{folder}/table.csv")
        flags = [f"--{name}={value}" for name, value in options.items()]
        command = [sys.executable, "-m", "evenhand", "study", "table.csv", *flags, "--out=out", "--json"]
        return json.loads(subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout)


def fit_and_score(classifier, columns, outcome, train, test):
    encoder = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
        sparse_threshold=0 if isinstance(classifier, RandomForestClassifier) else 1,  # The faster form for each.
    )
    model = make_pipeline(encoder, classifier).fit(columns.iloc[train], outcome[train])
    return model.predict_proba(columns.iloc[test])[:, 1]


def figures(outcome, score):
    performance = precision_recall_fscore_support(outcome, score >= 0.5, average="weighted", zero_division=0)
    return {"auc": roc_auc_score(outcome, score), "brier": brier_score_loss(outcome, score), "rest": performance}


def plain_loop(table, removed, leaf):
    cohort, split = split_cohort(table, None, 0.2, StudyOptions.parsed(STAYS))
    outcome, group = cohort.outcome, cohort.attributes[0].codes
    splits = [*folds(split.train, STAYS["folds"], strata_of(cohort), cohort.cluster, 0), split]
    frame = table.drop("long_stay", "patient_nbr").fill_null("missing").to_pandas()
    learners = {
        "logistic": LogisticRegression(max_iter=1000),
        "forest": RandomForestClassifier(100, min_samples_leaf=leaf, random_state=0),
        "xgboost": XGBClassifier(n_estimators=100, learning_rate=0.1, n_jobs=1),
    }
    train = {"none": [s.train for s in splits], "balanced": [balanced_rows(s.train, group, outcome, 0) for s in splits]}
    grid = list(product(learners, set(map(tuple, removed.values())), train, range(len(splits))))
    fits = (
        delayed(fit_and_score)(learners[name], frame.drop(columns=list(out)), outcome, train[how][i], splits[i].test)
        for name, out, how, i in grid
    )
    scores, found = dict(zip(grid, Parallel(-1)(fits), strict=True)), {}
    for name, features, how in product(learners, removed, train):
        for label, parts in (("cv", range(len(splits) - 1)), ("test", [len(splits) - 1])):
            rows = np.concatenate([splits[i].test for i in parts])
            score = np.concatenate([scores[name, tuple(removed[features]), how, i] for i in parts])
            masks = [slice(None), *(group[rows] == each for each in np.unique(group))]
            found[name, features, how, label] = [figures(outcome[rows][mask], score[mask]) for mask in masks]
    return found


def compare_quality(result, loop):
    rows = []
    for each in result["experiments"]:
        ours = each["groups"][0]["metrics"]
        theirs = loop[each["learner"], each["features"], each["sampling"], each["split"]][0]
        shortfall = theirs["auc"] - ours["auc"]["value"], ours["brier"]["value"] - theirs["brier"]
        rows.append((each["learner"], *shortfall))
    print("How much worse than the loop's, over the experiments (negative is better):")
    print(pd.DataFrame(rows, columns=["learner", "auc", "brier"]).groupby("learner").agg(["mean", "max"]).round(4))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--default-forest", action="store_true", help="Give the loop scikit-learn's default forest.")
    leaf = 1 if parser.parse_args().default_forest else 20
    pima, stays = load_pima(DATA), load_length_of_stay(DATA)
    timed("PIMA, command with reports", through_the_command, pima, PIMA)
    timed("PIMA, Python", evenhand.study, pima, **PIMA)
    result, command = timed("Diabetes 130, command with reports", through_the_command, stays, STAYS)
    unit = 1 if sys.platform == "darwin" else 1024
    print(f"  peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit / 1e9:.2f} GB")
    _, python = timed("Diabetes 130, Python", evenhand.study, stays, **STAYS)
    loop, plain = timed("Diabetes 130, scikit-learn loop", plain_loop, stays, result["columns"][0]["removed"], leaf)
    print(f"  {plain / command:.1f} times the command, {plain / python:.1f} times the Python call")
    compare_quality(result, loop)


if __name__ == "__main__":
    main()
