"""`evenhand.study`."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from evenhand.api import study_tables
from evenhand.api.keywords import ByColumn, Column, File, Label, Names, Share, takes
from evenhand.api.learners import parse_training_call
from evenhand.api.result import Result
from evenhand.core.options.study import StudyOptions
from evenhand.jobs.study.result import StudyResult
from evenhand.jobs.study.run import run_study
from evenhand.learn.execution import open_fitter
from evenhand.report.blocks import Block, Document, Sheet
from evenhand.report.progress import progress_bar
from evenhand.report.study.record import study_record
from evenhand.report.study.screen import study_screen
from evenhand.report.study.sheets import study_sheets


class Study(Result):
    """What a study found. Its tables and `to_dict` are exact; the report and the workbook are made for sharing."""

    def __init__(self, found: StudyResult, inputs: Sequence[Any] = ()) -> None:
        super().__init__(found.options, inputs)
        self._found = found

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._found.warnings

    @property
    def groups(self) -> pl.DataFrame:
        """Each metric in each group of each experiment, with its 95% interval."""
        return study_tables.by_experiment(self._found, study_tables.group_frame)

    @property
    def spread(self) -> pl.DataFrame:
        """Each metric's range and variance over the groups, in each experiment."""
        return study_tables.by_experiment(self._found, study_tables.spread_frame)

    @property
    def changes(self) -> pl.DataFrame:
        """What sampling and removal changed, with paired 95% intervals. `group` is null for the variance."""
        return study_tables.by_experiment(self._found, study_tables.change_frame)

    @property
    def thresholds(self) -> pl.DataFrame:
        """The candidate thresholds, with their differences out of fold and on the test rows."""
        return study_tables.threshold_frame(self._found)

    @property
    def findings(self) -> pl.DataFrame:
        """Each remedy's verdict, with its median relative change in variance and in performance."""
        return study_tables.finding_frame(self._found)

    def to_dict(self) -> dict[str, Any]:
        return study_record(self._found)

    def screen(self) -> list[Block]:
        return study_screen(self._found)

    def _document(self) -> Document:
        from evenhand.report.study.document import study_document

        return study_document(self._found)

    def _sheets(self) -> list[Sheet]:
        return study_sheets(self._found)


@takes(StudyOptions)
def study(
    data: Any = None, *, outcome: Column = None, protected: Column = None, test: Any = None, learners: Any = None,
    trees: int | None = None, folds: int | None = None, test_share: Share = None, youden_slack: Share = None,
    positive: Label = None, favourable: Label = None, weight: Column = None, cluster: Column | bool = None,
    bins: ByColumn = None, merge: ByColumn = None, exclude: ByColumn = None, reference: ByColumn = None,
    intersect: bool | None = None, min_group: int | None = None, scheduler: Any = None,
    features: Names = None, drop: Names = None, seed: int | None = None, jobs: int | None = None,
    missing: Names = None, names: Names = None, sheet: str | None = None, encoding: str | None = None,
    out: File = None, plan: File = None,
) -> Study:  # fmt: skip
    """Return how learners fare in each group, with and without the protected columns and balanced sampling.

    data: A path; a pandas, polars or Arrow frame; or a dict of arrays.
    test: The test rows, in any of those forms; by default a share of `data` is held out.
    learners: Names and scikit-learn classifiers, in a list or in a dict that names them.
    out: A folder to save the result in. A study that was interrupted resumes from the fits it left there.
    plan: A saved `plan.toml`, whose options apply unless they are given here.

    >>> import evenhand, numpy as np
    >>> x, noise, group = np.random.default_rng(0).random((3, 3000))
    >>> rows = {"x": x, "sex": np.where(group < 0.5, "F", "M"), "ill": noise < x}
    >>> result = evenhand.study(rows, outcome="ill", protected="sex", learners="logistic", folds=2, jobs=1)
    >>> sorted(set(result.groups["group"]))
    ['All', 'F', 'M']
    """
    table, parsed, chosen = parse_training_call(StudyOptions, locals())
    Study._check_out(out, [data, test])
    with progress_bar("Fits") as progress, open_fitter(parsed, out, progress) as fitter:
        return Study(run_study(table, test, parsed, chosen, fitter), [data, test]).saved_to(out)
