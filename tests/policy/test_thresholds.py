"""The thesis's thresholds, against its own figures and against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.metrics import precision_recall_fscore_support, roc_curve

from evenhand.inference.evaluation import sample_variance
from evenhand.metrics.ranking import Ranking
from evenhand.policy.youden import youden_interval, youden_threshold
from tests.support import audit, scored_tables


def youden_by_threshold(y, s, w):
    return {t: w[(s >= t) & (y == 1)].sum() / (w @ y) - w[(s >= t) & (y == 0)].sum() / (w @ (1 - y)) for t in set(s)}


def brute_youden(y, s, w):
    j = youden_by_threshold(y, s, w)
    return max(t for t in j if j[t] >= max(j.values()) - 1e-12)


def difference(table, decided):
    by_group = [
        precision_recall_fscore_support(
            table["y"][rows], decided[rows], average="weighted", sample_weight=table["w"][rows], zero_division=0
        )[:3]
        for rows in (table["g"] == name for name in set(table["g"]))
    ]
    return np.ptp(by_group, axis=0).mean()


def test_variances_are_the_thesis_figures():
    assert f"{sample_variance(np.array([0.6908, 0.6724])):.7f}" == "0.0001693"
    assert f"{sample_variance(np.array([0.25, 0.244, 0.239])):.4e}" == "3.0333e-05"
    assert f"{sample_variance(np.array([0.2208, 0.2343, 0.2228])):.2e}" == "5.31e-05"


@given(scored_tables(most_rows=50))
def test_thresholds_equal_brute_force(table):
    y, s, w = table["y"], table["s"], table["w"]
    sheet = audit(table, weight="w", youden_slack=0.05)["thresholds"][0]
    rows = {name: table["g"] == name for name in sorted(set(table["g"]))}
    own = [brute_youden(y[r], s[r], w[r]) for r in rows.values() if len(set(y[r])) == 2]
    everyone = [brute_youden(y, s, w), *own]
    assert [each["threshold"] for each in sheet["youden"] if each["threshold"] is not None] == everyone
    if len(own) < 2:
        return
    assert sheet["variance"] == pytest.approx(np.var(everyone, ddof=1))
    candidates = [*everyone, np.clip(np.mean(own), min(own), max(own)), np.median(own), max(own), min(own)]
    differences = np.array([difference(table, (s >= t).astype(int)) for t in candidates])
    assert [each["difference"] for each in sheet["candidates"]] == pytest.approx(differences, abs=1e-9)
    assert sheet["fairness_threshold"] == candidates[np.argmax(differences <= differences.min() + 1e-12)]
    j = youden_by_threshold(y, s, w)
    near = [t for t in j if j[t] >= max(j.values()) - 0.05 - 1e-12]
    assert sheet["search"]["difference"] == pytest.approx(min(difference(table, (s >= t).astype(int)) for t in near))


@given(scored_tables(), st.floats(0.01, 0.99))
def test_a_capacity_takes_the_largest_selection_that_fits(table, capacity):
    shares = [np.average(table["s"] >= t, weights=table["w"]) for t in table["s"]]
    best = max([0, *(share for share in shares if share <= capacity + 1e-12)])
    assert audit(table, weight="w", capacity=capacity)["rule"]["share_selected"] == pytest.approx(best)


def test_with_no_rule_the_audit_takes_youdens_threshold_and_says_so():
    table = {"y": [0, 0, 0, 1, 0, 1], "s": [0.01, 0.02, 0.03, 0.04, 0.05, 0.06], "g": list("ababab")}
    assert audit(table, threshold=None)["rule"] == {"threshold": 0.04, "source": "youden"}


def test_with_three_classes_youden_is_taken_on_the_micro_averaged_curve():
    generator = np.random.default_rng(1)
    p = softmax(generator.normal([1.5, 0, 0], 1, (600, 3)), axis=1)
    y = (generator.random((600, 1)) > p.cumsum(axis=1)).sum(axis=1)
    table = {"y": y, "g": np.arange(600) % 3, "w": np.ones(600), "p0": p[:, 0], "p1": p[:, 1], "p2": p[:, 2]}
    sheet = audit(table, score="p0,p1,p2", threshold=None)["thresholds"][0]
    fpr, tpr, thresholds = roc_curve(np.eye(3)[y].ravel(), p.ravel())
    assert sheet["youden"][0]["threshold"] == thresholds[np.argmax(tpr - fpr)]
    for each in sheet["candidates"]:
        decided = np.where(p[:, 1:].max(axis=1) >= each["threshold"], 1 + p[:, 1:].argmax(axis=1), 0)
        assert each["difference"] == pytest.approx(difference(table, decided))


def test_the_interval_of_youdens_threshold_covers_the_true_one():
    # Two normal classes with one spread cross halfway between their means.
    generator, y, covered = np.random.default_rng(0), np.arange(400) < 150, []
    for _ in range(200):
        ranking, _ = Ranking.of_rows(expit(generator.normal(y - 0.5, 1)), y)
        low, high = youden_interval(ranking, youden_threshold(ranking), 150, 250)
        covered.append(low <= 0.5 <= high)
    assert np.mean(covered) >= 0.9
