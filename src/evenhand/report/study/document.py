"""The study's report: the opening page, then each protected column's evidence and sheets."""

from dataclasses import replace
from functools import partial

from evenhand.jobs.study.result import SAMPLINGS, SPLITS, ColumnStudy, StudyModel, StudyResult
from evenhand.report import cells
from evenhand.report.blocks import Block, Chart, Document, Heading, Paragraph, Section
from evenhand.report.left_out import left_out_table
from evenhand.report.settings import settings_table
from evenhand.report.study import performance, plots, tables, thresholds, wording
from evenhand.report.study.summary import left_out_blocks, opening_blocks
from evenhand.report.thresholds import boundary_chart

_MOST_GROUPS = 14
_MOST_SIZES = 40
_METHOD = (
    "The performance sheets decide by the likeliest class. Precision, recall and F1 are averages over the outcome "
    "classes, weighted by their size. Cross-validation figures pool the out-of-fold scores. Scaling, sampling and the "
    "choice of proxies see only the rows that a model is trained on. A variance across groups includes noise, so "
    "small groups raise it. The paired intervals describe these fitted models, and not how another training sample "
    "would change them. The opening verdicts use Holm's correction within each protected column."
)


def study_document(result: StudyResult) -> Document:
    evidence = [
        Section(f"By {cells.column_label(column.attributes)}", _column_blocks(result, column), new_page=True)
        for column in result.columns
    ]
    left_out = left_out_table(result.shared_rows)
    return Document(
        f"Fairness study of {result.options.outcome}",
        f"{result.source or 'A table in memory'}, by {', '.join(result.options.protected)}",
        [
            Section("", opening_blocks(result)),
            Section("What was left out", left_out_blocks(result)),
            *evidence,
            Section("How to read this", [Paragraph(_METHOD), *left_out, settings_table(result.options)]),
        ],
    )


def _column_blocks(result: StudyResult, column: ColumnStudy) -> list[Block]:
    name = cells.column_label(column.attributes)
    caption = "Lower and to the right is better. A filled marker has no remedy; each open one has some."
    blocks: list[Block] = [
        *_size_blocks(result, column),
        Heading("Learners and proxies"),
        tables.learner_table(result, column),
        Chart(f"learners {name}", caption, partial(plots.draw_learners, column, result.learners)),
        tables.proxy_block(column),
    ]
    for split in SPLITS:
        groups = performance.shown_values(column, split, _MOST_GROUPS)
        blocks += [Heading(f"Performance sheet: {performance.SPLIT_NAMES[split]}"), Paragraph(performance.KEY, "note")]
        if len(groups) < len(performance.shown_values(column, split)):
            blocks.append(Paragraph(f"These are the {len(groups)} largest groups. The workbook has all.", "note"))
        for learner in result.learners:
            blocks += performance.performance_table(column, split, learner, groups).in_parts(5)
    sheet = thresholds.threshold_table(column, _MOST_GROUPS)
    blocks += [Heading("Threshold sheet"), *(sheet.in_parts(6) if sheet else [thresholds.NO_THRESHOLDS])]
    return [*blocks, *_boundary_charts(column)]


def _size_blocks(result: StudyResult, column: ColumnStudy) -> list[Block]:
    blocks: list[Block] = [*tables.size_table(result, column, _MOST_SIZES).in_parts(max(16 // len(result.classes), 1))]
    if len(column.shared.sizes) > _MOST_SIZES:
        blocks.append(Paragraph(f"The workbook has all {len(column.shared.sizes) - 1:,} groups.", "note"))
    if drawn := [each for each in column.shared.sizes[1:_MOST_SIZES] if each.train]:
        caption = "Balanced sampling brings every group to the mean size, and keeps its mix of outcomes."
        name = f"sizes {cells.column_label(column.attributes)}"
        blocks.append(Chart(name, caption, partial(plots.draw_sizes, drawn, result.classes)))
    return blocks


def _boundary_charts(column: ColumnStudy) -> list[Chart]:
    """For the most accurate learner, before and after sampling."""
    learner, found = column.by_auc.learners[0], []
    for sampling in SAMPLINGS:
        sheets = column.shared.thresholds.get(StudyModel(learner, "all", sampling))
        if sheets and sheets.chosen.winner is not None:
            stage = f"{wording.SAMPLINGS[sampling]} sampling"
            chart = boundary_chart(sheets.chosen, f"boundaries {cells.column_label(column.attributes)} {stage}")
            found.append(replace(chart, caption=f"{learner} with all features, {stage}, out of fold. {chart.caption}"))
    return found
