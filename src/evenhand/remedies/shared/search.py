"""The search that the remedies take part in: its rows, its learners, and the fits that they share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.core.options.mitigate import MitigateOptions
from evenhand.data.cohort import Cohort
from evenhand.data.sequences import Readings, Recipe
from evenhand.data.splits import Split, folds, strata_of
from evenhand.inference.sample import Sample
from evenhand.inference.verdicts import Criteria
from evenhand.learn.choosing import FeatureChoice
from evenhand.learn.features import Features, digest
from evenhand.learn.fit import Fit
from evenhand.learn.fitter import Fitter
from evenhand.learn.learners import Learner
from evenhand.metrics.definitions import CountMetric
from evenhand.policy.aims import Aim
from evenhand.policy.choice import SafetyMargin
from evenhand.policy.common_threshold import best_threshold
from evenhand.policy.problem import Problem
from evenhand.remedies.shared.candidate import Candidate, Proposal, Scores
from evenhand.store.rules import OneThreshold
from evenhand.store.scorers.column import ScoreColumn
from evenhand.store.scorers.folds import FoldAverage, average

# From a fold's training rows, the rows to learn from and their weights.
Prepare = Callable[[Ints], tuple[Ints, Floats | None]]


@dataclass(frozen=True, eq=False)
class Windows:
    """The time series behind a search's features."""

    readings: Readings
    recipe: Recipe
    fixed: Features  # The inputs that are no summaries: one value for the whole window.


@dataclass(frozen=True, eq=False, kw_only=True)
class PartOfTraining(Problem):
    """Some training rows, held to the groups and references of them all. Fewer rows must not mean fewer goals."""

    whole: Problem

    @cached_property
    def references(self) -> tuple[int, ...]:
        return self.whole.references

    def has_enough(self, metric: CountMetric) -> Bools:
        return self.whole.has_enough(metric)


@dataclass(frozen=True, eq=False)
class Search:
    options: MitigateOptions
    cohort: Cohort
    split: Split
    sample: Sample  # The whole cohort.
    features: FeatureChoice  # Under --score it may hold no column.
    learners: tuple[Learner, ...]
    fitter: Fitter
    windows: Windows | None = None
    _problems: dict[str, Problem] = field(default_factory=dict, init=False)

    @property
    def inputs(self) -> Features:
        return self.features.every if self.options.attribute_use == "direct" else self.features.inputs

    @property
    def caution(self) -> SafetyMargin:
        options, test_rows = self.options, len(self.split.test) if self.options.confirm else None
        return SafetyMargin(options.confidence, test_rows, folds=None if options.score else options.folds)

    def aims(self, scores: Scores) -> tuple[Aim, ...]:
        return self.caution.aims(len(scores.rows))

    def problem(self, rows: Ints) -> Problem:
        if (key := digest(rows)) not in self._problems:
            options, cohort = self.options, self.cohort
            favourable = cohort.selection_is_favourable
            criteria = Criteria(options.min_group, cohort.reference, selection_is_favourable=favourable)
            is_part = len(rows) < len(self.split.train) and np.isin(rows, self.split.train).all()
            kind = partial(PartOfTraining, whole=self.problem(self.split.train)) if is_part else Problem
            self._problems[key] = kind(
                self.sample.take(rows), options.goals, options.objective, options.capacity, criteria, options.threshold
            )
        return self._problems[key]

    @cached_property
    def folds(self) -> list[Split]:
        return folds(
            self.split.train, self.options.folds, strata_of(self.cohort), self.cohort.cluster, self.options.seed
        )

    @cached_property
    def unmitigated(self) -> list[Scores]:
        """The given score, or each learner's."""
        if (score := self.cohort.score) is None:
            return self.cross_fit(self.learners, self.inputs)
        train, test = score[self.split.train, None], score[self.split.test, None]
        scorer = ScoreColumn(self.options.score, float(train.min()), float(train.max()))
        return [Scores("score", scorer, self.split.train, train, test)]

    def cut(self, scores: Scores) -> Candidate:
        """The scores at their best threshold, with no regard to the goals."""
        return Candidate(scores, OneThreshold(best_threshold(self.problem(scores.rows), scores.score)))

    def usual_threshold(self, scores: Scores) -> float:
        """The threshold that unmitigated scores would be used with."""
        given = self.options.threshold
        return best_threshold(self.problem(scores.rows), scores.score) if given is None else given

    def cross_fit(
        self,
        learners: Sequence[Learner],
        features: Features,
        prepare: Prepare | None = None,
        target: Ints | None = None,
        classes: int = 2,
    ) -> list[Scores]:
        """Each learner's out-of-fold scores, and the average of its folds' models. `target` replaces the outcome."""
        target = self.sample.outcome if target is None else target
        prepared = [(prepare or self.as_they_are)(fold.train) for fold in self.folds]
        fits = [
            Fit(
                learner=learner,
                features=features,
                target=target,
                classes=classes,
                train=rows,
                weight=weight,
                seed=self.options.seed,
                scored=np.concatenate([fold.test, self.split.test]),
                keep_predictor=True,
            )
            for learner in learners
            for fold, (rows, weight) in zip(self.folds, prepared, strict=True)
        ]
        fitted, found = iter(self.fitter.fit(fits)), []
        order = np.argsort(np.concatenate([fold.test for fold in self.folds]))
        for learner in learners:
            own = [next(fitted) for _ in self.folds]
            held_out, test = zip(*(np.split(each.scores, [-len(self.split.test)]) for each in own), strict=True)
            scorer = FoldAverage(tuple(each.predictor for each in own if each.predictor))
            found.append(Scores(learner.name, scorer, self.split.train, np.concatenate(held_out)[order], average(test)))
        return found

    def as_they_are(self, rows: Ints) -> tuple[Ints, Floats | None]:
        return rows, None if self.cohort.weight is None else self.cohort.weight[rows]


@dataclass(frozen=True)
class Remedy:
    summary: str
    propose: Callable[[Search], Proposal]
    order: int  # Remedies run in this order, and a tie goes to the earlier: put the simpler first.
    attribute_use: str = "training"  # The least that the user must allow.
    trains: bool = False  # It needs a learner, and so cannot mend a given score.
    by_default: bool = True
    check: Callable[[MitigateOptions], object] | None = None  # Refuses what it cannot do, before any fit.
