"""Group thresholds and the common threshold, against trying every combination."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.core.options.goals import parse_goal
from evenhand.inference.criteria import Criteria
from evenhand.inference.sample import Sample
from evenhand.metrics.grouping import Attribute
from evenhand.policy import windows
from evenhand.policy.common_threshold import best_threshold, common_thresholds
from evenhand.policy.goal_variants import GoalVariant
from evenhand.policy.group_thresholds import group_thresholds
from evenhand.policy.problem import Problem

EXACT_GOALS = [
    "",
    "tpr_gap<=0.1",
    "selection_rate_gap<=0.05",
    "fnr_gap<=0",
    "tnr_gap<=0.2",
    "ppv_gap<=0.1",
    "accuracy_gap<=0.05",
    "odds_gap<=0.2",
    "selection_ratio>=0.8",
    "dir=0.8..1.2",
    "min_tpr>=0.7",
    "min_tpr>=0.5,ppv_gap<=0.2",
    "odds_gap<=0.3,selection_ratio>=0.7",
    "fnr_gap<=0.2,fpr_gap<=0.3",
]
OBJECTIVES = ["accuracy", "balanced_accuracy", "f1", "net_benefit"]


def rows_of(seed, groups, size, digits=2, weighted=False):
    random = np.random.default_rng(seed)
    group = np.concatenate([np.repeat(np.arange(groups), 2), random.integers(groups, size=size)])
    score = random.beta(2 + group, 3).round(digits)
    outcome = (random.random(len(group)) < score).astype(np.uint8)
    outcome[: 2 * groups] = [0, 1] * groups
    return group, score, outcome, random.uniform(0.2, 3, len(group)) if weighted else np.ones(len(group))


def problem_of(group, outcome, weight, goals, maximize="accuracy", capacity=None, min_group=1):
    attribute = Attribute("g", tuple(map(str, range(group.max() + 1))), group)
    parsed = tuple(map(parse_goal, filter(None, goals.split(","))))
    criteria = Criteria(min_group, {"g": "0"})
    return Problem(Sample.of([attribute], outcome, weight), parsed, maximize, capacity, criteria, risk=0.3)


def plain_rates(decisions, outcome, weight):
    tp, fp, fn, tn = ((decisions == d) @ (weight * (outcome == y)) for d, y in [(1, 1), (1, 0), (0, 1), (0, 0)])
    with np.errstate(all="ignore"):
        total = tp + fp + fn + tn
        return {
            "tpr": tp / (tp + fn),
            "fnr": fn / (tp + fn),
            "fpr": fp / (fp + tn),
            "tnr": tn / (fp + tn),
            "ppv": tp / (tp + fp),
            "selection_rate": (tp + fp) / total,
            "accuracy": (tp + tn) / total,
            "balanced_accuracy": (tp / (tp + fn) + tn / (fp + tn)) / 2,
            "f1": 2 * tp / (2 * tp + fp + fn),
            "net_benefit": (tp - fp * 0.3 / 0.7) / total,
        }


def worth(problem, decisions, group, outcome, weight):
    """The objective of each row of `decisions`, or minus infinity where it breaks a goal or the capacity."""
    whole = plain_rates(decisions, outcome, weight)
    own = [plain_rates(decisions, outcome, weight * (group == g)) for g in range(group.max() + 1)]
    allowed = whole["selection_rate"] <= (problem.capacity or 1) + 1e-9
    for goal in problem.goals:
        for rate in (np.array([each[name] for each in own]) for name in goal.metrics):
            with np.errstate(all="ignore"):
                figure = {
                    "gap": np.ptp(rate, axis=0)[None],
                    "ratio": rate / rate.max(axis=0),
                    "dir": rate / rate[0],
                    "floor": rate,
                }[goal.kind]
            allowed &= ((figure >= goal.least - 1e-11) & (figure <= goal.most + 1e-11)).all(axis=0)
    return np.where(allowed, whole[problem.maximize], -np.inf)


def every_rule(group, score):
    cuts = [[*np.unique(score[group == g]), np.inf] for g in range(group.max() + 1)]
    return score >= np.array(list(product(*cuts)))[:, group]


@pytest.mark.parametrize("goals", EXACT_GOALS)
@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(2, 3), st.sampled_from([1, 9]), st.booleans(), st.sampled_from(OBJECTIVES))
def test_an_exact_search_equals_brute_force(goals, seed, groups, digits, weighted, maximize):
    group, score, outcome, weight = rows_of(seed, groups, 30, digits, weighted)
    problem = problem_of(group, outcome, weight, goals, maximize)
    best = worth(problem, every_rule(group, score), group, outcome, weight).max()
    found = list(group_thresholds(problem, score))
    assert len(found) == (best > -np.inf)
    for each in found:
        assert each.exact
        assert worth(problem, (score >= each.by_cell[group])[None], group, outcome, weight) == pytest.approx([best])


@pytest.mark.parametrize("goals", ["tpr_gap<=0.02", "odds_gap<=0.1", "selection_ratio>=0.9"])
def test_several_rounds_of_bounds_over_blocks_lose_nothing(goals, monkeypatch):
    monkeypatch.setattr(windows, "_LONG", 16)
    group, score, outcome, weight = rows_of(3, 2, 330, digits=9)
    problem = problem_of(group, outcome, weight, goals)
    [found] = group_thresholds(problem, score)
    best = worth(problem, every_rule(group, score), group, outcome, weight).max()
    assert worth(problem, (score >= found.by_cell[group])[None], group, outcome, weight) == pytest.approx([best])


@given(st.integers(0, 2**32), st.sampled_from([0.01, 0.3]))
def test_windows_over_long_runs_equal_trying_every_point(seed, width):
    random = np.random.default_rng(seed)
    lower, values = np.sort(random.random((3, 1, 700))), random.normal(size=(3, 700))
    inside = (lower <= lower.reshape(-1, 1)) & (lower.reshape(-1, 1) <= lower + width)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(windows, "_LONG", 16)
        picks = windows.Windows(list(lower), list(lower + width)).best(list(values))
    best = np.where(inside, values[:, None], -np.inf).max(axis=2).sum(axis=0).max()
    assert values[range(3), picks.options].sum() == pytest.approx(best)


def test_a_search_that_was_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(windows, "MOST_EVALUATIONS", 1)
    group, score, outcome, weight = rows_of(0, 3, 20_000, digits=9)
    problem = problem_of(group, outcome, weight, "odds_gap<=0.05")
    [found] = group_thresholds(problem, score)
    assert not found.exact
    assert worth(problem, (score >= found.by_cell[group])[None], group, outcome, weight) > 0


@pytest.mark.parametrize("goals", ["tpr_gap<=0.1", "selection_ratio>=0.8", "odds_gap<=0.2"])
def test_under_a_capacity_the_search_fits_and_comes_near_brute_force(goals):
    shortfalls = []
    for seed in range(15):
        group, score, outcome, weight = rows_of(seed, 2, 120, digits=9)
        problem = problem_of(group, outcome, weight, goals, "tpr", capacity=0.3)
        [found] = group_thresholds(problem, score)
        assert not found.exact
        best = worth(problem, every_rule(group, score), group, outcome, weight).max()
        shortfalls.append(best - worth(problem, (score >= found.by_cell[group])[None], group, outcome, weight)[0])
    assert np.mean(shortfalls) < 0.01
    assert max(shortfalls) < 0.06


@pytest.mark.parametrize("goals", EXACT_GOALS[1:])
@settings(max_examples=10)
@given(st.integers(0, 2**32), st.booleans(), st.sampled_from(OBJECTIVES))
def test_the_common_threshold_equals_brute_force(goals, seed, weighted, maximize):
    group, score, outcome, weight = rows_of(seed, 3, 60, 2, weighted)
    problem, rules = problem_of(group, outcome, weight, goals, maximize), score >= np.unique(score)[1:, None]
    best = worth(problem, rules, group, outcome, weight).max()
    found = [
        worth(problem, rule(score)[None], group, outcome, weight)[0]
        for rule in common_thresholds(problem, score, [GoalVariant()])
    ]
    assert found == pytest.approx([best] if best > -np.inf else [])
    free = plain_rates(best_threshold(problem, score)(score), outcome, weight)[maximize]
    assert free == pytest.approx(plain_rates(rules, outcome, weight)[maximize].max())


def test_a_margin_keeps_every_pair_that_many_standard_errors_from_the_limit():
    group, score, outcome, weight = rows_of(1, 3, 9_000, digits=9)
    problem = problem_of(group, outcome, weight, "selection_rate_gap<=0.08")
    _, found = group_thresholds(problem, score, [GoalVariant(), GoalVariant(z_margin=2)])
    size = np.bincount(group)
    rate = np.bincount(group, score >= found.by_cell[group]) / size
    variance = rate * (1 - rate) / size
    errors = (0.08 - np.abs(rate[:, None] - rate)) / np.sqrt(variance[:, None] + variance)
    assert 1.95 < errors.min() < 2.3


def test_a_small_group_gets_the_common_threshold_and_counts_towards_the_capacity():
    group, score, outcome, weight = rows_of(2, 3, 600, digits=9)
    group[(group == 2) & (np.arange(len(group)) > 30)] = 0
    problem = problem_of(group, outcome, weight, "selection_rate_gap<=0.01", "tpr", capacity=0.3, min_group=20)
    [found] = group_thresholds(problem, score)
    assert found.by_cell[2] == best_threshold(problem, score).threshold != found.by_cell[1]
    assert 0.29 < np.mean(score >= found.by_cell[group]) <= 0.3
