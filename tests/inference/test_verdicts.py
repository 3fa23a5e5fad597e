import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom

from tests import simulations
from tests.support import audit, comparison, from_counts

CLUSTERED = {"rows_each": 6, "correlation": 0.7}
counts = st.tuples(*[st.integers(0, 300)] * 4).filter(any)


@pytest.mark.parametrize("design", [{}, {"weighted": True}, CLUSTERED], ids=["plain", "weights", "clusters"])
@pytest.mark.parametrize("cohort", [((20, 500), 0.6, 0.3, 0.4), ((11, 100), 0.9, 0.02, 0.1)], ids=["usual", "rare"])
def test_identical_groups_seldom_show_a_gap(cohort, design):
    assert simulations.false_gap_rate(40, *cohort, groups=(2, 6), **design) <= 0.05


def test_the_same_simulation_shows_false_gaps_when_people_are_ignored():
    assert simulations.false_gap_rate(20, (20, 500), 0.6, 0.3, 0.4, groups=(2, 6), ids="ignored", **CLUSTERED) > 0.3


@pytest.mark.parametrize("design", [{}, CLUSTERED | {"weighted": True}], ids=["plain", "clusters and weights"])
def test_intervals_cover_the_truth(design):
    for covered in simulations.rate_coverage(1000, 30, **design).values():
        assert 0.93 <= covered <= 0.98


def test_a_15_point_gap_is_found():
    assert simulations.power(30, groups=5, reference_tpr=0.575) >= 0.9


def test_half_as_much_risk_again_at_the_same_score_is_found():
    assert simulations.power_at_same_score(30, groups=5) >= 0.9


@pytest.mark.parametrize(("metric", "rates", "size"), [("tpr", (0.6, 0.55), 4000), ("fpr", (0.002, 0.007), 4000)])
def test_a_gap_on_the_limit_is_seldom_ok(metric, rates, size):
    assert simulations.false_ok_rate(200, metric, rates, size) <= 0.065
    assert simulations.false_ok_rate(20, metric, (rates[0], rates[0]), size) >= 0.8


def is_beyond(first, second):
    """The default limits on errors, written out."""
    low, high = sorted((first, second))
    return high - low > 0.05 + 1e-9 or high > 1.5 * low + 1e-9 or 1 - low > 1.5 * (1 - high) + 1e-9


def brute_force_findings(groups):
    """Every group that is worse off than some other, by SciPy's exact test and Bonferroni's correction."""
    errors = {"tpr": lambda tp, fp, fn, tn: (fn, tp), "fpr": lambda tp, fp, fn, tn: (fp, tn)}
    tables = {m: {name: of(*c) for name, c in groups.items() if sum(of(*c))} for m, of in errors.items()}
    tests = sum(math.comb(len(table), 2) for table in tables.values())
    return {
        (metric, name)
        for metric, table in tables.items()
        for (name, own), (_, other) in itertools.permutations(table.items(), 2)
        if own[0] / sum(own) > other[0] / sum(other) and is_beyond(own[0] / sum(own), other[0] / sum(other))
        if 2 * hypergeom.sf(own[0] - 1, sum(own) + sum(other), own[0] + other[0], sum(own)) * tests <= 0.05
    }


def named(result):
    return {(finding["metric"], *finding["values"]) for finding in result["findings"]}


@given(counts, counts, counts, counts)
def test_findings_are_those_of_every_pair(a, b, c, d):
    groups = {"a": a, "b": b, "c": c, "d": d}
    result = audit(from_counts(**groups), decision="d")
    assert named(result) == brute_force_findings(groups)
    assert (result["verdict"] == "gap") == bool(result["findings"])
    for each in result["comparisons"]:
        if each["verdict"] and each["shown"]["value"] is not None:
            _, low, high = each["shown"].values()
            assert each["verdict"] != "gap" or low > 0 or high < 0
            assert each["verdict"] != "ok" or -0.05 - 1e-9 <= low <= high <= 0.05 + 1e-9


@pytest.mark.parametrize("seed", range(3))
def test_many_groups_get_the_verdicts_that_all_their_pairs_would(seed, monkeypatch):
    generator = np.random.default_rng(seed)
    sizes, rates = np.exp(generator.uniform(3, 7.5, (150, 2))).astype(int), generator.normal((0.6, 0.2), 0.05, (150, 2))
    hits = generator.binomial(sizes, rates.clip(0.01))
    table = from_counts(
        **{f"g{index}": (*hit, *(size - hit)) for index, (hit, size) in enumerate(zip(hits, sizes, strict=True))}
    )
    shortlisted = named(audit(table, decision="d"))
    monkeypatch.setattr("evenhand.inference.verdicts.MOST_GROUPS_IN_FULL", 150)
    in_full = named(audit(table, decision="d"))
    assert shortlisted <= in_full
    assert len(shortlisted) >= 0.97 * len(in_full) > 50


def test_among_many_groups_one_pair_at_the_ends_spoils_an_ok():
    groups = {f"g{index}": (6000, 2000, 4000, 8000) for index in range(34)}
    assert audit(from_counts(**groups), decision="d")["verdict"] == "ok"
    groups |= {"g7": (6220, 2000, 3780, 8000), "g9": (5780, 2000, 4220, 8000)}
    assert audit(from_counts(**groups), decision="d")["verdict"] == "unclear"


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
