"""A mitigation's workbook: its opening page, then one tidy table a sheet."""

from evenhand.jobs.mitigate.result import MitigateResult
from evenhand.report import cells
from evenhand.report.blocks import Heading, Row, Sheet, TableBlock
from evenhand.report.left_out import left_out_table
from evenhand.report.mitigate import tables
from evenhand.report.mitigate.summary import summary_sections
from evenhand.report.mitigate.view import View
from evenhand.report.networks.sections import network_sheet
from evenhand.report.settings import settings_table


def mitigate_sheets(result: MitigateResult) -> list[Sheet]:
    view = View(result, result.shared)
    summary = [
        block for each in summary_sections(view) for block in (Heading(each.title or "Mitigation"), *each.blocks)
    ]
    return [
        Sheet("Summary", summary),
        Sheet("Front", [tables.candidate_table(view, "", view.front)]),
        Sheet("Candidates", [_candidates(view)]),
        Sheet("Gains and losses", [_changes(view)]),
        Sheet("Groups", [_groups(view)]),
        Sheet("With no remedy", [tables.start_table(view)]),
        *map(network_sheet, result.networks),
        *([Sheet("Left out", left_out_table(view.findings.rows))] if view.findings.rows.left_out else []),
        Sheet("Settings", [settings_table(result.options)]),
    ]


def _candidates(view: View) -> TableBlock:
    names = list(view.chosen.validation)
    rows: list[Row] = [
        [
            *(each.id, each.remedy, each.learner, each.attribute_use, "yes" if each.on_front else "no"),
            tables.remark(view, each),
            *(cells.decimal(figures[name].value, 4) for figures in (each.validation, each.test) for name in names),
        ]
        for each in view.candidates
    ]
    about = ["Candidate", "Remedy", "Learner", "Attribute use", "On the front", "Remark"]
    spans = [("", len(about)), ("Validation rows", len(names)), ("Test rows", len(names))]
    return TableBlock("", [*about, *names, *names], rows, spans=spans)


def _changes(view: View) -> TableBlock:
    rows: list[Row] = [
        [
            cells.group_label(each.attributes, each.values),
            among,
            *map(cells.count, (change.rows, change.gained, change.lost)),
            *(cells.count(end and round(end)) for end in change.net),
        ]
        for each in view.findings.changes
        for among, change in (("everybody", each.everybody), ("with the outcome", each.with_outcome))
    ]
    note = "Test rows that gain or lose the favourable decision. Intervals are 95%, and paired."
    return TableBlock("", ["Group", "Among", "Rows", "Gain", "Lose", "Net", "Low", "High"], rows, note)


def _groups(view: View) -> TableBlock:
    rows: list[Row] = [
        [
            cells.group_label(new.attributes, new.values),
            name,
            *(cells.decimal(end, 4) for end in (*old.metrics[name], *interval)),
        ]
        for old, new in zip(view.findings.before.groups, view.findings.after.groups, strict=True)
        for name, interval in new.metrics.items()
        if name in old.metrics
    ]
    header, spans = ["Group", "Metric", *["Value", "Low", "High"] * 2], [("", 2), ("No remedy", 3), ("Chosen", 3)]
    return TableBlock("", header, rows, "On the test rows. Intervals are 95%.", spans)
