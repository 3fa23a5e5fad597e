"""The study's workbook: the findings, then the thesis's three sheets for each protected column."""

from evenhand.jobs.study.result import SPLITS, ColumnStudy, SplitName, StudyResult
from evenhand.report import cells
from evenhand.report.blocks import Block, Heading, Paragraph, Sheet
from evenhand.report.settings import settings_table
from evenhand.report.study import performance, tables, thresholds
from evenhand.report.study.summary import left_out_blocks, opening_blocks

_TABS: dict[SplitName, str] = {"cv": "CV", "test": "Test"}


def study_sheets(result: StudyResult) -> list[Sheet]:
    return [
        Sheet("Summary", [*opening_blocks(result), Heading("What was left out"), *left_out_blocks(result)]),
        *(sheet for column in result.columns for sheet in _column_sheets(result, column)),
        Sheet("Settings", [settings_table(result.options)]),
    ]


def _column_sheets(result: StudyResult, column: ColumnStudy) -> list[Sheet]:
    name, sheet = cells.column_label(column.attributes), thresholds.threshold_table(column)
    return [
        *(Sheet(f"{_TABS[split]} {name}", _performance_blocks(result, column, split)) for split in SPLITS),
        Sheet(f"Thresholds {name}", [sheet.whole() if sheet else thresholds.NO_THRESHOLDS]),
        Sheet(f"Learners {name}", [tables.learner_table(result, column), tables.proxy_block(column)]),
    ]


def _performance_blocks(result: StudyResult, column: ColumnStudy, split: SplitName) -> list[Block]:
    groups = performance.shown_values(column, split)
    return [
        Heading(f"Performance by {cells.column_label(column.attributes)}: {performance.SPLIT_NAMES[split]}"),
        Paragraph(performance.KEY),
        tables.size_table(result, column).whole(),
        *(performance.performance_table(column, split, learner, groups).whole() for learner in result.learners),
    ]
