"""The audit's JSON."""

from evenhand.inference.results import Interval
from evenhand.jobs.audit.result import AuditResult
from evenhand.report.audit.second_score import second_score_record
from evenhand.report.records import RESULT_FORMAT, Record, evaluation_record, plain, rows_record, threshold_record


def audit_record(result: AuditResult) -> Record:
    exact, setting, rule = result.exact, result.setting, result.rule
    capacity = {
        "capacity": rule.capacity,
        "share_selected": exact.evaluation.whole.metrics.get("selection_rate", Interval()).value,
    }
    return {
        "format": RESULT_FORMAT,
        "command": "audit",
        "verdict": result.verdict,
        **rows_record(exact.rows),
        "classes": list(setting.classes),
        "rule": {"threshold": rule.threshold, "source": rule.source, **(capacity if rule.capacity else {})},
        "warnings": list(result.warnings),
        "notes": list(result.notes),
        "histogram": plain(result.binning),
        **evaluation_record(exact.evaluation),
        **(
            {"thresholds": list(map(threshold_record, exact.thresholds))} if setting.scores and setting.outcomes else {}
        ),
        "why": plain(result.why.exact),
        **({"compare": second_score_record(result.second_score)} if result.second_score else {}),
        "options": plain(result.options.to_dict()),
    }
