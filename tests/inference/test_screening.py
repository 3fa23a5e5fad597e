import numpy as np
import pytest

from evenhand.inference.criteria import Criteria
from evenhand.inference.sample import Sample
from evenhand.inference.screening import screen_pairs
from evenhand.metrics.grouping import Attribute

ROWS = 3000


@pytest.fixture
def people():
    random = np.random.default_rng(0)
    sex = Attribute("sex", ("F", "M"), (random.random(ROWS) < 0.6).astype(int))
    site = Attribute("site", ("a", "b", "c", "tiny"), np.r_[[3] * 5, random.integers(3, size=ROWS - 5)])
    outcomes = {name: (random.random(ROWS) < 0.4).astype(float) for name in ("sad", "calm")}
    outcomes["calm"][random.random(ROWS) < 0.3] = np.nan
    decisions = {"sad": random.random(ROWS) < np.where(sex.codes, 0.5, 0.2), "calm": random.random(ROWS) < 0.5}
    return outcomes, decisions, Sample.of([sex, site], outcomes["sad"].astype(int), random.uniform(1, 2, ROWS))


def test_every_pair_equals_a_plain_calculation_on_the_rows_that_have_its_target(people):
    outcomes, decisions, sample = people
    pairs = screen_pairs(*people, Criteria(reference={"site": "b"}))
    assert [(p.target, p.group, p.reference) for p in pairs] == [
        (target, *pair) for target in outcomes for pair in [("F", "M"), ("a", "b"), ("c", "b")]
    ]
    for pair in pairs:
        attribute = next(each for each in sample.attributes if each.name == pair.attribute)
        outcome, decision = outcomes[pair.target], decisions[pair.target]
        sides = [attribute.codes == attribute.levels.index(level) for level in (pair.group, pair.reference)]

        def rates(values, among, sides=sides):
            return [np.average(values[side & among], weights=sample.weight[side & among]) for side in sides]

        assert pair.label_dir.value == pytest.approx(np.divide(*rates(outcome, outcome >= 0)))
        assert pair.decision_dir.value == pytest.approx(np.divide(*rates(decision, outcome >= 0)))
        assert pair.fnr_difference.value == pytest.approx(np.subtract(*rates(~decision, outcome == 1)))
        assert pair.fpr_difference.value == pytest.approx(np.subtract(*rates(decision, outcome == 0)))


def test_only_the_planted_pair_is_flagged(people):
    flagged = [(p.target, p.attribute, p.beyond_chance) for p in screen_pairs(*people, Criteria()) if p.biased]
    assert flagged == [("sad", "sex", True)]


def test_a_small_reference_gives_no_figures_and_is_not_replaced(people):
    assert {pair.attribute for pair in screen_pairs(*people, Criteria(reference={"site": "tiny"}))} == {"sex"}


def test_selecting_nobody_is_undefined_and_selecting_nobody_of_the_reference_is_biased(people):
    outcomes, _, sample = people
    decisions = {"sad": np.zeros(ROWS, bool), "calm": sample.attributes[0].codes == 0}
    nobody, only_women = (p for p in screen_pairs(outcomes, decisions, sample, Criteria()) if p.attribute == "sex")
    assert (nobody.decision_dir.value, nobody.biased) == (None, False)
    assert only_women.biased and only_women.beyond_chance
