"""The study's fits: every candidate, for every protected column, on each fold and on all the training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from evenhand.core.arrays import Floats, Ints
from evenhand.core.options.study import StudyOptions
from evenhand.data.cohort import Cohort
from evenhand.data.splits import Split, folds, strata_of
from evenhand.jobs.study.result import FEATURE_SETS, SAMPLINGS, FeatureSet, Sampling, SplitName, StudyModel
from evenhand.learn.execution import Fitter
from evenhand.learn.features import Features
from evenhand.learn.fit import Fit, out_of_fold
from evenhand.learn.learners import Learner, built_in
from evenhand.learn.proxies import Proxy, importances, related_features
from evenhand.learn.sampling import balanced_rows
from evenhand.metrics.grouping import Grouping, Partition


class Round(NamedTuple):
    """One fold, or the test, as one protected column needs it. Nothing here was chosen on the rows it scores."""

    train: Mapping[Sampling, Ints]
    scored: Ints
    removed: Mapping[FeatureSet, tuple[str, ...]]
    proxies: tuple[Proxy, ...]


@dataclass(frozen=True)
class ColumnFits:
    partition: Partition
    group: Ints  # For each row of the cohort.
    rounds: Sequence[Round]  # The folds, and last the test.
    fits: Mapping[StudyModel, Sequence[Fit]]  # One for each round.

    def identity(self, candidate: StudyModel) -> tuple[str, ...]:
        """Equal for candidates that come to the same models."""
        return tuple(fit.key for fit in self.fits[candidate])


@dataclass(frozen=True)
class StudyGrid:
    cohort: Cohort
    outcome: Ints
    features: Features
    learners: Sequence[Learner]
    options: StudyOptions
    fitter: Fitter

    def run(self, split: Split) -> tuple[list[ColumnFits], dict[str, float]]:
        """Runs every fit. Also gives each feature's importance on all the training rows."""
        cohort, options = self.cohort, self.options
        splits = [*folds(split.train, options.folds, strata_of(cohort), cohort.cluster, options.seed), split]
        # These are the grid's own XGBoost fits, where it has that learner.
        booster = built_in("xgboost", options.trees)
        boosted = self.fitter.fit([self._fit(booster, self.features, s.train, s.test, keep=True) for s in splits])
        importance = [importances(each.predictor) for each in boosted]
        grouping = Grouping.of(cohort.attributes, options.intersect)
        columns = [
            self._column(partition, partition.group_of_cell[grouping.cell], splits, importance)
            for partition in grouping.partitions[1:]
        ]
        self.fitter.fit([fit for column in columns for fits in column.fits.values() for fit in fits])
        return columns, importance[-1]

    def scores(self, fits: Sequence[Fit]) -> dict[SplitName, Floats]:
        """In the order of the rows. With two classes, the positive one's alone."""
        *by_fold, tested = self.fitter.fit(fits)
        classes = 1 if len(self.cohort.classes) == 2 else slice(None)
        return {"cv": out_of_fold(by_fold).scores[:, classes], "test": tested.scores[:, classes]}

    def _column(
        self, partition: Partition, group: Ints, splits: Sequence[Split], importance: Sequence[Mapping[str, float]]
    ) -> ColumnFits:
        rounds = [self._round(partition, group, *each) for each in zip(splits, importance, strict=True)]
        fits = {
            StudyModel(learner.name, features, sampling): [
                self._fit(learner, self.features.without(each.removed[features]), each.train[sampling], each.scored)
                for each in rounds
            ]
            for learner, sampling, features in product(self.learners, SAMPLINGS, FEATURE_SETS)
        }
        return ColumnFits(partition, group, rounds, fits)

    def _round(self, partition: Partition, group: Ints, split: Split, importance: Mapping[str, float]) -> Round:
        cohort, options = self.cohort, self.options
        own, protected = (
            self.features.only(map(cohort.table.column_name, names)).names
            for names in (partition.attributes, options.protected)
        )
        proxies = related_features(importance, self.features.without(protected), group, split.train, cohort.weight)
        balanced = balanced_rows(split.train, group, self.outcome, options.seed, options.min_group, cohort.cluster)
        removed = (), own, protected, (*protected, *(proxy.column for proxy in proxies))
        return Round(
            {"none": split.train, "balanced": balanced},
            split.test,
            dict(zip(FEATURE_SETS, removed, strict=True)),
            proxies,
        )

    def _fit(self, learner: Learner, features: Features, train: Ints, scored: Ints, keep: bool = False) -> Fit:
        return Fit(
            learner=learner,
            features=features,
            target=self.outcome,
            classes=len(self.cohort.classes),
            train=train,
            weight=None if self.cohort.weight is None else self.cohort.weight[train],
            seed=self.options.seed,
            scored=scored,
            keep_predictor=keep,
        )
