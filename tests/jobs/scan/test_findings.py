import numpy as np
import pytest
from scipy.special import expit, logit

import evenhand
from evenhand.datasets.adult import load_adult
from evenhand.datasets.diabetes130 import load_readmission
from tests.planted import confirmed, correlated, flagged, gap, members, recovers, scan, two_humps


def small(seed=0, **settings):
    return correlated(seed, **{"rows": 8000, "columns": 6} | settings).data


@pytest.mark.parametrize("seed", range(2))
def test_a_subgroup_with_twice_the_risk_is_confirmed(seed):
    truth = correlated(seed, times=2)
    result = scan(truth.data)
    assert recovers(result, truth)
    found = confirmed(result)[0]
    assert found["n"] == pytest.approx(members(found, truth.data).sum() / 2, rel=0.1)
    assert found["metrics"]["base_rate"]["value"] / found["expected_rate"] == pytest.approx(1.9, abs=0.35)


@pytest.mark.parametrize("design", ["plain", "clustered", "weighted"])
def test_a_right_score_rarely_raises_an_alarm(design):
    results = [scan(small(seed, design=design, rows=3000)) for seed in range(20)]
    assert sum(bool(flagged(each) or confirmed(each)) for each in results) <= 2


def test_a_right_score_whose_risk_jumps_is_not_called_miscalibrated():
    results = [scan(two_humps(seed), capacity=0.1) for seed in range(12)]
    assert sum(bool(flagged(each) or confirmed(each)) for each in results) <= 1
    reasons = [gap["reasons"] for each in results for gap in each["why"]]
    assert len(reasons) >= 12
    assert sum("miscalibration" in each for each in reasons) <= 1


def test_a_predictive_column_leads_the_tpr_list_without_being_flagged():
    data = small()
    data["age"] = logit(data["s"]) + np.random.default_rng(0).normal(0, 0.3, 8000)
    result = scan(data)
    assert result["differences"]["tpr"][0]["column"] == "age"
    assert flagged(result) == []


@pytest.mark.parametrize(
    "distort", [lambda s: s**3, lambda s: 1e9 * s, logit, lambda s: np.ceil(10 * s.argsort().argsort() / len(s) + 1e-9)]
)
def test_a_score_on_any_scale_flags_only_the_miscalibrated_column(distort):
    data = gap("miscalibration") | {"noise": np.random.default_rng(1).random(20_000)}
    assert flagged(scan(data | {"s": distort(data["s"])})) == ["g"]


@pytest.mark.parametrize(("fault", "kind"), [("miscalibration", "underestimated"), ("ranking", "poorly_ranked")])
def test_a_planted_fault_is_named(fault, kind):
    result = scan(gap(fault), threshold=0.35)
    assert (confirmed(result)[0]["rule"], confirmed(result)[0]["fault"]) == ("g is b", kind)
    assert [(each["value"], each["reasons"][0]) for each in result["why"]] == [("b", fault)]
    assert (result["differences"]["auc"][0]["variance_beyond_noise"] > 0.005) == (fault == "ranking")


def test_each_categorys_figures_are_those_of_an_audit():
    data = small(design="weighted") | {"g": np.arange(8000) % 3, "who": np.arange(8000) // 4}
    options = {"outcome": "y", "score": "s", "protected": "g", "capacity": 0.2, "weight": "w", "cluster": "who"}
    [column] = (each for each in scan(data, capacity=0.2)["unknown_protected"] if each["column"] == "g")
    for category, group in zip(
        column["categories"], evenhand.audit(data, **options).to_dict()["groups"][1:], strict=True
    ):
        for name, interval in category["metrics"].items():
            assert interval == pytest.approx(group["metrics"][name])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"favourable": 0},
        {"tolerance": 0.4, "min_ratio": 0.1},
        {"reference": "g=b", "intersect": True},
        {"weight": "w"},
    ],
)
def test_the_protected_groups_get_the_findings_and_the_words_of_an_audit(options):
    generator = np.random.default_rng(1)
    data = gap("outcome_rates", 6000) | {"h": generator.integers(3, size=6000), "w": generator.uniform(1, 9, 6000)}
    options = {"outcome": "y", "score": "s", "protected": "g,h", "threshold": 0.3} | options
    result, audit = evenhand.scan(data, **options), evenhand.audit(data, **options)
    assert result.to_dict()["findings"] == audit.to_dict()["findings"]
    assert result.findings.equals(audit.findings)
    assert bool(len(audit.findings)) == ("tolerance" not in options)
    if len(audit.findings):
        assert result.screen()[0].text.startswith(audit.screen()[0].text)
        assert "What to do next" in result.to_html()


def test_a_gap_in_another_column_is_named_only_beyond_the_limits_and_by_its_bearer():
    data = gap("miscalibration")

    def bearers(**options):
        return [own["value"] for own in scan(data, threshold=0.3, **options)["why"]]

    assert (bearers(), bearers(favourable=0), bearers(tolerance=0.4, min_ratio=0.3)) == (["b"], ["a"], [])


def test_copies_of_each_persons_row_are_not_taken_for_evidence():
    data = {name: np.repeat(column, 12) for name, column in (small(rows=1500) | {"who": np.arange(1500)}).items()}
    assert not flagged(scan(data))
    assert not confirmed(scan(data))
    unnamed = {name: column for name, column in data.items() if name != "who"}
    assert not flagged(scan(unnamed))
    assert flagged(scan(unnamed, cluster="none"))


def test_weights_undo_an_uneven_sample():
    data = gap("none", 30_000)
    dropped = (data["g"] == "b") & (data["y"] == 0)
    kept = ~dropped | (np.random.default_rng(1).random(30_000) < 0.5)
    sample = {name: column[kept] for name, column in data.items()}
    assert flagged(scan(sample)) == ["g"]
    assert flagged(scan(sample | {"w": 1.0 + dropped[kept]})) == []


def test_a_planted_proxy_is_named_and_its_auc_is_the_best_possible():
    data, generator = small(), np.random.default_rng(1)
    sex, other = generator.integers(2, size=(2, 8000))
    result = scan(
        data | {"sex": sex, "other": other, "height": 1.2 * sex + generator.normal(size=8000)}, protected="sex,other"
    )
    of_sex, of_other = result["proxies"]
    assert (of_sex["columns"], of_other["columns"]) == (["height"], [])
    assert of_sex["auc"] == pytest.approx(0.802, abs=0.02)  # The normal integral of 1.2 / sqrt(2).


def test_without_a_score_the_learner_is_judged_on_rows_that_it_did_not_see():
    data = small(rows=1500)
    del data["s"]
    data["y"] = np.random.default_rng(1).permutation(data["y"])
    results = [scan(data, jobs=jobs) for jobs in (1, 2)]
    assert results[0]["whole"]["metrics"]["auc"]["value"] < 0.56
    assert results[0]["unknown_protected"] == results[1]["unknown_protected"]


def test_columns_that_leak_the_outcome_are_named():
    data, generator = small(), np.random.default_rng(1)
    y, noise = data["y"], generator.normal(size=8000)
    data |= {
        "recoded": np.where(y, "dead", "alive"),
        "days": 2.1 * y + noise,
        "went": np.where((y == 0) & (noise > 1.5), "hospice", "home"),
        "alive": np.where((y == 0) & (noise > 0), "yes", "no"),
    }
    result = scan(data)
    found = {each["column"]: (each["sign"], each["left_out"]) for each in result["leaks"]}
    assert found == {
        "recoded": ("copy", True),
        "days": ("predicts", True),
        "went": ("never", False),
        "alive": ("never", True),
    }
    assert flagged(result) == ["went"]
    assert flagged(scan(data, features="x0,alive")) == ["alive"]


def test_the_default_learner_gets_no_suspected_leak():
    generator = np.random.default_rng(0)
    y, noise = generator.random(3000) < 0.3, generator.normal(size=(3, 3000))
    data = {"y": y, "x": noise[0], "days": 2.2 * y + noise[1], "alive": ~y & (noise[2] > 0)}
    assert scan(data)["whole"]["metrics"]["auc"]["value"] < 0.56


def test_the_implied_auc_of_a_reversed_score_is_reversed_too():
    data = gap("ranking")
    [upright], [turned] = (confirmed(scan(data | {"s": sign * data["s"]})) for sign in (1, -1))
    assert turned["metrics"]["auc"]["value"] == pytest.approx(1 - upright["metrics"]["auc"]["value"])
    assert turned["expected_auc"] == pytest.approx(1 - upright["expected_auc"], abs=0.01)


def test_a_risk_that_fades_to_nothing_is_no_leak():
    generator = np.random.default_rng(0)
    age = generator.uniform(0, 1, 40_000)
    risk = 0.4 * expit(30 * (age - 0.4))
    assert scan({"age": age, "s": risk, "y": (generator.random(40_000) < risk).astype(int)})["leaks"] == []


def test_blanks_that_fall_on_one_group_are_named():
    data, generator = small(), np.random.default_rng(1)
    data["g"] = generator.choice(["a", "b"], 8000)
    data["x0"][generator.random(8000) < np.where(data["g"] == "a", 0.4, 0.1)] = np.nan
    data["x1"][generator.random(8000) < 0.3] = np.nan
    uneven, even = scan(data, protected="g")["missing"]
    assert [(each["column"], each["differs"]) for each in (uneven, even)] == [("x0", True), ("x1", False)]
    assert uneven["by_group"][0]["share"] == pytest.approx(np.isnan(data["x0"][data["g"] == "a"]).mean())


def test_uneven_blanks_are_not_pinned_on_a_group_too_small_to_test():
    data, row = small(), np.arange(8000)
    data["g"] = np.where(row < 12, "few", np.where(row % 2, "many", "most"))
    data["x0"][(row < 6) | (row % 10 == 1)] = np.nan
    screen = repr(evenhand.scan(data, outcome="y", score="s", protected="g"))
    [line] = (each for each in screen.split("fall unevenly")[1].splitlines() if each.startswith("x0"))
    assert line.split()[2:] == ["20.0%", "many", "0.0%", "most"]


def test_a_flag_on_the_default_learner_is_not_laid_on_the_users_model():
    data = gap("outcome_rates", 3000)
    data = {"g": data["g"], "y": data["y"], "x": np.random.default_rng(1).random(3000)}
    screen = " ".join(repr(evenhand.scan(data, outcome="y", protected="g")).split())
    assert "tested columns: g. That is the scan's own model" in screen


def test_on_adult_relationship_is_the_main_proxy_for_sex(data_dir):
    result = scan(load_adult(data_dir).head(15_000).to_dict(), outcome="income", positive=">50K", protected="sex")
    assert result["proxies"][0]["columns"][0] == "relationship"
    assert result["leaks"] == []


def test_on_diabetes_first_stays_are_missed_and_the_old_are_ranked_worse(data_dir):
    stays = load_readmission(data_dir).to_dict()
    result = scan(stays, outcome="readmitted", positive="<30", protected="age", bins="age=80", capacity=0.1)
    leading = result["differences"]["tpr"][0]
    assert (leading["column"], leading["lowest"]["value"]) == ("number_inpatient", "0")
    assert leading["lowest"]["tpr"] < 0.12
    [old] = (each for each in result["why"] if each["column"] == "age")
    assert old["reasons"][0] == "ranking"
    assert "miscalibration" not in old["reasons"]
