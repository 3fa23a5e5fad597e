"""The tables of a mitigation's reports."""

import math
from collections.abc import Sequence

from evenhand.inference.paired import Change
from evenhand.inference.results import Evaluation, Interval
from evenhand.jobs.mitigate.result import CandidateResult
from evenhand.policy.rules import Threshold, ThresholdByGroup
from evenhand.report import cells
from evenhand.report.blocks import Block, Cell, Paragraph, Row, TableBlock
from evenhand.report.mitigate.view import View, by_group


def candidate_table(
    view: View, title: str, candidates: Sequence[CandidateResult], intervals: bool = False
) -> TableBlock:
    names = [view.objective, *(goal.name for goal in view.goals)]
    labels = [view.labels[view.objective], *map(view.goal_label, view.goals)]
    rows: list[Row] = [
        [
            Cell(each.id, mark="strong" if each is view.chosen else "unbroken"),
            each.attribute_use,
            *(_figure(figures[name], intervals) for figures in (each.validation, each.test) for name in names),
            cells.percent(each.test["selection_rate"].value),
            remark(view, each),
        ]
        for each in candidates
    ]
    header = [*labels, *labels, "Selected"] if intervals else [*names, *(f"test {name}" for name in names), "selected"]
    spans = [("", 2), ("Validation rows", len(names)), ("Test rows", len(names) + 1), ("", 1)]
    return TableBlock(title, ["Candidate", "Attribute use", *header, ""], rows, spans=spans if intervals else ())


def remark(view: View, candidate: CandidateResult) -> Cell:
    if candidate is view.chosen:
        return Cell("CHOSEN", mark="strong")
    if candidate is view.unmitigated:
        return Cell("no remedy", mark="unbroken")
    if candidate in view.references:
        return Cell("for reference", mark="quiet")
    if not candidate.offered:
        return Cell("not offered", mark="quiet")
    return Cell("holds" if candidate.holds else "")


def _figure(interval: Interval, with_interval: bool) -> Cell:
    return cells.with_interval(interval, as_percent=False) if with_interval else cells.decimal(interval.value)


def rule_blocks(view: View, most: int) -> list[Block]:
    """Steering, and thresholds for several columns, are too long to show."""
    rule, groups = view.result.models[0].rule, view.result.exact.start.groups[1:]
    if isinstance(rule, Threshold):
        return [Paragraph(f"The rule: select a score of {rule.threshold:.4g} or more.")]
    if not isinstance(rule, ThresholdByGroup) or len(view.options.protected) > 1 or len(groups) > most:
        return [Paragraph("The rule is written out in model/rule.txt.")]
    rows: list[Row] = [
        [
            cells.group_label(group.attributes, group.values),
            Cell("too few events to show", mark="quiet")
            if min(group.among.get(name, 0) for name in ("tpr", "fpr")) < view.options.min_group
            else (Cell("nobody") if own.threshold is None else cells.significant(own.threshold, 4)),
        ]
        for group, own in zip(groups, rule.thresholds, strict=True)
    ]
    return [TableBlock("The rule", ["Group", "Selected from a score of"], rows)]


def change_table(view: View, most: int | None = None) -> TableBlock:
    changes = view.findings.changes
    largest = set(sorted(range(len(changes)), key=lambda i: -abs(changes[i].everybody.net.value or 0))[:most])
    rows: list[Row] = [
        [
            cells.group_label(each.attributes, each.values),
            *map(cells.count, (each.everybody.rows, each.everybody.gained, each.everybody.lost)),
            _net(each.everybody),
            _net(each.with_outcome),
        ]
        for index, each in enumerate(changes)
        if index in largest
    ]
    good = "selects" if view.result.selection_is_favourable else "spares"
    note = f"Those who gain are those whom only the fix {good}. Intervals are 95%, and paired."
    note += (
        f" {cells.plural(len(changes) - len(rows), 'more group')} in the workbook." if len(rows) < len(changes) else ""
    )
    header = ["Group", "Rows", "Gain", "Lose", "Net", "Net, of those with the outcome"]
    return TableBlock(f"Who gains and who loses, among the {view.unit} tested on", header, rows, note)


def _net(change: Change) -> Cell:
    value, low, high = change.net
    if value is None or low is None or high is None:
        return cells.decimal(None)
    value, low, high = round(value), math.floor(low), math.ceil(high)
    text = "{} ({} to {})".format(*(f"{each:+,}" if each else "0" for each in (value, low, high)))
    return Cell(text, value, "+#,##0;-#,##0;0", "blue" if low > 0 else "red" if high < 0 else None)


def rate_table(view: View, metric: str, most: int | None = None) -> TableBlock:
    """One metric in each group of the test rows, with no remedy and with the chosen one."""
    before, after = view.findings.before, view.findings.after
    old, groups = by_group(before), [group for group in after.groups if not group.hidden]
    rows: list[Row] = [
        [
            cells.group_label(group.attributes, group.values),
            cells.count(group.among.get(metric, group.n)),
            cells.with_interval(old[group.attributes, group.values].metrics[metric], as_percent=True),
            cells.with_interval(group.metrics[metric], as_percent=True),
        ]
        for group in groups[:most]
    ]
    note = f"{cells.plural(len(groups) - len(rows), 'more group')} in the workbook." if len(rows) < len(groups) else ""
    return TableBlock(
        f"{view.labels[metric]} on the test rows", ["Group", "Of rows", "No remedy", "Chosen"], rows, note
    )


def start_table(view: View, most: int | None = None) -> TableBlock:
    """The audit of the unmitigated model, with the gaps first."""
    start: Evaluation = view.findings.start
    groups, order = by_group(start), ("gap", "unclear", "ok")
    judged = [(each, each.judgement) for each in start.comparisons if each.judgement and each.metric in view.metrics]
    judged.sort(key=lambda each: order.index(each[1].verdict))
    rows: list[Row] = [
        [
            cells.verdict(judgement.verdict),
            cells.group_label(each.attributes, each.values),
            view.labels[each.metric],
            cells.percent(groups[each.attributes, each.values].metrics[each.metric].value),
            cells.group_label(each.attributes, each.reference),
            cells.percent(groups[each.attributes, each.reference].metrics[each.metric].value),
            cells.contrast_text(judgement.shown, judgement.basis),
        ]
        for each, judgement in judged[:most]
    ]
    note = "On the validation and test rows together, each scored by a model that did not learn from it."
    note += " Some rates come from rounded counts, to protect a small group." * any(g.blurred for g in start.groups)
    note += f" {len(judged) - len(rows):,} more in the workbook." if len(rows) < len(judged) else ""
    header = ["Verdict", "Group", "Measure", "Rate", "Reference", "Its rate", "Against the reference"]
    return TableBlock(f"With no remedy ({view.unmitigated.id})", header, rows, note)
