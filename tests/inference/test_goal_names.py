"""Goals take their names from the metrics."""

import pytest

import evenhand
from evenhand.core.options.commands import MitigateOptions
from evenhand.estimators import GroupThresholds
from evenhand.metrics import definitions as metrics
from tests.mitigations import cohort, scored


@pytest.mark.parametrize(
    ("goal", "words"),
    [
        ("trp_gap<=0.05", "goal= has no 'trp_gap'. Did you mean 'tpr_gap'"),
        ("tpr_gpa<=0.05", "Did you mean 'tpr_gap'"),
        ("favorable_ratio>=0.8", "Did you mean 'favourable_ratio'"),
        *((goal, "has no .* Goals look like") for goal in ("min_fpr>=0.1", "auc_gap<=0.1", "base_rate_gap<=0.1", "x")),
    ],
)
def test_an_unknown_goal_is_refused_before_any_data_is_read(goal, words):
    with pytest.raises(evenhand.EvenhandError, match=words):
        evenhand.mitigate("absent.csv", outcome="y", protected="g", goal=goal)
    with pytest.raises(evenhand.EvenhandError, match=words):
        GroupThresholds(goal=goal).fit(None, None)


def test_a_metric_that_is_added_in_one_file_is_a_goal(monkeypatch):
    added = metrics.Rate("found", "Found", lambda c: c.tp, lambda c: c.total, "more selected")
    monkeypatch.setattr(metrics, "PERFORMANCE", (*metrics.PERFORMANCE, added))
    result = scored(cohort(), goal="found_gap<=0.05")
    assert result.candidates.filter(id=result.chosen)["validation_found_gap"][0] <= 0.05


def test_a_metric_may_go_by_its_other_names():
    def parsed(goal, maximize):
        return MitigateOptions.parsed(
            {"outcome": "y", "protected": "g", "capacity": 0.2, "goal": goal, "maximize": maximize}
        )

    aliased = parsed("Recall_gap<=0.05,min_sensitivity>=0.7,specificity_gap<=0.1,min_precision>=0.2", "recall")
    assert aliased == parsed("tpr_gap<=0.05,min_tpr>=0.7,tnr_gap<=0.1,min_ppv>=0.2", "tpr")
    assert parsed("recall_weighted_gap<=0.1", None).goals[0].metrics == ("recall_weighted",)
