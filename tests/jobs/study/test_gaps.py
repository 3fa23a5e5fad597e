"""The study asks the audit's questions of its most accurate learner."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit

import evenhand
from evenhand.learn.fit import Fit
from tests.jobs.study.studies import study

pytestmark = pytest.mark.usefixtures("blank_charts")


def cohort(rows, seed, bias=1.5):
    """The outcome is rare, and the input understates the risk of group b by `bias`."""
    random = np.random.default_rng(seed)
    g, x = random.choice(["a", "b", "c"], rows), random.normal(size=rows)
    columns = {"g": g, "x": x - bias * (g == "b"), "y": random.random(rows) < expit(x - 2.5)}
    return pl.DataFrame(columns | {"w": random.uniform(1, 9, rows), "patient_id": np.arange(rows) // 2 + rows * seed})


def studied(test, **options):
    return study(cohort(3000, 0), test=test, features="x", drop="g", learners="logistic", **options)


@pytest.mark.parametrize(
    "options",
    [{}, {"favourable": "false", "reference": "g=c", "weight": "w"}, {"tolerance": 0.35, "min_ratio": 0.15}],
)
def test_the_gaps_are_an_audits_findings_in_its_words(options):
    test = cohort(6000, 1)
    result = studied(test, **options)
    record, [fits] = result.to_dict(), result._run._fitted
    scored = test.with_columns(score=next(iter(fits.fits.values())).test[:, 1])
    threshold = record["audit"]["rule"]["threshold"]
    audit = evenhand.audit(scored, outcome="y", protected="g", score="score", threshold=threshold, **options)
    assert threshold == record["thresholds"][0]["youden"][0]["threshold"] < 0.3
    assert len(result.gaps) > 0
    assert_frame_equal(result.gaps, audit.findings)
    assert (record["gaps"], record["audit"]["limits"]) == (audit.to_dict()["findings"], audit.to_dict()["limits"])
    assert result.screen()[1] == audit.screen()[0]
    assert audit.screen()[0].text in result.to_html()
    assert "3,000 rows from 1,500 people" in repr(result)
    assert ("counts are of the sample" in repr(result)) == ("weight" in options)


def test_too_few_test_rows_are_never_an_all_clear():
    text = repr(studied(cohort(300, 1, bias=0)))
    assert "Cannot tell" in text
    assert "This is not an all-clear" in text


def test_wide_limits_can_be_met():
    result = studied(cohort(9000, 1, bias=0), tolerance=0.3, min_ratio=0.3)
    assert (result.to_dict()["audit"]["verdict"], len(result.gaps)) == ("ok", 0)


def test_a_reference_that_the_test_rows_cannot_show_is_refused_before_any_fit(monkeypatch):
    monkeypatch.setattr(Fit, "run", None)
    with pytest.raises(evenhand.EvenhandError, match="In the test rows: The reference group 'c'"):
        studied(cohort(300, 1).filter(pl.col("g") != "c"), reference="g=c")
