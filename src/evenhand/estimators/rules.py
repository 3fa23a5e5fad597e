"""The estimators that fit a rule: one threshold, a threshold for each group, or steering.

They share these parameters:

estimator: Any classifier; by default a logistic regression. With "precomputed", X is one column of scores.
goal, maximize, capacity, confidence, min_group, intersect: As for `evenhand.mitigate`.
pos_label: The class that is selected for; by default the second of `classes_`.
favourable: The class that is good for the person; by default the positive one.
cv: A number of folds, or a splitter that holds each row out once. With "prefit" the classifier is used as it is, and
    the rows must be new to it.

After `fit`, `rule_` is the rule and `estimators_` holds the folds' classifiers, whose average it applies to. `basis_`
is "confidence", "estimate", "within_noise" or "nearest": how surely the goal was met.
`score` gives the objective that was maximised.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evenhand.core.arrays import Floats
from evenhand.core.errors import EvenhandError
from evenhand.estimators.base import protected_table
from evenhand.estimators.deciding import Deciding, Fitting
from evenhand.estimators.scoring import mean_chances
from evenhand.policy.common_threshold import common_thresholds, thesis_thresholds
from evenhand.policy.group_thresholds import group_thresholds
from evenhand.policy.multipliers import steer
from evenhand.policy.steering import GroupTarget, given_outcome
from evenhand.store.rules import OneThreshold, Rule, RuleInputs, Steered, ThresholdByGroup


class _Blind(Deciding):
    """Its rule reads no protected column."""

    def _inputs(self, X: Any) -> RuleInputs:
        return RuleInputs(self.risk(X))

    def decision_function(self, X: Any) -> Floats:
        return self._decision_function(self._inputs(X))

    def predict(self, X: Any) -> Any:
        return self._labels(self.decision_function(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        return self._score(self.predict(X), y, sample_weight)


class FairnessThreshold(_Blind):
    """One threshold for everybody: the best that meets `goal`, or with no goal Yuan's fairness threshold.

    With several protected columns and no goal, that is the first one's. See `evenhand.estimators.rules`.
    """

    def _rules(self, fitting: Fitting) -> tuple[list[Rule], RuleInputs]:
        problem, score = fitting.problem, fitting.inputs.score
        if problem.capacity is not None:
            raise EvenhandError("A capacity already fixes the one threshold. Use GroupThresholds or Steering.")
        thresholds = thesis_thresholds(problem, score)
        thresholds += common_thresholds(problem, score, fitting.goal_variants) if problem.goals else []
        return [OneThreshold(each) for each in thresholds], fitting.inputs


class GroupThresholds(Deciding):
    """A threshold for each group, so `predict` needs `protected` too. See `evenhand.estimators.rules`."""

    __metadata_request__predict = __metadata_request__score = {"protected": True}  # noqa: RUF012
    __metadata_request__decision_function = {"protected": True}  # noqa: RUF012

    def _rules(self, fitting: Fitting) -> tuple[list[Rule], RuleInputs]:
        problem = fitting.problem
        found = group_thresholds(problem, fitting.inputs.score, fitting.goal_variants) if self.groups_ else ()
        return [ThresholdByGroup.of(problem.sample, each) for each in found], fitting.inputs

    def decision_function(self, X: Any, protected: Any = None) -> Floats:
        risk = self.risk(X)
        if not self.groups_:
            return self._decision_function(RuleInputs(risk))
        if protected is None:
            raise EvenhandError("Group thresholds need each row's group. Call predict(X, protected=...).")
        table = protected_table(protected, X, [each.recipe.name for each in self.groups_])
        return self._decision_function(RuleInputs(risk, [each.codes(table) for each in self.groups_]))

    def predict(self, X: Any, protected: Any = None) -> Any:
        return self._labels(self.decision_function(X, protected))

    def score(self, X: Any, y: Any, protected: Any = None, sample_weight: Any = None) -> float:
        return self._score(self.predict(X, protected), y, sample_weight)


class Steering(_Blind):
    """Shifts each score by an estimate of the person's group, so `predict` needs no `protected`.

    group_estimator: The classifier that estimates the groups from X; by default a clone of `estimator`.

    See `evenhand.estimators.rules` for the rest.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        group_estimator: Any = None,
        goal: str | Sequence[str] | None = "tpr_gap<=0.05",
        maximize: str | None = None,
        capacity: float | None = None,
        confidence: float = 0.9,
        min_group: int = 11,
        intersect: bool = False,
        pos_label: Any = None,
        favourable: Any = None,
        cv: Any = 5,
        random_state: Any = 0,
    ) -> None:
        self.estimator, self.group_estimator, self.goal, self.maximize = estimator, group_estimator, goal, maximize
        self.capacity, self.confidence, self.min_group, self.intersect = capacity, confidence, min_group, intersect
        self.pos_label, self.favourable, self.cv, self.random_state = pos_label, favourable, cv, random_state

    def _rules(self, fitting: Fitting) -> tuple[list[Rule], RuleInputs]:
        if isinstance(self.estimator, str):
            raise EvenhandError('Steering needs other columns than the score. Give a classifier, and cv="prefit".')
        problem, given, rows = fitting.problem, fitting.given, fitting.rows
        outcomes, positive = 1 + problem.needs_outcome_estimates, given.sample.outcome == self._positive
        classifier = self._wrapped if self.group_estimator is None else self.group_estimator
        self.group_estimators_: list[tuple[list[Any], Any]] = []
        estimates, classes = [], []
        for attribute in given.sample.attributes if problem.goals else ():
            asked = GroupTarget.of(attribute, positive.view(np.uint8), rows, outcomes, self.min_group)
            every = np.arange(asked.classes)
            fitted, found = self._cross_fit(classifier, given, fitting.splits, asked.target, every)
            self.group_estimators_.append((fitted, every))
            estimates.append(found[rows])
            classes.append(asked.class_of_level)
        proba = [given_outcome(each, outcomes) for each in estimates]
        found_rules = steer(problem, fitting.inputs.score, proba, classes, fitting.goal_variants) if classes else ()
        return [Steered(each, outcomes) for each in found_rules], fitting.inputs._replace(estimates=estimates)

    def _inputs(self, X: Any) -> RuleInputs:
        return RuleInputs(
            self.risk(X), (), [mean_chances(fitted, X, every) for fitted, every in self.group_estimators_]
        )
