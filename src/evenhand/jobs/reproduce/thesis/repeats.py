"""The study, once for each of several seeds."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from evenhand.core.options.reproduce import ReproduceOptions
from evenhand.core.options.study import StudyOptions
from evenhand.jobs.reproduce.result import Figure
from evenhand.jobs.study.result import StudyModel, StudyResult
from evenhand.jobs.study.run import run_study
from evenhand.learn.execution import open_fitter
from evenhand.learn.learners import learners_of


def one_study(table: pl.DataFrame, test: pl.DataFrame | None, given: Mapping[str, Any]) -> StudyResult:
    options = StudyOptions.parsed(given)
    with open_fitter(options) as fitter:
        return run_study(table, test, options, learners_of(options.learners, options.trees), fitter)


def repeated_studies(
    table: pl.DataFrame,
    given: Mapping[str, Any],
    repeats: int,
    options: ReproduceOptions,
    progress: Callable[[int, int], None],
) -> list[StudyResult]:
    repeats, studies = options.repeats or repeats, []
    for repeat in range(repeats):
        progress(repeat, repeats)
        studies.append(one_study(table, None, {**given, "seed": options.seed + repeat, "jobs": options.jobs}))
    return studies


def tested(study: StudyResult, learner: str, metric: str, variance: bool = False) -> float | None:
    """With no remedy, on the test rows: of the whole set, or across the first protected column's groups."""
    return study.columns[0].exact.experiments[StudyModel(learner), "test"].figure(metric, None if variance else ())


def auc_figures(studies: Sequence[StudyResult], published: Mapping[str, float]) -> list[Figure]:
    return [
        Figure.over_repeats(f"Test AUC, {learner}", auc, (tested(study, learner, "auc") for study in studies))
        for learner, auc in published.items()
    ]


def splits_text(studies: Sequence[StudyResult]) -> str:
    splits = "1 random split" if len(studies) == 1 else f"{len(studies)} random splits"
    return f"{splits}, with thresholds chosen by {studies[0].options.folds}-fold cross-validation"
