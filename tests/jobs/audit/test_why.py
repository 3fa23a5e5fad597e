import numpy as np
import pytest
from scipy.special import expit

import evenhand
from tests.support import audit, comparison

FAULTS = ("miscalibration", "ranking", "outcome_rates")


def planted(fault, rows=20_000, seed=0):
    """Group b differs from the larger group a in one way."""
    generator = np.random.default_rng(seed)
    in_b = generator.random(rows) < 0.3
    signal, noise = generator.normal(size=(2, rows))
    true = said = -1.5 + 1.2 * signal
    if fault == "miscalibration":
        said = true - 0.7 * in_b
    elif fault == "flat":
        said = np.where(in_b, -1.3 + 0.5 * signal, true)
    elif fault == "ranking":
        said = np.where(in_b, -1.5 + 1.2 * (0.4 * signal + 0.917 * noise), true)
    elif fault == "calibrated but weak":
        true = said = np.where(in_b, -1.25 + 0.5 * signal, true)
    elif fault == "outcome_rates":
        true = said = true - 0.9 * in_b
    return {"g": np.where(in_b, "b", "a"), "s": expit(said), "y": (generator.random(rows) < expit(true)).astype(int)}


def why(result, metric="tpr"):
    return next(each for each in result["why"] if each["metric"] == metric and each["values"] == ["b"])


@pytest.mark.parametrize(
    ("fault", "named"),
    [*zip(FAULTS, FAULTS, strict=True), ("flat", "miscalibration"), ("calibrated but weak", "ranking")],
)
def test_a_planted_fault_is_the_main_reason(fault, named):
    assert why(audit(planted(fault), threshold=0.35))["reasons"][0] == named


@pytest.mark.parametrize("fault", FAULTS)
def test_the_parts_add_up_to_every_gap(fault):
    result = audit(planted(fault), threshold=0.35, metric="tpr,fpr,ppv,selection_rate,f1", tolerance=0.01)
    assert result["why"]
    for each in result["why"]:
        total = sum(part["value"] for part in each["parts"].values())
        assert total == pytest.approx(comparison(result, each["metric"], "b")["difference"]["value"])


def test_the_gap_after_recalibration_is_what_refitting_each_group_leaves():
    from sklearn.linear_model import LogisticRegression

    data = planted("ranking", 60_000)
    logit, in_b = np.log(data["s"] / (1 - data["s"]))[:, None], data["g"] == "b"
    a, b = (LogisticRegression().fit(logit[rows], data["y"][rows]) for rows in (~in_b, in_b))
    # Group b gets the score that has the same risk in group a.
    fixed = np.where(in_b, expit((b.decision_function(logit) - a.intercept_) / a.coef_[0]), data["s"])
    left = comparison(audit(data | {"s": fixed}, threshold=0.3), "tpr", "b")["difference"]["value"]
    assert why(audit(data, threshold=0.3))["after_recalibration"]["value"] == pytest.approx(left, abs=0.03)


def test_the_scale_of_the_score_does_not_matter():
    data = planted("miscalibration")
    as_given, cubed = (why(audit(data | {"s": s}, capacity=0.2)) for s in (data["s"], 900 * data["s"] ** 3 - 7))
    assert as_given == cubed


def test_repeating_each_persons_row_adds_no_precision():
    data = planted("ranking", 4000) | {"id": np.arange(4000)}
    once = why(audit(data, threshold=0.3))["parts"]["ranking"]
    many = why(audit({k: np.repeat(v, 4) for k, v in data.items()}, threshold=0.3, cluster="id"))["parts"]["ranking"]
    assert many["high"] - many["low"] == pytest.approx(once["high"] - once["low"], rel=0.2)


def test_intersections_are_explained_too():
    data = planted("miscalibration") | {"h": np.arange(20_000) % 2}
    result = audit(data, threshold=0.35, protected="g,h", intersect=True)
    assert {each["reasons"][0] for each in result["why"] if len(each["values"]) == 2} == {"miscalibration"}


def test_decisions_alone_say_what_is_lacking():
    data = planted("miscalibration")
    found = why(audit(data | {"d": (data["s"] > 0.3).astype(int)}, decision="d"))
    assert found["parts"] == {}
    assert "score" in found["unexplained"]


def test_shared_parts_add_up_to_the_rounded_gap_and_not_the_exact_one():
    data = planted("miscalibration", 1500, seed=1)
    data["g"][:4] = "c"
    result = evenhand.audit(data, outcome="y", score="s", protected="g", threshold=0.3)
    found = result._found
    [exact, shared] = (
        next(c.difference.value for c in figures.evaluation.comparisons if c.metric == "tpr")
        for figures in (found.exact, found.shared)
    )
    total = sum(part.value for part in found.why.shared[0].parts.values())
    assert total == pytest.approx(shared) != pytest.approx(exact)
    assert "Why: mainly miscalibration" in result.to_html()
