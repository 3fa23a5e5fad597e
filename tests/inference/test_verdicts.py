import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import simulations
from tests.support import audit, comparison, from_counts

CLUSTERED = {"rows_each": 6, "correlation": 0.7}
counts = st.tuples(*[st.integers(0, 300)] * 4).filter(any)


@pytest.mark.parametrize("design", [{}, {"weighted": True}, CLUSTERED], ids=["plain", "weights", "clusters"])
@pytest.mark.parametrize("cohort", [((20, 500), 0.6, 0.3, 0.4), ((11, 100), 0.9, 0.02, 0.1)], ids=["usual", "rare"])
def test_identical_groups_seldom_show_a_gap(cohort, design):
    assert simulations.false_gap_rate(200, *cohort, **design) <= 0.05


def test_the_same_simulation_shows_false_gaps_when_people_are_ignored():
    assert simulations.false_gap_rate(60, (20, 500), 0.6, 0.3, 0.4, ignore_design=True, **CLUSTERED) > 0.3


@pytest.mark.parametrize("design", [{}, CLUSTERED | {"weighted": True}], ids=["plain", "clusters and weights"])
def test_intervals_cover_the_truth(design):
    for covered in simulations.rate_coverage(1000, 30, **design).values():
        assert 0.93 <= covered <= 0.98


def test_a_15_point_gap_is_found():
    assert simulations.power(200, groups=5, reference_tpr=0.575) >= 0.9


@given(counts, counts, counts)
def test_the_shown_interval_never_contradicts_the_verdict(a, b, c):
    for each in audit(from_counts(a=a, b=b, c=c), decision="d")["comparisons"]:
        if each["verdict"] and each["shown"]["value"] is not None:
            value, low, high = each["shown"].values()
            assert (each["verdict"] == "gap") == ((low > 0 or high < 0) and abs(value) > 0.05 + 1e-9)
            assert each["verdict"] != "ok" or -0.05 - 1e-9 <= low <= high <= 0.05 + 1e-9


def test_a_gap_says_whom_it_hurts_and_how_many():
    table = from_counts(a=(800, 100, 200, 900), b=(300, 50, 200, 450))
    helped, harmed = (comparison(audit(table, decision="d", favourable=good), "tpr", "b") for good in (0, 1))
    assert (harmed["verdict"], harmed["worse_off"], harmed["rows_affected"]) == ("gap", True, 100)
    assert helped["worse_off"] is False


def test_a_sure_difference_within_the_tolerance_is_ok():
    result = audit(from_counts(a=(40000, 9, 10000, 9), b=(39000, 9, 11000, 9)), decision="d", reference="g=a")
    found = comparison(result, "tpr", "b")
    assert found["difference"]["high"] < 0
    assert found["verdict"] == "ok"


def test_a_group_with_no_positives_is_unclear_and_left_out_of_the_spread():
    result = audit(from_counts(a=(80, 10, 20, 90), b=(0, 5, 0, 45), c=(30, 5, 20, 45)), decision="d")
    assert comparison(result, "tpr", "b")["verdict"] == "unclear"
    spread = next(each for each in result["spread"] if each["metric"] == "tpr")
    assert spread["left_out"] == [["b"]]
    assert (spread["range"], spread["variance"]) == pytest.approx((0.2, 0.02))


@pytest.mark.parametrize("reference", ["a", "b"])
def test_without_outcomes_the_ratio_is_judged_whichever_the_reference(reference):
    table = from_counts(a=(500, 0, 500, 0), b=(350, 0, 650, 0))
    result = audit(table, outcome=None, decision="d", reference={"g": reference})
    judged = [each for each in result["comparisons"] if each["verdict"]]
    assert [(each["metric"], each["verdict"]) for each in judged] == [("favourable_rate", "gap")]
    assert judged[0]["ratio"]["value"] == pytest.approx(0.7 if reference == "a" else 1 / 0.7)
