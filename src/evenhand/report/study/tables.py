"""The study's smaller tables: group sizes, the learners side by side, and the proxies."""

from itertools import product

from evenhand.jobs.study.result import FEATURE_SETS, SAMPLINGS, ColumnStudy, StudyModel, StudyResult
from evenhand.learn.proxies import LEAST_ASSOCIATION, MOST_IMPORTANT
from evenhand.metrics.grouping import group_name
from evenhand.report import cells
from evenhand.report.blocks import Block, Cell, Paragraph, TableBlock
from evenhand.report.study import wording
from evenhand.report.study.layout import Columns, WideTable, row_names

STAGES = {"test": "Test rows", "train": "Training, before sampling", "balanced": "Training, after sampling"}


def size_table(result: StudyResult, column: ColumnStudy, most: int | None = None) -> WideTable:
    sizes, width = column.shared.sizes[:most], len(result.classes) + 1

    def counted(counts: tuple[int, ...] | None) -> list[Cell]:
        if counts is None:
            return [*[Cell("")] * (width - 1), Cell("too few", mark="quiet")]
        return [*map(cells.count, counts), cells.count(sum(counts), "strong")]

    return WideTable(
        f"Rows by {cells.column_label(column.attributes)} and {result.options.outcome}",
        Columns("", ("Group",), [[group_name(each.values) or "Whole set"] for each in sizes]),
        [
            Columns(title, (*result.classes, "All"), [counted(getattr(each, stage)) for each in sizes])
            for stage, title in STAGES.items()
        ],
    )


def learner_table(result: StudyResult, column: ColumnStudy) -> TableBlock:
    """The thesis's Table 4.2."""
    rows = list(product(SAMPLINGS, FEATURE_SETS))
    names = [(wording.SAMPLINGS[sampling], wording.feature_set_name(features, column)) for sampling, features in rows]
    tested = [
        [column.shared.experiments[StudyModel(learner, features, sampling), "test"] for learner in result.learners]
        for sampling, features in rows
    ]
    auc = [[cells.decimal(each.figure("auc", ())) for each in row] for row in tested]
    variance = [[cells.significant(each.figure("auc", None), 2) for each in row] for row in tested]
    return WideTable(
        "The learners on the test rows",
        row_names(("Sampling", "Features"), names),
        [Columns("AUC", result.learners, auc), Columns("Variance of AUC", result.learners, variance)],
        wording.ranking_sentence(column),
    ).whole()


def proxy_block(column: ColumnStudy) -> Block:
    name = cells.column_label(column.attributes)
    rule = (
        f"A proxy is one of XGBoost's {MOST_IMPORTANT} most important columns, is not itself protected, and has a "
        f"Cram\u00e9r's V of {LEAST_ASSOCIATION} or more with {name}."
    )
    if not column.proxies:
        return Paragraph(f"No proxy was found. {rule}", "note")
    rows: list[list[str | Cell]] = [
        [each.column, cells.decimal(each.association, 2), cells.percent(each.importance, 0)] for each in column.proxies
    ]
    return TableBlock(f"Proxies of {name}", ["Column", "Cram\u00e9r's V", "Share of the gain"], rows, rule)
