"""Point values against scikit-learn and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit, softmax
from sklearn import metrics as sk

from tests.support import audit, group, scored_tables


def expected_metrics(y, s, w, threshold):
    d, by = (s >= threshold).astype(int), {"sample_weight": w}
    undefined, averaged = {"zero_division": np.nan, **by}, {"average": "weighted", "zero_division": 0, **by}
    both = len(set(y)) == 2
    return {
        "base_rate": np.average(y, weights=w),
        "selection_rate": np.average(d, weights=w),
        "tpr": sk.recall_score(y, d, **undefined),
        "fnr": 1 - sk.recall_score(y, d, **undefined),
        "tnr": sk.recall_score(1 - y, 1 - d, **undefined),
        "fpr": 1 - sk.recall_score(1 - y, 1 - d, **undefined),
        "ppv": sk.precision_score(y, d, **undefined),
        "npv": sk.precision_score(1 - y, 1 - d, **undefined),
        "f1": sk.f1_score(y, d, **undefined),
        "accuracy": sk.accuracy_score(y, d, **by),
        "precision_weighted": sk.precision_score(y, d, **averaged),
        "recall_weighted": sk.recall_score(y, d, **averaged),
        "f1_weighted": sk.f1_score(y, d, **averaged),
        "balanced_accuracy": sk.balanced_accuracy_score(y, d, **by) if both else np.nan,
        "auc": sk.roc_auc_score(y, s, **by) if both else np.nan,
        "auprc": sk.average_precision_score(y, s, **by) if both else np.nan,
        "brier": sk.brier_score_loss(y, s, pos_label=1, **by),
        "observed_over_expected": (w @ y) / (w @ s) if s.any() else np.nan,
        "net_benefit": np.average(d * (y - (1 - y) * threshold / (1 - threshold)), weights=w),
    }


def assert_metrics(found, expected):
    for name, value in expected.items():
        wanted = None if np.isnan(value) else pytest.approx(value, abs=1e-9)
        assert found["metrics"][name]["value"] == wanted, name


@given(scored_tables(), st.sampled_from([0.2, 0.5, 0.9]), st.data())
def test_values_equal_scikit_learn_with_ties_and_weights(table, threshold, data):
    result = audit(table, protected="g,h", intersect=True, weight="w", threshold=threshold)
    for found in (result["groups"][0], data.draw(st.sampled_from(result["groups"][1:]))):
        rows = np.ones(len(table["y"]), dtype=bool)
        for name, value in zip(found["attributes"], found["values"], strict=True):
            rows &= table[name] == value
        assert found["n"] == rows.sum()
        assert_metrics(found, expected_metrics(table["y"][rows], table["s"][rows], table["w"][rows], threshold))


@pytest.mark.parametrize("rows", [200, 20_000])
def test_the_calibration_slope_is_a_weighted_logistic_regression(rows):
    generator = np.random.default_rng(rows)
    s, w = generator.beta(2, 4, rows), generator.uniform(0.5, 3, rows)
    y = (generator.random(rows) < s**1.3).astype(int)
    fit = sm.GLM(y, sm.add_constant(logit(s)), family=sm.families.Binomial(), var_weights=w).fit(tol=1e-13)
    result = audit({"y": y, "s": s, "w": w, "g": np.arange(rows) % 2}, weight="w")
    assert_metrics(group(result), {"calibration_slope": fit.params[1]})


def test_a_score_that_is_no_probability_gets_no_calibration():
    result = audit({"y": [0, 1, 0, 1], "s": [2, 9, 4, 3], "g": list("aabb")}, threshold=4)
    assert {"auc", "brier"} & set(group(result)["metrics"]) == {"auc"}


@pytest.mark.parametrize("seed", range(3))
def test_three_classes_equal_scikit_learn(seed):
    generator, names = np.random.default_rng(seed), np.array(["high", "low", "normal"])
    p, w = softmax(generator.normal(size=(300, 3)).round(1), axis=1), generator.uniform(0.2, 3, 300)
    y = (generator.random((300, 1)) > p.cumsum(axis=1)).sum(axis=1)
    table = {"y": names[y], "w": w, "g": np.arange(300) % 2} | {f"p_{n}": p[:, i] for i, n in enumerate(names)}
    d, by = p.argmax(axis=1), {"sample_weight": w}
    of_decisions = {
        "accuracy": sk.accuracy_score(y, d, **by),
        "balanced_accuracy": sk.balanced_accuracy_score(y, d, **by),
        "precision_weighted": sk.precision_score(y, d, average="weighted", **by),
        "f1_weighted": sk.f1_score(y, d, average="weighted", **by),
        "tpr[low]": sk.recall_score(y, d, average=None, **by)[1],
    }
    of_scores = {
        "auc": sk.roc_auc_score(y, p, multi_class="ovr", average="weighted", **by),
        "auc_micro": sk.roc_auc_score(y, p, multi_class="ovr", average="micro", **by),
    }
    # The columns are given out of order: their names match them to the classes.
    scored = audit(table, score="p_normal,p_high,p_low", threshold=None, weight="w")
    assert_metrics(group(scored), of_decisions | of_scores)
    assert_metrics(group(audit(table | {"d": names[d]}, decision="d", weight="w")), of_decisions)
