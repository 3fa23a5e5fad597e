"""A study as tidy polars frames."""

from collections.abc import Callable

import polars as pl

from evenhand.api import tables
from evenhand.jobs.study.result import ColumnStudy, Experiment, StudyModel, StudyResult
from evenhand.metrics.grouping import group_name
from evenhand.report.cells import column_label


def by_experiment(result: StudyResult, frame: Callable[[Experiment], pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(
        _labelled(frame(experiment), column, candidate, split=split)
        for column in result.columns
        for (candidate, split), experiment in column.exact.experiments.items()
    )


def group_frame(experiment: Experiment) -> pl.DataFrame:
    return tables.group_frame(experiment.evaluation)


def spread_frame(experiment: Experiment) -> pl.DataFrame:
    return tables.spread_frame(experiment.evaluation)


def change_frame(experiment: Experiment) -> pl.DataFrame:
    rows = [
        (axis, metric, None if values is None else group_name(values) or "All", c.direction, c.relative, *c.difference)
        for (axis, metric, values), c in experiment.changes.items()
    ]
    schema = dict.fromkeys(("changed", "metric", "group", "direction"), pl.String)
    return pl.DataFrame(
        rows, schema | dict.fromkeys(("relative", "difference", "low", "high"), pl.Float64), orient="row"
    )


def threshold_frame(result: StudyResult) -> pl.DataFrame:
    frames = []
    for column in result.columns:
        for candidate, found in column.exact.thresholds.items():
            tested = tables.threshold_frame([found.tested])["difference"] if found.tested else pl.lit(None, pl.Float64)
            frame = tables.threshold_frame([found.chosen]).with_columns(test_difference=tested)
            frames.append(_labelled(frame, column, candidate))
    return pl.concat(frames) if frames else pl.DataFrame()


def finding_frame(result: StudyResult) -> pl.DataFrame:
    rows = [
        (column_label(column.attributes), each.remedy, each.verdict, each.variance, each.performance)
        for column in result.columns
        for each in column.findings
    ]
    schema = dict.fromkeys(("protected", "remedy", "verdict"), pl.String)
    return pl.DataFrame(rows, schema | dict.fromkeys(("variance", "performance"), pl.Float64), orient="row")


def _labelled(frame: pl.DataFrame, column: ColumnStudy, candidate: StudyModel, **more: str) -> pl.DataFrame:
    labels = {"protected": column_label(column.attributes), **candidate._asdict(), **more}
    return frame.with_columns(pl.lit(text).alias(name) for name, text in labels.items()).select(
        *labels, pl.exclude(list(labels))
    )
