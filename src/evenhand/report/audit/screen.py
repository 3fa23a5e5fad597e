"""The audit's first screen."""

from evenhand.jobs.audit.result import AuditResult
from evenhand.report import cells
from evenhand.report.audit import wording
from evenhand.report.audit.second_score import second_score_screen
from evenhand.report.audit.verdict_tables import verdict_table
from evenhand.report.audit.view import View
from evenhand.report.audit.why import why_screen
from evenhand.report.blocks import Block, Paragraph
from evenhand.report.left_out import hidden_sentence, left_out_sentences, some_of

_MOST_ROWS = 14


def audit_screen(result: AuditResult) -> list[Block]:
    view = View(result, result.exact)
    opening = [wording.cohort_sentence(view), wording.rule_sentence(view), wording.performance_sentence(view)]
    closing = [
        *left_out_sentences(result.exact.rows),
        hidden_sentence(view.evaluation, result.options.min_group),
        *result.notes,
        _fairness_thresholds(result),
    ]
    return [
        *(Paragraph(text) for text in opening if text),
        *(Paragraph(text, "warning") for text in result.warnings),
        *(
            verdict_table(view, name, view.judged_on(name), _MOST_ROWS)
            for name in result.criteria.judged
            if view.judged
        ),
        *why_screen(view),
        *second_score_screen(view),
        *(Paragraph(text) for text in closing if text),
        Paragraph(wording.headline(view), "lead"),
    ]


def check_screen(result: AuditResult) -> list[Block]:
    view = View(result, result.exact)
    unclear = [cells.group_label(each.attributes, each.values) for each, _ in view.with_verdict("unclear")]
    lines = [
        {"ok": "Check passed.", "gap": "Check failed: there is a gap.", "unclear": "Check cannot tell."}[
            result.verdict
        ],
        f"Unclear: {some_of(list(dict.fromkeys(unclear)))}." if unclear else "",
        hidden_sentence(view.evaluation, result.options.min_group),
    ]
    return [Paragraph(" ".join(filter(None, lines)))]


def _fairness_thresholds(result: AuditResult) -> str:
    found = [
        f"{sheet.fairness_threshold:.4g} for {cells.column_label(sheet.attributes)}"
        for sheet in result.exact.thresholds
        if sheet.fairness_threshold is not None
    ]
    return f"Fairness threshold (groups most alike in precision, recall and F1): {', '.join(found)}." if found else ""
