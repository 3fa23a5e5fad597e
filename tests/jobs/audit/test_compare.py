import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import evenhand
from evenhand import EvenhandError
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


def test_a_hidden_group_has_no_figures_and_its_neighbours_are_rounded():
    data = two_scores(403)
    data["g"][:3] = "c"
    result = evenhand.audit(data, outcome="y", score="s", protected="g", capacity=0.2, compare="old")
    second = result._found.second_score
    assert second.exact[-1].metrics == second.shared[-1].metrics == {}
    assert second.shared[0].metrics["tpr"].first == result._found.shared.evaluation.whole.metrics["tpr"].value
    assert second.shared[0].metrics["tpr"].second != second.exact[0].metrics["tpr"].second
    assert "Compared with old" in result.to_html()


def test_a_reversed_second_score_is_pointed_out():
    data = two_scores()
    result = evenhand.audit(data | {"old": -data["old"]}, outcome="y", score="s", protected="g", compare="old")
    assert "old does worse than chance" in repr(result)


@pytest.mark.parametrize(("column", "message"), [("y", "both outcome="), ("g", "not a number"), ("none", "none")])
def test_a_column_that_is_no_score_is_refused(column, message):
    with pytest.raises(EvenhandError, match=message):
        audit(two_scores(100), compare=column)
