"""The audit's report: the opening page, then each column's evidence."""

from functools import partial

from evenhand.inference.curves import Curves
from evenhand.inference.results import Group
from evenhand.jobs.audit.result import AuditResult
from evenhand.metrics.grouping import group_name
from evenhand.report import cells, charts
from evenhand.report.audit import plots, wording
from evenhand.report.audit.second_score import second_score_sections
from evenhand.report.audit.summary import summary_sections
from evenhand.report.audit.verdict_tables import most_urgent, verdict_table
from evenhand.report.audit.view import View
from evenhand.report.audit.why import why_blocks
from evenhand.report.blocks import Block, Bullets, Cell, Chart, Document, Heading, Paragraph, Section, Table
from evenhand.report.left_out import left_out_table
from evenhand.report.settings import settings_table
from evenhand.report.thresholds import threshold_blocks

_MOST_ROWS = 60
_MOST_DRAWN = 30
_GROUPS_ACROSS = 7


def audit_document(result: AuditResult) -> Document:
    view = View(result, result.shared)
    subject = ", ".join(result.options.score) or result.options.decision or result.options.outcome
    evidence = [
        Section(f"By {cells.column_label(attributes)}", _partition_blocks(view, attributes), new_page=True)
        for attributes in view.partitions
    ]
    return Document(
        f"Fairness audit of {subject}",
        f"{result.source or 'A table in memory'}, by {', '.join(result.options.protected)}",
        [
            *summary_sections(view),
            *evidence,
            *second_score_sections(view),
            Section("How to read this", _method_blocks(view)),
        ],
    )


def _partition_blocks(view: View, attributes: tuple[str, ...]) -> list[Block]:
    column, blocks = cells.column_label(attributes), list[Block]()
    if attributes in view.references:
        judged = [each for each in view.judged if each[0].attributes == attributes]
        drawn = list(dict.fromkeys(c.values for c, _ in most_urgent(judged, len(judged))))[:_MOST_DRAWN]
        caption = "Each group against the reference. The line is its interval, and the green band is the tolerance."
        blocks.append(Chart(f"intervals {column}", caption, partial(plots.draw_intervals, view, attributes, drawn)))
        blocks += [
            verdict_table(view, name, view.judged_on(name, attributes), _MOST_ROWS, one_column=True)
            for name in view.result.criteria.judged
        ]
        blocks += why_blocks(view, attributes)
    for curves in view.result.curves:
        if curves.attributes == attributes and curves.groups:
            blocks += _curve_blocks(view, curves)
    for sheet in view.figures.thresholds:
        if sheet.attributes == attributes:
            blocks += [Heading("Thresholds"), *threshold_blocks(sheet, view.result.options.youden_slack)]
    shown = [group for group in view.partitions[attributes] if not group.hidden]
    if not shown:
        return [*blocks, Paragraph("No group is large enough to show.")]
    groups = [view.evaluation.whole, *shown[: _MOST_DRAWN - 1]]
    blocks.append(Heading("Every measure, with its 95% interval"))
    blocks += [
        _metric_table(view, groups[start : start + _GROUPS_ACROSS]) for start in range(0, len(groups), _GROUPS_ACROSS)
    ]
    if len(shown) >= _MOST_DRAWN:
        blocks.append(Paragraph(f"The workbook has all {len(shown):,} groups.", "note"))
    return blocks


def _curve_blocks(view: View, curves: Curves) -> list[Block]:
    column, reference_values = cells.column_label(curves.attributes), view.references.get(curves.attributes)
    by_size = sorted(
        curves.groups, key=lambda g: (g.values != reference_values, -(view.group(curves.attributes, g.values).n or 0))
    )
    groups, blocks = by_size[: charts.MOST_SERIES], list[Block]()
    undrawn = len(view.partitions[curves.attributes]) - len(groups)
    rest = f" Not drawn: {cells.plural(undrawn, 'smaller group')}." if undrawn else ""
    if view.result.setting.outcomes:
        caption = (
            "ROC: a higher curve ranks people better, and the marker is the audited rule. Calibration: where the lines "
            "agree, a score means the same risk in every group."
        )
        if curves.select_everybody is not None:
            caption += (
                " Decision curve: true positives less weighted false positives, per person; "
                "the thin lines are selecting everybody and nobody."
            )
        blocks.append(Chart(f"curves {column}", caption + rest, partial(plots.draw_curves, view, curves, groups)))
    if (
        len(groups) > 1
        and groups[0].values == reference_values
        and set(view.result.criteria.judged) & set(groups[0].rates)
    ):
        caption = "How each gap changes with the threshold. The upright line is the audited rule."
        blocks.append(
            Chart(f"sweep {column}", caption + rest, partial(plots.draw_sweep, view, curves, groups[0], groups))
        )
    return [Heading("Curves"), *blocks] if blocks else []


def _metric_table(view: View, groups: list[Group]) -> Table:
    rows: list[list[str | Cell]] = [["Rows", *(cells.count(group.n) for group in groups)]]
    rows += [
        [metric.label, *(cells.with_interval(group.metrics[name], view.is_share(name)) for group in groups)]
        for name, metric in view.metrics.items()
    ]
    reasons = [
        f"{group_name(group.values) or 'All'}, {reason}"
        for group in groups
        for reason in dict.fromkeys(group.undefined.values())
    ]
    note = f"{cells.UNDEFINED}: {'; '.join(reasons)}." if reasons else ""
    note += " \u2020 From rounded counts." if any(group.blurred for group in groups) else ""
    header = [(group_name(group.values) or "All") + " \u2020" * group.blurred for group in groups]
    return Table("", ["", *header], rows, note.strip())


def _method_blocks(view: View) -> list[Block]:
    options = view.result.options
    design = (
        f"Rows with the same {options.cluster} count as one person's."
        if options.cluster
        else "Each row is taken to be a different person."
    )
    method = (
        f"{design} Rates have Wilson intervals, their differences Newcombe's, and the AUC DeLong's. A gap needs "
        "Fisher's exact test with Holm's correction. Intervals treat the threshold as fixed. A gap shows that groups "
        "fare differently; the parts under Why describe it and name no cause, and the outcomes are taken as they "
        "were recorded."
    )
    left_out = left_out_table(view.figures.rows)
    return [Bullets(wording.verdict_key(view)), Paragraph(method), *left_out, settings_table(options)]
