"""The study's fits: every model, for every protected column, on each fold and on all the training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

from evenhand.core.arrays import Ints
from evenhand.core.options.commands import StudyOptions
from evenhand.data.cohort import Cohort
from evenhand.data.splits import Split, folds, strata_of
from evenhand.jobs.study.result import FEATURE_SETS, SAMPLINGS, FeatureSet, Sampling, StudyModel
from evenhand.learn.cross_fit import CrossFit, FitSpec, Prepared, cross_fit
from evenhand.learn.execution import Fitter
from evenhand.learn.features import Features
from evenhand.learn.learners import Learner, built_in
from evenhand.learn.proxies import Proxy, importances, related_features
from evenhand.learn.sampling import balanced_rows
from evenhand.metrics.grouping import Partition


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
    fits: Mapping[StudyModel, CrossFit]

    @property
    def learners(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(model.learner for model in self.fits))

    def twins(self, learner: str) -> list[list[StudyModel]]:
        """Return a learner's models, with those together that are one and the same."""
        by_keys: dict[tuple[str, ...], list[StudyModel]] = {}
        for model in (model for model in self.fits if model.learner == learner):
            by_keys.setdefault(self.fits[model].keys, []).append(model)
        return list(by_keys.values())


@dataclass(frozen=True)
class StudyGrid:
    cohort: Cohort
    outcome: Ints
    features: Features
    learners: Sequence[Learner]
    options: StudyOptions
    fitter: Fitter

    def run(self, split: Split) -> tuple[list[ColumnFits], dict[str, float]]:
        """Return every column's fits, and each feature's importance on all the training rows."""
        cohort, options = self.cohort, self.options
        by_fold = folds(split.train, options.folds, strata_of(cohort), cohort.cluster, options.seed)
        fit = partial(cross_fit, self.fitter.fit, folds=by_fold, holdout=split, refit=True)
        # These are the grid's own XGBoost fits, where it has that learner.
        [boosted] = fit([replace(self._spec(built_in("xgboost", options.trees)), keep_predictor=True)])
        importance = dict(zip([*by_fold, split], map(importances, boosted.predictors), strict=True))
        grouping, columns = cohort.sample.grouping, []
        for partition in grouping.partitions[1:]:
            group = partition.group_of_cell[grouping.cell]
            rounds = {fold: self._round(partition, group, fold, importance[fold]) for fold in importance}
            columns.append((partition, group, list(rounds.values()), self._models(rounds)))
        fits = iter(fit([spec for *_, models in columns for spec in models.values()]))
        fitted = [ColumnFits(*column[:3], dict(zip(column[3], fits, strict=False))) for column in columns]
        return fitted, importance[split]

    def _spec(self, learner: Learner) -> FitSpec:
        cohort = self.cohort
        return FitSpec(learner, self.features, self.outcome, len(cohort.classes), cohort.weight, self.options.seed)

    def _models(self, rounds: Mapping[Split, Round]) -> dict[StudyModel, FitSpec]:
        def prepare(features: FeatureSet, sampling: Sampling, fold: Split) -> Prepared:
            own = rounds[fold]
            return Prepared(own.train[sampling], features=self.features.without(own.removed[features]))

        return {
            StudyModel(learner.name, features, sampling): replace(
                self._spec(learner), prepare=partial(prepare, features, sampling)
            )
            for learner, sampling, features in product(self.learners, SAMPLINGS, FEATURE_SETS)
        }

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
