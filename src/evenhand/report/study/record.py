"""The study's JSON."""

from evenhand.jobs.study.result import ColumnStudy, Experiment, SplitName, StudyModel, StudyResult, Thresholds
from evenhand.report.cells import column_label
from evenhand.report.records import RESULT_FORMAT, Record, group_record, plain, rows_record, threshold_record


def study_record(result: StudyResult) -> Record:
    return {
        "format": RESULT_FORMAT,
        "command": "study",
        **rows_record(result.rows),
        "classes": list(result.classes),
        "features": list(result.features),
        "unused": plain(result.unused),
        "warnings": list(result.warnings),
        "notes": list(result.notes),
        "columns": [_column_record(column) for column in result.columns],
        "experiments": [
            _experiment_record(column, candidate, split, experiment)
            for column in result.columns
            for (candidate, split), experiment in column.exact.experiments.items()
        ],
        "thresholds": [
            _threshold_record(column, candidate, thresholds)
            for column in result.columns
            for candidate, thresholds in column.exact.thresholds.items()
        ],
        "options": plain(result.options.to_dict()),
    }


def _column_record(column: ColumnStudy) -> Record:
    return {
        "protected": column_label(column.attributes),
        "attributes": list(column.attributes),
        "sizes": plain(column.exact.sizes),
        "removed": plain(column.removed),
        "proxies": plain(column.proxies),
        "ranking": {"auc": plain(column.by_auc), "variance": plain(column.by_variance)},
        "findings": plain(column.findings),
    }


def _experiment_record(column: ColumnStudy, candidate: StudyModel, split: SplitName, experiment: Experiment) -> Record:
    return {
        "protected": column_label(column.attributes),
        **candidate._asdict(),
        "split": split,
        "groups": [group_record(group) for group in experiment.evaluation.groups],
        "spread": plain(experiment.evaluation.spread),
        "changes": [
            {
                "changed": key.axis,
                "metric": key.metric,
                "of": "variance" if key.values is None else "value",
                "values": list(key.values or ()),
                **plain(change),
            }
            for key, change in experiment.changes.items()
        ],
    }


def _threshold_record(column: ColumnStudy, candidate: StudyModel, thresholds: Thresholds) -> Record:
    tested = thresholds.tested
    return {
        "protected": column_label(column.attributes),
        **candidate._asdict(),
        **threshold_record(thresholds.chosen),
        "test": tested and {"candidates": plain(tested.candidates), "search": plain(tested.search)},
    }
