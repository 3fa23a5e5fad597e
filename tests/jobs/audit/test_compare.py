import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn.metrics import recall_score, roc_auc_score

import evenhand
from evenhand import EvenhandError
from evenhand.disclosure import count_people, shareable_part
from evenhand.inference.sample import Sample
from evenhand.metrics.grouping import Attribute
from tests.support import audit


def two_scores(rows=3000, seed=0, noise=1.0):
    generator = np.random.default_rng(seed)
    signal, first, second = generator.normal(size=(3, rows))
    return {
        "g": generator.choice(["a", "b"], rows),
        "y": (generator.random(rows) < expit(1.5 * signal - 1)).astype(int),
        "s": signal + 0.5 * first,
        "old": signal + noise * second,
        "w": generator.uniform(0.2, 3, rows),
    }


def compared(data, **options):
    return audit(data, capacity=0.2, compare="old", **options)["compare"]


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_second_score_is_what_its_own_audit_finds(weight):
    data = two_scores()
    own = audit(data, score="old", capacity=0.2, weight=weight)["groups"]
    for paired, group in zip(compared(data, weight=weight)["groups"], own, strict=True):
        for name, figures in paired["metrics"].items():
            assert figures["second"] == pytest.approx(group["metrics"][name]["value"], abs=0.004 if weight else 1e-12)


def test_the_interval_is_that_of_the_people_on_whom_the_scores_disagree():
    data = two_scores()
    first, second = (data[name] >= np.sort(data[name])[-600] for name in ("s", "old"))
    apart = (first.astype(int) - second)[data["y"] == 1]
    metrics = compared(data)["groups"][0]["metrics"]
    found = metrics["tpr"]["difference"]
    assert found["value"] == pytest.approx(apart.mean())
    assert found["high"] - found["value"] == pytest.approx(1.96 * apart.std() / np.sqrt(len(apart)), rel=0.02)
    areas = [roc_auc_score(data["y"], data[name]) for name in ("s", "old")]
    assert metrics["auc"]["difference"]["value"] == pytest.approx(areas[0] - areas[1])


def test_equally_good_scores_are_rarely_told_apart():
    wholes = [compared(two_scores(600, seed, noise=0.5))["groups"][0]["metrics"] for seed in range(100)]
    for name in ("tpr", "auc"):
        assert sum(each[name]["difference"]["low"] * each[name]["difference"]["high"] > 0 for each in wholes) <= 9


def test_a_coarse_score_selects_exactly_as_many():
    data = two_scores()
    found = compared(data | {"old": data["old"].round()})
    assert 0 < found["tied_share"] < 1
    assert found["groups"][0]["metrics"]["selection_rate"]["second"] == pytest.approx(0.2)


def test_repeated_rows_add_no_precision():
    data = two_scores(1000) | {"id": np.arange(1000)}
    once = compared(data)["groups"][0]["metrics"]["tpr"]["difference"]
    many = compared({k: np.repeat(v, 3) for k, v in data.items()}, cluster="id")["groups"][0]["metrics"]["tpr"]
    assert many["difference"] == pytest.approx(once)


def test_rows_without_the_second_score_leave_the_comparison_but_not_the_audit():
    data = two_scores()
    data["old"][:500] = np.nan
    result = audit(data, capacity=0.2, compare="old")
    selected = result["compare"]["groups"][0]["metrics"]["selection_rate"]
    assert (result["rows"]["used"], result["compare"]["rows_without"]) == (3000, 500)
    assert selected["first"] == pytest.approx(selected["second"])


def test_a_reversed_second_score_is_pointed_out():
    data = two_scores()
    result = evenhand.audit(data | {"old": -data["old"]}, outcome="y", score="s", protected="g", compare="old")
    assert "old does worse than chance" in repr(result)


@pytest.mark.parametrize(
    ("column", "message"), [("y", "both outcome="), ("S", "both score="), ("g", "not a number"), ("none", "none")]
)
def test_a_column_that_is_no_score_is_refused(column, message):
    with pytest.raises(EvenhandError, match=message):
        audit(two_scores(100), compare=column)


def biased(seed, people=4000, visits=1, **biases):
    """Equally noisy scores, each of which marks group b down by its bias."""
    random = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), visits)
    signal, is_b = random.normal(size=people), (random.random(people) < 0.4)[person]
    y = (random.random(people) < expit(1.5 * signal - 0.7)).astype(int)
    scores = {name: (signal + random.normal(0, 0.5, people))[person] - bias * is_b for name, bias in biases.items()}
    weight = random.lognormal(0, 0.4, people) * (1 + y)
    return {"g": np.where(is_b, "b", "a"), "y": y[person], "w": weight[person], "id": person, **scores}


def run(data, compare="old", **options):
    defaults = {"outcome": "y", "score": "s", "protected": "g", "capacity": 0.3, "compare": compare}
    return evenhand.audit(data, **defaults | options)


def known_gaps(result, **wanted):
    return result.compared_gaps.filter(is_new=False, **wanted)


def test_each_challenger_gets_its_own_verdict_on_every_finding():
    data = biased(0, 8000, s=0.6, fair=0, worse=1.2, mirror=-0.7, twin=0.6)
    result = run(data, "fair,worse,mirror,twin")
    for name, verdict in {"fair": "narrows", "worse": "widens", "mirror": "reverses", "twin": "unclear"}.items():
        gaps = known_gaps(result, second_score=name)
        assert gaps["verdict"].to_list() == [verdict] * 3
        assert gaps["first"].to_list() == pytest.approx(result.findings["difference"].to_list())
        assert gaps["remains"].to_list() == [name in ("worse", "twin")] * 3
    record = result.to_dict()
    assert [len(entry["gaps"]) for entry in record["compared"]] == [3, 3, 6, 3]
    assert record["compare"] == record["compared"][0]
    assert "fair. It reaches" in repr(result)
    assert "it narrows 3" in result.to_html()


def test_a_challengers_gap_is_the_one_that_its_own_audit_finds():
    data = biased(1, s=0.6, old=1.0)
    own = run(data, None, score="old").findings["difference"]
    assert known_gaps(run(data))["second"].to_list() == pytest.approx(own.to_list())


def test_a_gap_that_only_the_challenger_has_is_named():
    result = run(biased(2, s=0, old=0.8))
    assert result.findings.is_empty()
    assert result.compared_gaps.filter(metric="tpr").select("group", "verdict").rows() == [("b", "opens")]
    assert "opens 3 new gaps (g b and g a)" in " ".join(repr(result).split())


def test_a_gap_that_closes_from_the_top_is_said_to():
    data = biased(3, 8000, s=0.6, fair=0)
    noise = np.random.default_rng(0).normal(size=8000)
    # Group a keeps its share of the selected, who are now picked at random.
    data["old"] = np.where(data["g"] == "a", 1.1 * noise, data["s"])
    result = run(data, "old,fair", metric="tpr")
    assert known_gaps(result).select("verdict", "levels_down").rows() == [("narrows", True), ("narrows", False)]
    assert "serving the better-off group worse" in " ".join(repr(result).split())


def test_each_threshold_is_compared():
    data = biased(4, s=0.6, old=0)
    both = run(data, capacity=[0.2, 0.4], metric="tpr")
    alone = [known_gaps(run(data, capacity=capacity, metric="tpr"))["change"][0] for capacity in (0.2, 0.4)]
    assert known_gaps(both)["change"].to_list() == pytest.approx(alone)
    assert both.to_dict()["compare"]["other_rules"][0]["share_selected"] == pytest.approx(0.4)
    assert both.compared["threshold"].n_unique() == 2
    assert "at capacity 40%" in both.to_html()


def test_a_gap_in_calibration_is_compared_only_between_probabilities():
    data = biased(5, s=0.8, old=0)
    data |= {"s": expit(1.2 * data["s"] - 0.6), "risk": expit(1.2 * data["old"] - 0.6)}
    gaps = known_gaps(run(data, "old,risk", metric="observed_over_expected"), group="b")
    is_b = data["g"] == "b"
    assert gaps["verdict"].to_list() == ["unclear", "narrows"]
    assert gaps["second"].to_list() == [None, pytest.approx(data["y"][is_b].sum() / data["risk"][is_b].sum() - 1)]


def test_a_users_own_metric_is_said_not_to_be_compared():
    result = run(biased(5, s=0.8, old=0), metric={"hits": recall_score})
    assert "cannot be measured on 1" in " ".join(repr(result).split())


def test_decisions_can_be_compared_with_a_coarse_score():
    data = biased(6, s=0.8, old=0)
    data |= {"d": (data["s"] > 0.3).astype(int), "old": data["old"].round()}
    assert set(known_gaps(run(data, score=None, capacity=None, decision="d"))["verdict"]) == {"narrows"}


def test_an_equally_biased_challenger_seldom_narrows_a_gap_under_weights_and_clusters():
    runs = [known_gaps(run(biased(seed, 1500, 2, s=0.8, old=0.8), weight="w", cluster="id")) for seed in range(40)]
    assert sum(set(gaps["verdict"]) != {"unclear"} for gaps in runs) <= 4
    for metric in ("tpr", "fpr", "outcome_at_same_score"):
        own = [(row, len(gaps)) for gaps in runs for row in gaps.filter(metric=metric).to_dicts()]
        errors = [(row["change_high"] - row["change"]) / norm.ppf(1 - 0.025 / tests) for row, tests in own]
        # The true change is zero.
        assert np.mean(errors) == pytest.approx(np.sqrt(np.mean([row["change"] ** 2 for row, _ in own])), rel=0.3)


def test_a_mostly_blank_challenger_is_pointed_out():
    data = biased(7, 1000, s=0, old=0)
    data["old"][200:] = np.nan
    assert "mostly blank. Only 200 of 1,000 rows" in " ".join(repr(run(data)).split())


@pytest.mark.parametrize("blanks", [0, 2])
def test_a_small_groups_rows_do_not_reach_the_shared_comparison(blanks):
    data = biased(8, 1000, s=0.8, old=0)
    data["g"][:4], data["old"][10 : 10 + blanks] = "c", np.nan
    changed = data | {"y": np.append(1 - data["y"][:4], data["y"][4:]), "old": np.append([9] * 4, data["old"][4:])}
    first, second = (run(rows, capacity=None, threshold=0.3) for rows in (data, changed))
    assert first._run.shared.result.second_scores == second._run.shared.result.second_scores
    assert not first.compared.equals(second.compared)


def test_a_few_blanks_cannot_be_had_by_subtraction():
    data = biased(9, 1000, s=0.8, old=0, new=0)
    data["g"][:2], data["old"][0], data["new"][:2] = "b", np.nan, np.nan
    result = run(data, "old,new")
    assert [entry["rows_without"] for entry in result.to_dict()["compared"]] == [1, 2]
    shared = result._run.shared.result.second_scores
    assert shared[0].rows_without == shared[1].rows_without >= 11


def test_a_challenger_that_few_people_have_is_left_out_of_the_shared_copy():
    data = biased(10, 1000, s=0.8, old=0)
    data["old"][6:] = np.nan
    assert "Too few people have old" in run(data).to_html()


@pytest.mark.parametrize("seed", range(20))
def test_each_side_of_a_shareable_part_holds_nobody_or_enough_of_each_group(seed):
    random = np.random.default_rng(seed)
    codes = random.choice(4, (2, 600), p=[0.6, 0.3, 0.09, 0.01])
    columns = [Attribute(name, tuple("abcd"), own) for name, own in zip("gh", codes, strict=True)]
    sample = Sample.of(columns, np.zeros(600, int), cluster=random.integers(400, size=600) if seed % 2 else None)
    has = random.random(600) > random.choice([0.003, 0.05, 0.9])
    has[0] = False
    part = shareable_part(sample.grouping.partitions, sample, has, 11)
    assert (part <= has).all()
    assert part.sum() >= has.sum() - 150
    for own in codes:
        inside, outside = (count_people(own[rows], 4, sample.person[rows]) for rows in (part, ~part))
        assert ((inside == 0) | ((inside >= 11) & ((outside == 0) | (outside >= 11)))).all()
