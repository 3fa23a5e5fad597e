"""An evaluation as tidy polars frames: one row per group, or column, and metric."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from evenhand.inference.results import Evaluation
from evenhand.metrics.grouping import Values, group_name
from evenhand.policy.threshold_sheet import ThresholdSheet
from evenhand.report.cells import column_label


def who(attributes: tuple[str, ...], values: Values) -> tuple[str, str]:
    return column_label(attributes), group_name(values) or "All"


def tidy_frame(rows: Iterable[tuple[Any, ...]], texts: str, numbers: str, **others: Any) -> pl.DataFrame:
    schema = dict.fromkeys(texts.split(), pl.String) | dict.fromkeys(numbers.split(), pl.Float64) | others
    return pl.DataFrame(list(rows), schema=schema, orient="row")


def group_frame(evaluation: Evaluation) -> pl.DataFrame:
    rows = (
        (*who(group.attributes, group.values), name, *interval, group.n)
        for group in evaluation.groups
        for name, interval in group.metrics.items()
    )
    return tidy_frame(rows, "protected group metric", "value low high", n=pl.Int64)


def comparison_frame(evaluation: Evaluation) -> pl.DataFrame:
    rows = (
        (*who(c.attributes, c.values), group_name(c.reference), c.metric, c.verdict, *c.difference, *c.ratio)
        for c in evaluation.comparisons
    )
    numbers = "difference difference_low difference_high ratio ratio_low ratio_high"
    return tidy_frame(rows, "protected group reference metric verdict", numbers)


def spread_frame(evaluation: Evaluation) -> pl.DataFrame:
    rows = (
        (column_label(s.attributes), s.metric, s.range, s.variance, s.variance_beyond_noise) for s in evaluation.spread
    )
    return tidy_frame(rows, "protected metric", "range variance variance_beyond_noise")


def threshold_frame(sheets: Iterable[ThresholdSheet]) -> pl.DataFrame:
    rows = (
        (
            column_label(sheet.attributes),
            candidate.name,
            candidate.threshold,
            candidate.difference,
            index == sheet.winner,
        )
        for sheet in sheets
        for index, candidate in enumerate(sheet.with_search)
    )
    return tidy_frame(rows, "protected candidate", "threshold difference", is_fairness_threshold=pl.Boolean)
