"""The audit's workbook: its opening page, then one tidy table a sheet."""

from evenhand.inference.results import Interval
from evenhand.jobs.audit.result import AuditResult
from evenhand.metrics.grouping import Values, group_name
from evenhand.report import cells
from evenhand.report.audit import wording
from evenhand.report.audit.second_score import second_score_sheet
from evenhand.report.audit.summary import summary_sections
from evenhand.report.audit.view import View
from evenhand.report.audit.why import why_sheet
from evenhand.report.blocks import Block, Bullets, Heading, Row, Sheet, Table
from evenhand.report.left_out import left_out_table, some_of
from evenhand.report.settings import settings_table
from evenhand.report.thresholds import candidate_table, youden_table


def audit_sheets(result: AuditResult) -> list[Sheet]:
    view = View(result, result.shared)
    summary = [
        block for each in summary_sections(view) for block in (Heading(each.title or "Fairness audit"), *each.blocks)
    ]
    thresholds: list[Block] = [
        table
        for sheet in view.figures.thresholds
        for table in (youden_table(sheet), candidate_table(sheet))
        if table.rows
    ]
    sheets = [
        Sheet("Summary", [*summary, Heading("Verdicts"), Bullets(wording.verdict_key(view))]),
        Sheet("Verdicts", [_verdicts(view)]),
        Sheet("Why", why_sheet(view)),
        Sheet("Second score", second_score_sheet(view)),
        Sheet("Counts", [_counts(view)]),
        Sheet("Metrics", [_metrics(view)]),
        Sheet("Comparisons", [_comparisons(view)]),
        Sheet("Spread", [_spread(view)]),
        Sheet("Thresholds", thresholds),
        Sheet("Left out", left_out_table(view.figures.rows)),
        Sheet("Settings", [settings_table(result.options)]),
    ]
    return [sheet for sheet in sheets if sheet.blocks]


def _who(attributes: tuple[str, ...], values: Values) -> Row:
    return [cells.column_label(attributes), group_name(values) or "All"]


def _figures(interval: Interval) -> Row:
    return [cells.decimal(each, 4) for each in interval]


def _verdicts(view: View) -> Table:
    rows = [
        [
            cells.verdict(j.verdict),
            *_who(c.attributes, c.values),
            group_name(c.reference),
            c.metric,
            j.basis,
            *_figures(j.shown),
            cells.percent(j.level, 2),
            wording.remark(view, c, j),
        ]
        for c, j in view.judged
    ]
    header = [
        "Verdict",
        "Column",
        "Group",
        "Reference",
        "Metric",
        "Judged on",
        "Estimate",
        "Low",
        "High",
        "Level",
        "Remark",
    ]
    return Table("", header, rows)


def _counts(view: View) -> Table:
    names = list(view.evaluation.whole.counts)
    rows = [
        [
            *_who(group.attributes, group.values),
            *map(cells.count, (group.n, group.people, *(group.counts.get(name) for name in names))),
            "hidden: too few people" if group.hidden else "rounded" if view.rounded else "",
        ]
        for group in view.evaluation.groups
    ]
    return Table("", ["Column", "Group", "Rows", "People", *names, "Note"], rows)


def _metrics(view: View) -> Table:
    rows = [
        [
            *_who(group.attributes, group.values),
            name,
            *_figures(interval),
            group.undefined.get(name, "from rounded counts" if group.blurred else ""),
        ]
        for group in view.evaluation.groups
        for name, interval in group.metrics.items()
    ]
    return Table("", ["Column", "Group", "Metric", "Value", "Low", "High", "Note"], rows, "Intervals are 95%.")


def _comparisons(view: View) -> Table:
    rows = [
        [*_who(c.attributes, c.values), group_name(c.reference), c.metric, *_figures(c.difference), *_figures(c.ratio)]
        for c in view.evaluation.comparisons
    ]
    header = ["Column", "Group", "Reference", "Metric", "Difference", "Difference low", "Difference high"]
    note = "Intervals are 95%, and do not allow for the number of comparisons. The Verdicts sheet does."
    return Table("", [*header, "Ratio", "Ratio low", "Ratio high"], rows, note)


def _spread(view: View) -> Table:
    rows: list[Row] = [
        [
            cells.column_label(each.attributes),
            each.metric,
            cells.decimal(each.range, 4),
            cells.significant(each.variance),
            cells.significant(each.variance_beyond_noise),
            some_of([group_name(values) for values in each.left_out]),
        ]
        for each in view.evaluation.spread
    ]
    note = "Noise alone makes the range and the variance larger than zero. The variance beyond noise allows for that."
    return Table("", ["Column", "Metric", "Range", "Variance", "Variance beyond noise", "Groups left out"], rows, note)
