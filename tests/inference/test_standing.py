"""Goals' figures and bounds, Pareto sorting, and paired changes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import confint_proportions_2indep

from evenhand.core.options.goals import parse_goal
from evenhand.inference.constraints import constraint_status
from evenhand.inference.criteria import Criteria
from evenhand.inference.levelling import levelled_down
from evenhand.inference.paired import group_changes
from evenhand.inference.sample import Sample
from evenhand.metrics.grouping import Attribute
from evenhand.policy.choice import pareto_ranks
from evenhand.policy.problem import Problem


def sample_of(*sizes, cluster=None):
    group = np.repeat(np.arange(len(sizes)), sizes)
    return Sample.of([Attribute("g", tuple("abcd"[: len(sizes)]), group)], np.arange(len(group)) % 2, cluster=cluster)


def measured(goal, selected, sizes, **criteria):
    problem = Problem(sample_of(*sizes), (parse_goal(goal),), criteria=Criteria(**criteria))
    decision = np.concatenate([np.arange(size) < count for count, size in zip(selected, sizes, strict=True)])
    return problem, problem.measure(decision.view(np.uint8))


def stand(goal, selected, sizes):
    problem, measurement = measured(goal, selected, sizes)
    return constraint_status(problem.goals[0], problem.conditions, measurement.estimates, 0.9)


def test_a_gap_is_confirmed_by_newcombes_one_sided_bound():
    _, high = confint_proportions_2indep(330, 1000, 150, 500, method="newcomb", compare="diff", alpha=0.2)
    assert stand("selection_rate_gap<=0.5", (330, 150), (1000, 500)).figure[::2] == pytest.approx((0.03, high))
    assert stand(f"selection_rate_gap<={high + 1e-6}", (330, 150), (1000, 500)).confirmed
    short = stand(f"selection_rate_gap<={high - 1e-6}", (330, 150), (1000, 500))
    assert (short.is_met, short.confirmed, short.refuted) == (True, False, False)


@pytest.mark.parametrize(
    ("goal", "value", "is_met"),
    [
        ("selection_rate_gap<=0.2", 0.2, True),
        ("selection_ratio>=0.61", 0.6, False),
        ("dir=0.7..1.3", 0.75, True),
        ("dir=0.7..1.2", 0.75, False),
        ("min_selection_rate>=0.3", 0.3, True),
    ],
)
def test_each_kind_of_goal_has_its_figure(goal, value, is_met):
    found = stand(goal, (800, 300, 499), (2000, 1000, 1000))
    assert (found.figure.value, found.is_met) == (pytest.approx(value, abs=0.002), is_met)


@given(st.integers(0, 2**32), st.sampled_from(["tpr_gap<=0.9", "selection_rate_gap<=0.5", "selection_ratio>=0.1"]))
def test_among_many_groups_the_worst_pair_is_found_without_trying_all(seed, goal):
    random = np.random.default_rng(seed)
    group = np.repeat(np.arange(80), random.integers(30, 300, 80))
    sample = Sample.of([Attribute("g", tuple(map(str, range(80))), group)], random.integers(2, size=len(group)))
    problem = Problem(sample, (parse_goal(goal),))
    estimates = problem.measure((random.random(len(group)) < random.uniform(0.1, 0.6, 80)[group]) * 1).estimates
    narrowed = constraint_status(problem.goals[0], problem.conditions, estimates, 0.9)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("evenhand.inference.constraints.MANY_GROUPS", 100)
        assert narrowed == constraint_status(problem.goals[0], problem.conditions, estimates, 0.9)


def test_only_a_clear_failure_refutes_and_nothing_over_nothing_is_not_fair():
    assert stand("selection_ratio>=0.8", (400, 200), (1000, 1000)).refuted
    assert not stand("selection_ratio>=0.8", (8, 4), (20, 20)).refuted
    nobody = stand("selection_ratio>=0.8", (0, 0), (1000, 1000))
    assert (nobody.figure.value, nobody.is_met, nobody.confirmed) == (None, False, False)


@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3), min_size=1, max_size=25))
def test_pareto_ranks_equal_peeling_by_hand(points):
    left, expected, rank = set(points), {}, 0
    while left:
        front = {p for p in left if not any(q != p and all(a <= b for a, b in zip(q, p, strict=True)) for q in left)}
        expected |= dict.fromkeys(front, rank)
        left, rank = left - front, rank + 1
    assert pareto_ranks(np.array(points, dtype=float)).tolist() == [expected[each] for each in points]


@pytest.mark.parametrize("rows_each", [1, 4])
def test_paired_intervals_cover_the_true_change(rows_each):
    random, people, covered = np.random.default_rng(0), 150, []
    person = np.repeat(np.arange(2 * people), rows_each)
    sample = sample_of(people * rows_each, people * rows_each, cluster=person if rows_each > 1 else None)
    for _ in range(150):
        kind = random.choice(4, 2 * people, p=[0.5, 0.12, 0.05, 0.33])[person]
        _, *groups = group_changes(sample, kind // 2, kind % 2, np.ones(3, dtype=bool))
        assert groups[0].everybody.gained == np.sum(kind[: people * rows_each] == 1)
        covered += [each.everybody.net.low <= 0.07 * people * rows_each <= each.everybody.net.high for each in groups]
    assert 0.92 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize(
    ("after", "favourable", "expected"),
    [((31, 30), True, ["only"]), ((36, 35), True, ["mostly"]), ((50, 50), True, []), ((50, 50), False, ["only"])],
)
def test_a_gap_that_closes_from_the_top_is_flagged(after, favourable, expected):
    problem, old = measured("selection_rate_gap<=0.05", (50, 30), (100, 100), selection_is_favourable=favourable)
    _, new = measured("selection_rate_gap<=0.05", after, (100, 100))
    flags = list(levelled_down(problem.conditions, old, new, problem.criteria))
    assert [each.extent for each in flags] == expected
    assert all(each.values == (("a",) if favourable else ("b",)) for each in flags)
