"""The base of the estimators that fit a rule to a classifier's out-of-fold scores."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from evenhand.core.arrays import Floats, Ints
from evenhand.core.errors import EvenhandError, listing, quoted
from evenhand.core.options.mitigate import MitigateOptions
from evenhand.data.splits import folds
from evenhand.estimators.base import Given, Wrapper
from evenhand.estimators.scoring import PRECOMPUTED, held_out_chances, mean_chances
from evenhand.inference.constraints import check_goal_names
from evenhand.inference.verdicts import Criteria
from evenhand.metrics.counts import Counts, sums_by
from evenhand.metrics.grouping import group_name
from evenhand.policy.choice import Assessment, SafetyMargin, are_fixes, choose
from evenhand.policy.common_threshold import best_threshold
from evenhand.policy.goal_variants import GoalVariant
from evenhand.policy.problem import Objective, Problem
from evenhand.store.rules import OneThreshold, Rule, RuleInputs


@dataclass(frozen=True, eq=False)
class Fitting:
    given: Given
    splits: Sequence[tuple[Ints, Ints]]
    rows: Ints  # Those with a weight, which the problem and the evidence hold.
    problem: Problem
    inputs: RuleInputs
    goal_variants: tuple[GoalVariant, ...]


class Deciding(Wrapper, ABC):
    def __init__(
        self,
        estimator: Any = None,
        *,
        goal: str | Sequence[str] | None = None,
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
        self.estimator, self.goal, self.maximize, self.capacity = estimator, goal, maximize, capacity
        self.confidence, self.min_group, self.intersect = confidence, min_group, intersect
        self.pos_label, self.favourable, self.cv, self.random_state = pos_label, favourable, cv, random_state

    @abstractmethod
    def _rules(self, fitting: Fitting) -> tuple[list[Rule], RuleInputs]:
        """The rules to choose from, and what they read of the training rows."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, protected: Any = None, sample_weight: Any = None) -> Self:
        asked = {name: getattr(self, name) for name in ("goal", "maximize", "capacity", "confidence", "min_group")}
        options = MitigateOptions(**{n: MitigateOptions.parse_one(n, v) for n, v in asked.items() if v is not None})
        check_goal_names(options.goals)
        if options.objective == "tpr" and not options.capacity:
            raise EvenhandError(
                "Selecting everybody gives the highest tpr. Give a capacity, or maximize another metric."
            )
        given = self._read(X, y, protected, sample_weight, self.intersect)
        if len(self.classes_) != 2:
            found = type_of_target(self.classes_) if len(self.classes_) > 2 else "one class"
            raise EvenhandError(f"Only binary classification is supported, and y has {found} labels.")
        self._positive, self.groups_ = self._class(self.pos_label, 1), given.groups
        rows = np.flatnonzero(given.sample.sample_weight)
        sample = replace(given.sample, outcome=(given.sample.outcome == self._positive).view(np.uint8)).take(rows)
        favourable = self._class(self.favourable, self._positive) == self._positive
        criteria = Criteria(options.min_group, selection_is_favourable=favourable)
        problem = Problem(sample, options.goals if given.groups else (), options.objective, options.capacity, criteria)
        problem.check()
        if problem.goals and not problem.conditions:
            raise EvenhandError(f"No two groups have {options.min_group} rows behind their rate. Lower min_group.")
        if left_out := [group_name(each.values) for each in problem.not_fitted]:
            warnings.warn(
                f"The goal does not cover {listing(left_out)}: too few rows lie behind the rate.", stacklevel=2
            )
        splits = self._splits(given)
        inputs = RuleInputs(self._held_out_score(given, splits)[rows], [each.codes for each in sample.attributes])
        safety_margin = SafetyMargin(options.confidence, folds=None if self._is_prefit else len(splits))
        goal_variants = safety_margin.goal_variants(len(sample)) if problem.goals else (GoalVariant(),)
        self._choose(problem, *self._rules(Fitting(given, splits, rows, problem, inputs, goal_variants)), safety_margin)
        self._objective = problem.maximize, problem.base_rate
        return self

    def risk(self, X: Any) -> Floats:
        """The classifier's score for the positive class, before any rule."""
        check_is_fitted(self, "rule_")
        return mean_chances(self.estimators_, X, self.classes_)[:, self._positive]

    def _decision_function(self, inputs: RuleInputs) -> Floats:
        margin = np.nan_to_num(self.rule_.margin(inputs))
        # scikit-learn reads a value above zero as the second class, where a rule selects at zero too.
        return np.where(margin == 0, np.finfo(float).tiny, margin) * (1 if self._positive else -1)

    def _labels(self, decision_function: Floats) -> Any:
        return self.classes_[(decision_function > 0).astype(int)]

    def _score(self, predicted: Any, y: Any, sample_weight: Any) -> float:
        actual, decided = (np.asarray(each).ravel() == self.classes_[self._positive] for each in (y, predicted))
        weight = np.ones(len(actual)) if sample_weight is None else np.asarray(sample_weight)
        counts = Counts(sums_by(2 * actual + decided, weight, 4).reshape(2, 2))
        return float(Objective.named(*self._objective).metric(counts))

    def _class(self, label: Any, default: int) -> int:
        if label is not None and label not in self.classes_.tolist():
            raise EvenhandError(f"{quoted(label)} is not among the classes {listing(self.classes_)}.")
        return default if label is None else self.classes_.tolist().index(label)

    @property
    def _is_prefit(self) -> bool:
        return isinstance(self.estimator, str) or (isinstance(self.cv, str) and self.cv == "prefit")

    def _splits(self, given: Given) -> list[tuple[Ints, Ints]]:
        sample, every = given.sample, np.arange(len(given.sample))
        if self._is_prefit or isinstance(self.cv, int | np.integer):
            count = self.cv if isinstance(self.cv, int | np.integer) else 5
            strata = [sample.outcome, *(each.codes for each in sample.attributes)]
            return [(s.train, s.test) for s in folds(every, min(int(count), len(every)), strata, None, self._seed())]
        splits = list(check_cv(self.cv, sample.outcome, classifier=True).split(given.X, sample.outcome))
        if not np.array_equal(np.sort(np.concatenate([held_out for _, held_out in splits])), every):
            raise EvenhandError("cv must hold every row out exactly once, as StratifiedKFold does.")
        return splits

    def _held_out_score(self, given: Given, splits: Sequence[tuple[Ints, Ints]]) -> Floats:
        if isinstance(self.estimator, str) and self.estimator != PRECOMPUTED:
            raise EvenhandError(f'estimator is a classifier or "{PRECOMPUTED}", not {quoted(self.estimator)}.')
        if self._is_prefit:
            self.estimators_ = [self._wrapped]
            return mean_chances(self.estimators_, given.X, self.classes_)[:, self._positive]
        labels = self.classes_[given.sample.outcome]
        self.estimators_, found = self._cross_fit(self._wrapped, given, splits, labels, self.classes_)
        return found[:, self._positive]

    def _cross_fit(
        self, classifier: Any, given: Given, splits: Sequence[tuple[Ints, Ints]], y: Any, classes: Any
    ) -> tuple[list[Any], Floats]:
        weight = given.sample.weight
        fitted = [
            self._fitted(classifier, given.X, y, train, None if weight is None else weight[train])
            for train, _ in splits
        ]
        return fitted, held_out_chances(fitted, given.X, classes, [held_out for _, held_out in splits])

    def _choose(self, problem: Problem, rules: list[Rule], inputs: RuleInputs, safety_margin: SafetyMargin) -> None:
        """With no goal, the first rule is the estimator's own answer."""
        usual = OneThreshold(best_threshold(problem, inputs.score))
        if not problem.goals:
            self.rule_, self.basis_ = next(iter(rules), usual), None
            return
        rules = [usual, *rules]
        measured = (problem.measure((rule.margin(inputs) >= 0).view(np.uint8)) for rule in rules)
        assessments = [Assessment.of(problem, each, safety_margin.confidence) for each in measured]
        offered = are_fixes(problem, assessments, assessments[0])
        offered[0] |= not offered.any()
        choice = choose(assessments, offered, safety_margin)
        self.rule_, self.basis_ = rules[choice.chosen], choice.basis
        if not assessments[choice.chosen].is_met:
            warnings.warn(f"No useful rule meets {listing(problem.goals)}. This is the nearest.", stacklevel=3)
