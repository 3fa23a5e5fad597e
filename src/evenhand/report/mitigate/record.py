"""A mitigation's JSON."""

from evenhand.jobs.mitigate.result import MitigateResult
from evenhand.report.records import RESULT_FORMAT, Record, evaluation_record, plain, rows_record


def mitigate_record(result: MitigateResult) -> Record:
    exact, verdict, model = result.exact, result.verdict, result.models[0]
    before_confirming = None if result.before_confirming is None else exact.candidates[result.before_confirming].id
    return {
        "format": RESULT_FORMAT,
        "command": "mitigate",
        "status": verdict.status,
        "chosen": model.about.id,
        "basis": result.basis,
        "before_confirming": before_confirming,
        "unmitigated": exact.candidates[result.unmitigated].id,
        "goals": list(result.options.goal),
        "objective": result.options.objective,
        **rows_record(exact.rows),
        "split": {"training": exact.training_rows, "test": exact.test_rows},
        "classes": list(model.about.classes),
        "rule": plain(model.rule.to_dict()),
        "rows_to_confirm": plain(verdict.rows_to_confirm),
        "not_fitted": plain(verdict.not_fitted),
        "not_judged": plain(verdict.not_judged),
        "levelling_down": plain(result.levelling),
        "inference": plain(result.inferences),
        "warnings": list(result.warnings),
        "notes": list(result.notes),
        "candidates": plain(exact.candidates),
        "changes": plain(exact.changes),
        **evaluation_record(exact.after),
        "before": {"test": evaluation_record(exact.before), "all": evaluation_record(exact.start)},
        **plain(result.extras),
        "options": plain(result.options.to_dict()),
    }
