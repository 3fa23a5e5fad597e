import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from fairlearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

import evenhand
from evenhand.estimators import GroupThresholds

x, noise, weight = np.random.default_rng(0).random((3, 600))
X = pd.DataFrame({"x": x * (1 + np.arange(600) % 3), "g": np.arange(600) % 3})
y = pd.Series(1 * (noise < x))
FAIRLEARN = {
    "recall_gap": lambda *both, **rest: -metrics.true_positive_rate_difference(*both, **rest),
    "odds_gap": lambda *both, **rest: -metrics.equalized_odds_difference(*both, **rest),
    "favourable_ratio": metrics.demographic_parity_ratio,
    "min_sensitivity": metrics.recall_score_group_min,
}


@pytest.mark.parametrize("name", FAIRLEARN)
def test_it_equals_fairlearn_by_column_and_by_routing(name):
    model, folds, expected = LogisticRegression(), KFold(2), []
    for train, test in folds.split(X):
        y_pred = model.fit(X.iloc[train], y[train]).predict(X.iloc[test])
        expected.append(FAIRLEARN[name](y[test], y_pred, sensitive_features=X["g"][test]))
    by_column = pickle.loads(pickle.dumps(evenhand.scorer(name, protected="g")))
    assert cross_val_score(model, X, y, cv=folds, scoring=by_column) == pytest.approx(expected)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = {"scoring": evenhand.scorer(name), "cv": folds}
        groups = {"sensitive_features": X["g"].map("abc".__getitem__)}
        assert cross_val_score(model, X, y, **routed, params=groups) == pytest.approx(expected)
        search = GridSearchCV(model, {"C": [1.0]}, **routed).fit(X, y, **groups)
    assert search.best_score_ == pytest.approx(np.mean(expected))


def test_weights_labels_and_a_rule_that_reads_the_groups():
    labels = y.map({0: "well", 1: "ill"})
    model = GroupThresholds(goal="tpr_gap<=0.2", pos_label="ill").fit(X, labels, protected=X["g"])
    y_pred = model.predict(X, protected=X["g"]) == "ill"
    expected = FAIRLEARN["recall_gap"](y, y_pred, sensitive_features=X["g"], sample_weight=weight)
    scorer = evenhand.scorer("tpr_gap", protected="g", positive="ill")
    assert scorer(model, X, labels, sample_weight=weight) == pytest.approx(expected)


def test_mistakes_are_named():
    model = LogisticRegression().fit(X, y)
    for call, message in [
        (lambda: evenhand.scorer("trp_gap"), "Did you mean 'tpr_gap'"),
        (lambda: evenhand.scorer("tpr"), "has no 'tpr'"),
        (lambda: evenhand.scorer("tpr_gap")(model, X, y), "enable_metadata_routing"),
        (lambda: evenhand.scorer("tpr_gap")(model, X, y, sensitive_features=["a"] * 600), "undefined"),
    ]:
        with pytest.raises(evenhand.EvenhandError, match=message):
            call()
