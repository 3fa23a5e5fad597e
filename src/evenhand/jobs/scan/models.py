"""The two things that a scan trains: scores where none were given, and a guess at each protected column."""

from dataclasses import replace

import numpy as np

from evenhand.core.arrays import Floats, Ints
from evenhand.core.options.commands import ScanOptions
from evenhand.data.cohort import Cohort
from evenhand.data.splits import Split, folds, strata_of
from evenhand.disclosure import count_people, is_large_enough
from evenhand.inference.results import Interval, intervals
from evenhand.jobs.scan.result import Proxies
from evenhand.learn.cross_fit import FitSpec, Prepared, cross_fit
from evenhand.learn.execution import Progress, open_fitter
from evenhand.learn.features import Features
from evenhand.learn.fit import Fit, Fitted
from evenhand.learn.learners import Learner, built_in
from evenhand.learn.proxies import association, importances, related_features
from evenhand.metrics.definitions import AUC, CLASS_WEIGHTED_AUC
from evenhand.metrics.grouping import Attribute

LEARNER = "xgboost"
# A model gets at most this many columns of a wide table: those most related to its target on its training rows.
MOST_INPUTS = 100
MOST_ROWS_TO_SCORE_FROM, MOST_ROWS_TO_GUESS_FROM = 200_000, 20_000
MOST_GROUPS_TO_GUESS = 8
_GUESSING_TREES = 50
_ROWS_FOR_FEWER_FOLDS = 20_000


def default_scores(
    cohort: Cohort, inputs: Features, options: ScanOptions, progress: Progress | None
) -> tuple[Floats, int]:
    """Return each row's score from a model that saw none of that person's rows, and the number of folds."""
    outcome, seed = np.asarray(cohort.outcome == 1).view(np.int8), options.seed
    count = 5 if len(outcome) < _ROWS_FOR_FEWER_FOLDS else 3
    spec = _spec(built_in(LEARNER), inputs, outcome, cohort.weight, seed, MOST_ROWS_TO_SCORE_FROM)
    by_fold = folds(np.arange(len(outcome)), count, strata_of(cohort), cohort.cluster, seed)
    with open_fitter(options, progress=progress) as fitter:
        [fit] = cross_fit(fitter.fit, [spec], by_fold)
    return fit.out_of_fold[:, 1], count


def find_proxies(
    cohort: Cohort, features: Features, halves: Split, options: ScanOptions, progress: Progress | None
) -> tuple[Proxies, ...]:
    """Return each protected column's proxies, learnt on one half of the people and measured on the other."""
    learner, seed, fits = built_in(LEARNER, _GUESSING_TREES), options.seed, {}
    for attribute in cohort.attributes:
        target = _groups_to_guess(attribute, cohort.cluster, options.min_group)
        others = features.without([cohort.table.column_name(attribute.name)])
        train, test = (rows[target[rows] >= 0] for rows in (halves.train, halves.test))
        if others.columns and all(len(np.unique(target[rows])) > 1 for rows in (train, test)):
            spec = _spec(learner, others, target, cohort.weight, seed, MOST_ROWS_TO_GUESS_FROM)
            scored = _some(test, 5 * MOST_ROWS_TO_GUESS_FROM, seed)
            fits[attribute.name] = replace(spec, keep_predictor=True)(Split(train, test), scored)
    with open_fitter(options, progress=progress) as fitter:
        fitted = dict(zip(fits, fitter.fit(list(fits.values())), strict=True))
    return tuple(
        _proxies(attribute.name, fits[attribute.name], fitted[attribute.name], cohort)
        if attribute.name in fits
        else Proxies(attribute.name, Interval(), (), "it needs two groups that are large enough, and another column")
        for attribute in cohort.attributes
    )


def _groups_to_guess(attribute: Attribute, cluster: Ints | None, min_group: int) -> Ints:
    """Return the largest groups, then the others as one. Hidden groups are -1, and take no part."""
    people = count_people(attribute.codes, len(attribute.levels), cluster)
    rank = np.argsort(np.argsort(-people, kind="stable"))
    return np.where(is_large_enough(people, min_group), np.minimum(rank, MOST_GROUPS_TO_GUESS - 1), -1)[attribute.codes]


def _some(rows: Ints, most: int, seed: int) -> Ints:
    return rows if len(rows) <= most else np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))


def _spec(learner: Learner, features: Features, target: Ints, weight: Floats | None, seed: int, most: int) -> FitSpec:
    """Return a model that learns from at most `most` rows, and `MOST_INPUTS` columns."""

    def prepare(split: Split) -> Prepared:
        train = _some(split.train, most, seed)
        if len(features.columns) <= MOST_INPUTS:
            return Prepared(train)
        sample = _some(train, MOST_ROWS_TO_GUESS_FROM, seed)
        strongest = sorted(features, key=lambda feature: -association(feature, target, sample, weight))
        return Prepared(train, features=features.only(feature.name for feature in strongest[:MOST_INPUTS]))

    return FitSpec(learner, features, target, int(target.max()) + 1, weight, seed, prepare=prepare)


def _proxies(name: str, fit: Fit, fitted: Fitted, cohort: Cohort) -> Proxies:
    rows = fitted.rows
    sample = replace(cohort.sample.as_one_group(), outcome=fit.target, classes=fit.classes).take(rows)
    score, metric = (fitted.scores[:, 1], AUC) if fit.classes == 2 else (fitted.scores, CLASS_WEIGHTED_AUC)
    [auc] = intervals(sample.measure(None, [metric], score).estimates["auc"].bounds())
    if auc.low is None or auc.low <= 0.5:
        return Proxies(name, auc, ())
    related = related_features(importances(fitted.predictor), fit.features, fit.target, rows, cohort.weight)
    return Proxies(name, auc, tuple(sorted(related, key=lambda proxy: -proxy.importance)))
