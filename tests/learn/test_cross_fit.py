"""Cross-fitting, against scikit-learn's own loop."""

import numpy as np
import pytest
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB

from evenhand.data.splits import Split, folds
from evenhand.learn.cross_fit import FitSpec, Prepared, cross_fit
from evenhand.learn.execution import Fitter, LocalCores
from evenhand.learn.features import Feature, Features
from evenhand.learn.learners import from_classifier

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 1))
Y = (X[:, 0] + RANDOM.normal(size=200) > 0).astype(int)
HOLDOUT = Split(np.flatnonzero(np.arange(200) % 4), np.arange(0, 200, 4))
FOLDS = folds(HOLDOUT.train, 3, [Y], None, 0)
FEATURES = Features((Feature("x", X[:, 0]),), 200)


def proba(train, scored, weight=None):
    return GaussianNB().fit(X[train], Y[train], weight).predict_proba(X[scored])


@pytest.mark.parametrize("refit", [False, True])
def test_scores_are_out_of_fold_and_in_the_order_of_the_rows(refit):
    spec = FitSpec(from_classifier(GaussianNB()), FEATURES, Y)
    [fit] = cross_fit(Fitter(LocalCores(1)).fit, [spec], FOLDS, HOLDOUT, refit)
    splits = [[np.searchsorted(HOLDOUT.train, rows) for rows in (fold.train, fold.test)] for fold in FOLDS]
    expected = cross_val_predict(GaussianNB(), X[HOLDOUT.train], Y[HOLDOUT.train], cv=splits, method="predict_proba")
    assert fit.out_of_fold == pytest.approx(expected, abs=1e-5)
    tested = [proba(split.train, HOLDOUT.test) for split in ([HOLDOUT] if refit else FOLDS)]
    assert fit.test == pytest.approx(np.mean(tested, axis=0), abs=1e-5)


def test_variants_go_in_one_batch_and_keep_their_own_rows_and_weights():
    learner, weight, batches = from_classifier(GaussianNB()), 1 + 3.0 * Y, []
    specs = [
        FitSpec(learner, FEATURES, Y, weight=weight),
        FitSpec(learner, FEATURES, Y, prepare=lambda fold: Prepared(fold.train[::2])),
    ]

    def run(fits):
        batches.append(len(fits))
        return [fit.run() for fit in fits]

    weighted, halved = cross_fit(run, specs, FOLDS)
    assert batches == [6]
    for fold in FOLDS:
        place = np.searchsorted(HOLDOUT.train, fold.test)
        assert weighted.out_of_fold[place] == pytest.approx(proba(fold.train, fold.test, weight[fold.train]), abs=1e-5)
        assert halved.out_of_fold[place] == pytest.approx(proba(fold.train[::2], fold.test), abs=1e-5)
