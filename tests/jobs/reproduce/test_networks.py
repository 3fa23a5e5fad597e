"""The second paper's experiments, cut short."""

import pytest
from scipy.stats import binomtest

import evenhand
from evenhand import EvenhandError
from evenhand.jobs.reproduce.networks.claims import by_count, by_sign

SHORT = {"repeats": 1, "jobs": 1, "device": "cpu"}


def ours(result):
    return dict(result.figures.select("name", "ours").iter_rows())


def test_adult_has_the_papers_rows_and_label_ratios_and_steering_comes_nearer_to_parity_than_the_method(data_dir):
    figures = ours(evenhand.reproduce("adult", data_dir=str(data_dir), epochs=3, **SHORT))
    assert figures["Rows"] == 45_222
    assert [round(figures[f"{label}: DIR of the labels"], 2) for label in ("age", "sex", "race")] == [2.14, 0.36, 0.48]
    assert figures["sex, one-hot: published method, DIR"] < 0.5
    assert 0.75 < figures["sex, one-hot: steering, DIR"] < 1.25


def test_lifesnaps_screens_every_pair_and_judges_nothing_on_63_people(data_dir):
    result = evenhand.reproduce("lifesnaps", data_dir=str(data_dir), epochs=2, **SHORT)
    assert (ours(result)["People"], ours(result)["Pairs screened"]) == (63, 4 * 7)
    assert set(result.claims["outcome"]) == {"cannot tell"}
    assert "63 people can show" in str(result)
    assert "stand-in" in str(result)


def test_mimic_runs_on_the_demo_and_says_that_it_proves_nothing(data_dir):
    result = evenhand.reproduce("mimic", mimic_dir=str(data_dir / "mimic3-demo"), epochs=2, **SHORT)
    assert ours(result)["Stays"] == 57
    assert set(result.claims["outcome"]) == {"cannot tell"}
    assert "not the full database" in result.to_html()


def test_mimic_without_the_database_names_the_open_stand_in():
    with pytest.raises(EvenhandError, match="reproduce physionet"):
        evenhand.reproduce("mimic")


@pytest.mark.parametrize("above", range(16))
def test_a_claim_holds_just_where_a_sign_test_is_significant(above):
    outcome = by_sign("", [1] * above + [-1] * (15 - above) + [None, float("nan")], "").outcome
    assert (outcome == "held") == (above > 7 and binomtest(above, 15).pvalue <= 0.05)
    assert (outcome == "did not hold") == (above <= 7)


def test_what_could_not_be_measured_is_not_judged():
    assert by_count([None, None]) == by_sign("", [1] * 5, "").outcome == "cannot tell"
