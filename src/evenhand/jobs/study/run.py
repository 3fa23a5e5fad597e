"""The study, from a table to its result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evenhand.core.errors import EvenhandError
from evenhand.core.options.study import StudyOptions
from evenhand.data.splits import split_cohort
from evenhand.inference.results import Evaluation
from evenhand.jobs.study.cautions import check_split, study_warnings
from evenhand.jobs.study.column import ColumnScorer
from evenhand.jobs.study.grid import StudyGrid
from evenhand.jobs.study.result import SPLITS, ColumnStudy, StudyModel, StudyResult
from evenhand.learn.choosing import choose_features
from evenhand.learn.execution import Fitter
from evenhand.learn.leaks import without_leaks
from evenhand.learn.learners import Learner


def run_study(data: Any, test: Any, options: StudyOptions, learners: Sequence[Learner], fitter: Fitter) -> StudyResult:
    cohort, split = split_cohort(data, test, options.test_share, options, several_classes=True)
    if cohort.outcome is None:
        raise EvenhandError("A study needs --outcome.")
    notes = check_split(cohort, cohort.outcome, split, options)
    choice = without_leaks(choose_features(cohort.table, options), cohort, split.train, options)
    grid = StudyGrid(cohort, cohort.outcome, choice.every, learners, options, fitter)
    fitted, importance = grid.run(split)
    columns = tuple(ColumnScorer(grid, column).study() for column in fitted)
    groups = _every_group(columns)
    rows = cohort.rows.showing({g.key for g in groups.groups if not g.hidden}, options.min_group)
    return StudyResult(
        options=cohort.pinned(options),
        source=cohort.table.file_name,
        classes=cohort.classes,
        learners=tuple(learner.name for learner in learners),
        rows=rows,
        shared_rows=rows.redacted(rows.used),
        features=choice.every.names,
        unused=choice.unused,
        columns=columns,
        warnings=tuple(study_warnings(columns[0], importance)),
        notes=(*cohort.notes, *choice.notes, *notes),
    )


def _every_group(columns: Sequence[ColumnStudy]) -> Evaluation:
    """The groups of all the columns, as they are shown or hidden in either split."""
    evaluations = [
        column.exact.experiments[StudyModel(column.by_auc.learners[0]), split].evaluation
        for column in columns
        for split in SPLITS
    ]
    return replace(evaluations[0], groups=tuple(group for each in evaluations for group in each.groups))
