"""The study's opening page, which the workbook repeats."""

from evenhand.jobs.study.result import ColumnStudy, StudyResult
from evenhand.report import cells
from evenhand.report.blocks import Block, Bullets, Heading, Item, Paragraph
from evenhand.report.left_out import ROUNDING_NOTE, left_out_items, some_of
from evenhand.report.study import wording

VERDICT_KEY = (
    "A remedy helped if, on the test rows, it lowered the variance between groups beyond noise and lifted the worst "
    "group. Within noise means that these rows cannot show an effect, not that there is none."
)


def opening_blocks(result: StudyResult) -> list[Block]:
    return [
        *(Paragraph(text, "warning") for text in result.warnings),
        Paragraph(wording.headline(result), "lead"),
        Paragraph(wording.design_sentence(result, result.columns[0].shared, False)),
        Paragraph(VERDICT_KEY, "note"),
        *(block for column in result.columns for block in _column_blocks(column)),
    ]


def left_out_blocks(result: StudyResult) -> list[Block]:
    hidden = hidden_sentence(result)
    items = [*left_out_items(result.shared_rows), *map(Item, filter(None, [hidden, *result.notes]))]
    return [
        Bullets(items) if items else Paragraph("No row, group or column was left out."),
        *([Paragraph(ROUNDING_NOTE, "note")] if False else []),
    ]


def hidden_sentence(result: StudyResult) -> str:
    names = dict.fromkeys(name for column in result.columns for name in _hidden(column))
    where = (
        f"Fewer than {result.options.min_group} people in the training or the test rows, so not shown or judged there"
    )
    return f"{where}: {some_of(list(names))}." if names else ""


def _hidden(column: ColumnStudy) -> list[str]:
    return [
        cells.group_label(column.attributes, each.values)
        for each in column.exact.sizes
        if None in (each.train, each.test)
    ]


def _column_blocks(column: ColumnStudy) -> list[Block]:
    return [
        Heading(f"By {cells.column_label(column.attributes)}"),
        Paragraph(f"{wording.spread_sentence(column, column.shared)} {wording.ranking_sentence(column)}"),
        Bullets([wording.finding_item(finding, column) for finding in column.findings]),
    ]
