"""The scan's JSON."""

from evenhand.jobs.scan.result import LISTED, Proxies, ReachGap, ScannedColumn, ScanResult, Subgroup
from evenhand.metrics.grouping import group_name
from evenhand.report.records import RESULT_FORMAT, Record, plain, rows_record


def scan_record(result: ScanResult) -> Record:
    return {
        "format": RESULT_FORMAT,
        "command": "scan",
        **rows_record(result.rows),
        "positive": result.setting.classes[1],
        "person": result.person,
        "limits": plain(result.criteria.judged),
        "score": {"source": "out_of_fold" if result.folds else "given", "folds": result.folds},
        "rule": plain(result.rule),
        "warnings": list(result.warnings),
        "notes": list(result.notes),
        "whole": plain(result.whole),
        "findings": plain(result.findings),
        "doubts": list(result.evaluation.doubts),
        "unknown_protected": list(map(_column, result.columns)),
        "differences": {name: _ranked(result, name) for name in LISTED},
        "why": list(map(_gap, result.gaps)),
        "subgroups": list(map(_subgroup, result.subgroups)),
        "proxies": list(map(_proxies, result.proxies)),
        "leaks": plain(result.leaks),
        "missing": [
            {**plain(blanks), "by_group": [{"value": value, "share": share} for value, share in blanks.by_group]}
            for blanks in result.blanks
        ],
        "unused_columns": plain(result.unused),
        "options": plain(result.options.to_dict()),
    }


def _column(column: ScannedColumn) -> Record:
    return {
        "column": column.column,
        "flagged": column.flagged,
        "protected": column.protected,
        "p_value": column.p_value,
        "furthest": None if column.furthest is None else {"value": column.categories[column.furthest].value},
        "categories": plain(column.categories),
    }


def _ranked(result: ScanResult, metric: str) -> list[Record]:
    def end(column: ScannedColumn, index: int) -> Record:
        return {"value": column.categories[index].value, metric: column.categories[index].metric(metric)}

    return [
        {
            "column": column.column,
            **plain(difference),
            "lowest": end(column, difference.lowest),
            "highest": end(column, difference.highest),
        }
        for column in result.ranked(metric)
        for difference in [column.differences[metric]]
    ]


def _gap(gap: ReachGap) -> Record:
    finding, why = gap.finding, plain(gap.why)
    return {
        "column": gap.column,
        "value": finding.values[0],
        "against": group_name(finding.against or ()),
        "tpr": finding.value,
        "tpr_against": finding.against_value,
        **{name: value for name, value in why.items() if name not in ("attributes", "values", "against", "threshold")},
    }


def _subgroup(subgroup: Subgroup) -> Record:
    record = plain(subgroup)
    figures = record.pop("figures")
    return {"rule": figures.pop("value"), **record, **figures}


def _proxies(proxies: Proxies) -> Record:
    return {
        "protected": proxies.protected,
        "auc": proxies.auc.value,
        "auc_low": proxies.auc.low,
        "auc_high": proxies.auc.high,
        "columns": [proxy.column for proxy in proxies.carriers],
        "carriers": plain(proxies.carriers),
        "reason": proxies.reason,
    }
