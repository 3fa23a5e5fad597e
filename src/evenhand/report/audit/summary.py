"""The opening page: what was found, what cannot be judged, and what was left out."""

from evenhand.metrics.grouping import group_name
from evenhand.report import cells
from evenhand.report.audit import wording
from evenhand.report.audit.second_score import second_score_summary
from evenhand.report.audit.view import View
from evenhand.report.blocks import Block, Bullets, Item, Paragraph, Section
from evenhand.report.left_out import ROUNDING_NOTE, hidden_sentence, left_out_items, some_of

_MOST_FINDINGS = 8


def summary_sections(view: View) -> list[Section]:
    opening = [
        *(Paragraph(text, "warning") for text in view.result.warnings),
        Paragraph(wording.headline(view), "lead"),
        Paragraph(
            f"{wording.cohort_sentence(view)} {wording.rule_sentence(view)} {wording.performance_sentence(view)}"
        ),
        *(Paragraph(note, "note") for note in view.result.notes),
    ]
    return [
        Section("", opening),
        Section("What was found", _found(view)),
        *second_score_summary(view),
        Section("What cannot be judged", _unjudged(view)),
        Section("What was left out", _left_out(view)),
    ]


def _found(view: View) -> list[Block]:
    gaps = view.with_verdict("gap")
    findings = [wording.finding(view, *each) for each in gaps[:_MOST_FINDINGS]]
    if len(gaps) > _MOST_FINDINGS:
        findings.append(Item(f"{cells.plural(len(gaps) - _MOST_FINDINGS, 'more gap')} in the tables that follow."))
    doubtful = {(c.attributes, c.values) for c, judgement in view.judged if judgement.verdict != "ok"}
    fine = dict.fromkeys(
        cells.group_label(c.attributes, c.values) for c, _ in view.judged if (c.attributes, c.values) not in doubtful
    )
    blocks: list[Block] = [Bullets(findings) if findings else Paragraph("No gap was found.")]
    if fine:
        blocks.append(Paragraph(f"Within the tolerance on every measure judged: {some_of(list(fine))}."))
    references = [f"{group_name(values)} for {cells.column_label(name)}" for name, values in view.references.items()]
    if references:
        blocks.append(Paragraph(f"Each group is compared with a reference: {some_of(references)}.", "note"))
    return blocks


def _unjudged(view: View) -> list[Block]:
    by_group: dict[str, list[str]] = {}
    for comparison, judgement in view.with_verdict("unclear"):
        text = f"{view.metrics[comparison.metric].label}: {wording.remark(view, comparison, judgement)}."
        by_group.setdefault(cells.group_label(comparison.attributes, comparison.values), []).append(text)
    items = [Item(" ".join(texts), f"{name}.") for name, texts in list(by_group.items())[:_MOST_FINDINGS]]
    if len(by_group) > _MOST_FINDINGS:
        items.append(Item(f"{cells.plural(len(by_group) - _MOST_FINDINGS, 'more group')} in the tables that follow."))
    items += [
        Item("Fewer than two of its groups are large enough to compare.", f"{cells.column_label(attributes)}.")
        for attributes in view.partitions
        if attributes not in view.references
    ]
    if hidden := hidden_sentence(view.evaluation, view.result.options.min_group):
        items.append(Item(hidden))
    if not items:
        return [Paragraph("Every comparison has a verdict.")]
    return [Paragraph("For these, the sample shows neither a gap nor that there is none."), Bullets(items)]


def _left_out(view: View) -> list[Block]:
    items = left_out_items(view.figures.rows)
    return [
        Bullets(items) if items else Paragraph("No row was left out."),
        *([Paragraph(ROUNDING_NOTE, "note")] if view.figures.rows.rounded else []),
    ]
