import numpy as np
import pytest
from scipy.special import expit

from tests.planted import gap
from tests.support import audit, comparison

FAULTS = ("miscalibration", "ranking", "outcome_rates")


def why(result, metric="tpr"):
    return next(each for each in result["why"] if each["metric"] == metric)


@pytest.mark.parametrize(
    ("fault", "named"),
    [*zip(FAULTS, FAULTS, strict=True), ("flat", "miscalibration"), ("calibrated but weak", "ranking")],
)
def test_a_planted_fault_is_the_main_reason(fault, named):
    assert why(audit(gap(fault), threshold=0.35))["reasons"][0] == named


@pytest.mark.parametrize("fault", FAULTS)
def test_the_parts_add_up_to_every_gap(fault):
    result = audit(gap(fault), threshold=0.35, metric="tpr,fpr,ppv,selection_rate,f1", tolerance=0.01)
    assert result["why"]
    for each, finding in zip(result["why"], result["findings"], strict=True):
        total = sum(part["value"] for part in each["parts"].values())
        assert total == pytest.approx(finding["difference"]["value"])


def test_the_gap_after_recalibration_is_what_refitting_each_group_leaves():
    from sklearn.linear_model import LogisticRegression

    data = gap("ranking", 60_000)
    logit, in_b = np.log(data["s"] / (1 - data["s"]))[:, None], data["g"] == "b"
    a, b = (LogisticRegression().fit(logit[rows], data["y"][rows]) for rows in (~in_b, in_b))
    # Group b gets the score that has the same risk in group a.
    fixed = np.where(in_b, expit((b.decision_function(logit) - a.intercept_) / a.coef_[0]), data["s"])
    left = comparison(audit(data | {"s": fixed}, threshold=0.3), "tpr", "b")["difference"]["value"]
    assert why(audit(data, threshold=0.3))["after_recalibration"]["value"] == pytest.approx(left, abs=0.03)


def test_the_scale_of_the_score_does_not_matter():
    data = gap("miscalibration")
    as_given, cubed = (why(audit(data | {"s": s}, capacity=0.2)) for s in (data["s"], 900 * data["s"] ** 3 - 7))
    assert as_given | {"threshold": 0} == cubed | {"threshold": 0}


def test_repeating_each_persons_row_adds_no_precision():
    data = gap("ranking", 4000) | {"id": np.arange(4000)}
    once = why(audit(data, threshold=0.3))["parts"]["ranking"]
    many = why(audit({k: np.repeat(v, 4) for k, v in data.items()}, threshold=0.3, cluster="id"))["parts"]["ranking"]
    assert many["high"] - many["low"] == pytest.approx(once["high"] - once["low"], rel=0.2)


def test_intersections_are_explained_too():
    data = gap("miscalibration") | {"h": np.arange(20_000) % 2}
    result = audit(data, threshold=0.35, protected="g,h", intersect=True)
    assert {each["reasons"][0] for each in result["why"] if len(each["values"]) == 2} == {"miscalibration"}


def test_decisions_alone_say_what_is_lacking():
    data = gap("miscalibration")
    found = why(audit(data | {"d": (data["s"] > 0.3).astype(int)}, decision="d"))
    assert found["parts"] == {}
    assert "score" in found["unexplained"]
