"""The study against a scikit-learn loop over the same grid, on the same rows and with the same cores.

python -m benchmarks study

The loop is given its best case: it fits a model that two experiments share only once, its forest has leaves of 20
rows (with scikit-learn's default of 1 it is slower and far less accurate), and it writes no report.
"""

from itertools import product
from tempfile import TemporaryDirectory

import numpy as np
from joblib import Parallel, delayed
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, precision_recall_fscore_support, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import evenhand
from benchmarks.timing import DATA, EVENHAND, Timing, best_of, flags, process, show
from evenhand.core.options.commands import StudyOptions
from evenhand.data.splits import folds, split_cohort, strata_of
from evenhand.datasets.diabetes130 import load_length_of_stay
from evenhand.datasets.pima import load_pima
from evenhand.learn.sampling import balanced_rows

STAYS = {"outcome": "long_stay", "protected": "race", "cluster": "patient_nbr", "folds": 3, "trees": 100}
PIMA = {"outcome": "diabetes", "protected": "age", "bins": "age=35,50"}


def through_the_command(table, options):
    with TemporaryDirectory() as folder:
        table.write_csv(f"{folder}/table.csv")
        return process(*EVENHAND, "study", f"{folder}/table.csv", *flags(**options, out=f"{folder}/out"))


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


def plain_loop(table, removed):
    cohort, split = split_cohort(table, None, 0.2, StudyOptions.parsed(STAYS))
    outcome, group = cohort.outcome, cohort.attributes[0].codes
    splits = [*folds(split.train, STAYS["folds"], strata_of(cohort), cohort.cluster, 0), split]
    frame = table.drop("long_stay", "patient_nbr").fill_null("missing").to_pandas()
    learners = {
        "logistic": LogisticRegression(max_iter=1000),
        "forest": RandomForestClassifier(100, min_samples_leaf=20, random_state=0),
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


def shortfall(result, loop):
    """The most by which any experiment's AUC, and its Brier score, is worse than the loop's."""
    found = []
    for each in result["experiments"]:
        ours = each["groups"][0]["metrics"]
        theirs = loop[each["learner"], each["features"], each["sampling"], each["split"]][0]
        found.append((theirs["auc"] - ours["auc"]["value"], ours["brier"]["value"] - theirs["brier"]))
    return np.max(found, axis=0)


def timings():
    pima, stays, found = load_pima(DATA), load_length_of_stay(DATA), {}
    yield Timing("study, PIMA, command with reports", through_the_command(pima, PIMA).seconds)
    yield Timing("study, PIMA, Python", best_of(lambda: evenhand.study(pima, **PIMA), 2))
    command = through_the_command(stays, STAYS)
    python = best_of(lambda: found.update(ours=evenhand.study(stays, **STAYS).to_dict()), 1)
    loop = best_of(lambda: found.update(loop=plain_loop(stays, found["ours"]["columns"][0]["removed"])), 1)
    auc, brier = shortfall(found["ours"], found["loop"])
    baseline = "scikit-learn loop", loop
    yield Timing("study, Diabetes 130, command with reports", command.seconds, *baseline, f"{command.gigabytes:.2f} GB")
    yield Timing("study, Diabetes 130, Python", python, *baseline, f"at worst AUC {-auc:+.4f}, Brier {brier:+.4f}")


if __name__ == "__main__":
    show(timings())
