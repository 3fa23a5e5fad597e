"""The scan's tables, as the first screen, the report and the workbook show them."""

from collections.abc import Sequence

from evenhand.inference.results import Interval
from evenhand.jobs.scan.result import LISTED, Blanks, Category, ScanFigures, ScannedColumn
from evenhand.metrics.grouping import group_name
from evenhand.report import cells
from evenhand.report.blocks import Block, Cell, Row, TableBlock
from evenhand.report.scan.wording import label

NAMES = dict(zip(LISTED, ("True positive rate", "AUC", "Precision", "Recall", "F1"), strict=True))


def flagged_table(figures: ScanFigures, most: int, title: str = "") -> list[Block]:
    rows: list[Row] = [
        [each.column, label(c), cells.count(c.n), _figure(c, "base_rate"), cells.percent(c.expected_rate)]
        for each in figures.columns
        if each.flagged and each.furthest is not None
        for c in [each.categories[each.furthest]]
    ]
    return _table(title, ["column", "clearest in", "rows", "had the outcome", "scores imply"], rows, most)


def ranked_table(
    figures: ScanFigures, metric: str, most: int, title: str = "", everything: bool = False
) -> list[Block]:
    """Unless `everything`, only the columns that differ by more than chance."""
    rows: list[Row] = [
        [
            column.column,
            *(cell for c in ends for cell in (_figure(c, metric), label(c))),
            cells.significant(found.variance_beyond_noise, 2),
            *([cells.significant(found.variance, 2), "yes" if found.differs else "no"] if everything else []),
        ]
        for column in figures.ranked(metric)
        if (found := column.differences[metric]).differs or everything
        for ends in [(column.categories[found.lowest], column.categories[found.highest])]
    ]
    header = ["column", "lowest", "in", "highest", "in", "variance beyond noise"]
    return _table(title or NAMES[metric], header + ["variance", "beyond chance"] * everything, rows, most)


def category_table(column: ScannedColumn, most: int) -> list[Block]:
    rows: list[Row] = [
        [
            label(each),
            cells.count(each.n),
            cells.percent(each.share),
            _figure(each, "base_rate"),
            cells.percent(each.expected_rate),
            _figure(each, "tpr"),
            _figure(each, "auc"),
        ]
        for each in column.categories
        if not each.hidden
    ]
    header = ["", "rows", "share", "had the outcome", "scores imply", "true positive rate", "AUC"]
    return _table(column.column + " (flagged)" * column.flagged, header, rows, most)


def every_category(figures: ScanFigures) -> TableBlock:
    metrics = ("base_rate", "selection_rate", *LISTED)
    rows: list[Row] = [
        [
            column.column,
            "yes" if column.flagged else "no" if column.p_value is not None else "not tested",
            label(each),
            *((Cell("hidden", mark="quiet"), "") if each.hidden else map(cells.count, (each.n, each.people))),
            *(cells.decimal(value) for value in (each.share, each.expected_rate, *map(each.metric, metrics))),
        ]
        for column in figures.columns
        for each in column.categories
    ]
    return TableBlock("", ["Column", "Flagged", "Category", "Rows", "People", "share", "expected_rate", *metrics], rows)


def uneven_blanks(figures: ScanFigures, most: int, title: str) -> list[Block]:
    rows: list[Row] = [
        [each.column, each.protected or "", *_blank_ends(each)] for each in figures.blanks if each.differs
    ]
    return _table(title, ["column", "by", "most blank", "in", "least blank", "in"], rows, most)


def blanks_overall(figures: ScanFigures, most: int) -> list[Block]:
    shares = {each.column: each.share or 0 for each in figures.blanks}
    rows: list[Row] = [[name, cells.percent(shares[name])] for name in sorted(shares, key=lambda name: -shares[name])]
    return _table("Missing values, over all rows", ["column", "blank"], rows, most)


def every_blank(figures: ScanFigures) -> list[Block]:
    rows: list[Row] = [
        [each.column, each.protected or "", name, cells.percent(share), "yes" if each.differs else "no"]
        for each in figures.blanks
        for name, share in [("All", each.share), *((group_name((value,)), share) for value, share in each.by_group)]
    ]
    return _table("", ["Column", "Protected column", "Group", "Blank", "Groups differ"], rows, len(rows))


def _blank_ends(blanks: Blanks) -> Row:
    known = sorted((share, group_name((value,))) for value, share in blanks.tested_shares().items())
    ends = [known[-1], known[0]] if known else [(None, "")] * 2
    return [cell for share, name in ends for cell in (cells.percent(share), name)]


def _figure(category: Category, metric: str) -> Cell:
    return cells.with_interval(category.metrics.get(metric, Interval()), as_percent=metric != "auc", decimals=2)


def _table(title: str, header: Sequence[str], rows: Sequence[Row], most: int) -> list[Block]:
    more = f"{len(rows) - most:,} more are in the workbook and the JSON." if len(rows) > most else ""
    return [TableBlock(title, header, rows[:most], more)] if rows else []
