"""Steering, against the linear programme that it solves."""

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from evenhand.core.options.goals import parse_goal
from evenhand.inference.sample import Sample
from evenhand.metrics.grouping import Attribute
from evenhand.policy.calibrators import PlattScaler
from evenhand.policy.goal_variants import GoalVariant
from evenhand.policy.group_thresholds import group_thresholds
from evenhand.policy.problem import Problem
from evenhand.policy.steering import steer


def population(groups, rows=6_000):
    """The true chances of each group and of the outcome are known."""
    random = np.random.default_rng(groups)
    x = random.normal(size=(rows, 3))
    chances = softmax(2 * x[:, :2] @ random.normal(size=(2, groups)) + x[:, :1] * np.arange(groups), axis=1)
    group = (random.random((rows, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    risk = expit(x[:, 0] + 1.5 * x[:, 2] - 0.5)
    return group, chances, risk, (random.random(rows) < risk).astype(np.uint8)


def attribute(name, group):
    return Attribute(name, tuple(map(str, range(group.max() + 1))), group)


def rates(selected, group, among):
    return np.bincount(group, selected * among) / np.bincount(group, among)


def best_expected_gain(risk, members, limit):
    """Of any rule, even a randomised one. For each column, `members` has each row's weight in each rate."""
    shares = [each / each.sum(axis=0) for each in members]
    pairs = [a - b for each in shares for i, a in enumerate(each.T) for j, b in enumerate(each.T) if i != j]
    return -linprog(0.5 - risk, A_ub=pairs, b_ub=[limit] * len(pairs), bounds=(0, 1)).fun / len(risk)


@pytest.mark.parametrize("groups", [2, 3])
@pytest.mark.parametrize("metric", ["selection_rate", "tpr"])
def test_it_meets_the_goal_at_about_the_least_cost(groups, metric):
    group, chances, risk, outcome = population(groups)
    problem = Problem(Sample.of([attribute("g", group)], outcome), (parse_goal(f"{metric}_gap<=0.05"),), "accuracy")
    [rule] = steer(problem, risk, [chances[:, None]], [np.arange(groups)], [GoalVariant()])
    selected = rule.corrected(rule.scaler(risk), [chances[:, None]]) >= rule.threshold
    among, expected = (outcome, risk) if metric == "tpr" else (np.ones(len(risk)),) * 2
    assert np.ptp(rates(risk >= 0.5, group, among)) > 0.1
    assert np.ptp(rates(selected, group, among)) == pytest.approx(0.05, abs=0.004)
    reached = np.ptp(
        rates(np.tile(selected, groups), np.repeat(range(groups), len(risk)), (chances.T * expected).ravel())
    )
    assert np.mean(selected * (risk - 0.5)) > best_expected_gain(risk, [chances * expected[:, None]], reached) - 0.002


def test_a_wrong_estimate_cannot_hide_a_gap():
    group, chances, risk, outcome = population(2)
    timid = (0.5 + 0.3 * (chances - 0.5))[:, None]
    problem = Problem(Sample.of([attribute("g", group)], outcome), (parse_goal("selection_ratio>=0.9"),), "tpr", 0.2)
    [rule] = steer(problem, risk, [timid], [np.arange(2)], [GoalVariant()])
    selected = rule.corrected(rule.scaler(risk), [timid]) >= rule.threshold
    rate = rates(selected, group, np.ones(len(risk)))
    assert rate.min() / rate.max() == pytest.approx(0.9, abs=0.02)
    assert selected.mean() == 0.2


def test_thresholds_for_two_columns_come_near_the_linear_programme():
    first, _, risk, outcome = population(3)
    second = (risk + np.random.default_rng(0).normal(0, 0.5, len(risk)) > 0.5).astype(int)
    sample = Sample.of([attribute("a", first), attribute("b", second)], outcome)
    [found] = group_thresholds(Problem(sample, (parse_goal("selection_rate_gap<=0.05"),), "accuracy"), risk)
    selected = risk >= found.by_cell[sample.grouping.cell]
    assert not found.exact
    assert all(np.ptp(rates(selected, each, np.ones(len(risk)))) < 0.053 for each in (first, second))
    members = [np.eye(3)[first], np.eye(2)[second]]
    assert np.mean(selected * (risk - 0.5)) == pytest.approx(best_expected_gain(risk, members, 0.05), abs=0.001)


def test_the_link_is_a_logistic_regression_and_can_be_undone():
    _, _, risk, outcome = population(2)
    deciles = np.ceil(10 * risk)
    link = PlattScaler.fit(deciles, outcome, np.ones(len(risk)))
    expected = LogisticRegression(C=1e9).fit(deciles[:, None], outcome).predict_proba(deciles[:, None])[:, 1]
    assert link(deciles) == pytest.approx(expected, abs=1e-3)
    assert link.score_at(link(deciles)) == pytest.approx(deciles)
