"""The scan's JSON."""

from evenhand.jobs.scan.result import LISTED, Proxies, ReachGap, ScanFigures, ScannedColumn, ScanResult, Subgroup
from evenhand.report.records import RESULT_FORMAT, Record, plain, rows_record


def scan_record(result: ScanResult) -> Record:
    exact = result.exact
    return {
        "format": RESULT_FORMAT,
        "command": "scan",
        **rows_record(exact.rows),
        "positive": result.positive,
        "score": {"source": "out_of_fold" if result.folds else "given", "folds": result.folds},
        "rule": plain(result.rule),
        "warnings": list(result.warnings),
        "notes": list(result.notes),
        "whole": plain(exact.whole),
        "unknown_protected": list(map(_column, exact.columns)),
        "differences": {name: _ranked(exact, name) for name in LISTED},
        "why": list(map(_gap, exact.gaps)),
        "subgroups": list(map(_subgroup, exact.subgroups)),
        "proxies": list(map(_proxies, result.proxies)),
        "leaks": plain(result.leaks),
        "missing": [
            {**plain(each), "by_group": [{"value": value, "share": share} for value, share in each.by_group]}
            for each in exact.blanks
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


def _ranked(figures: ScanFigures, metric: str) -> list[Record]:
    def end(column: ScannedColumn, index: int) -> Record:
        return {"value": column.categories[index].value, metric: column.categories[index].metric(metric)}

    return [
        {
            "column": column.column,
            **plain(found),
            "lowest": end(column, found.lowest),
            "highest": end(column, found.highest),
        }
        for column in figures.ranked(metric)
        for found in [column.differences[metric]]
    ]


def _gap(gap: ReachGap) -> Record:
    record = plain(gap)
    why = record.pop("why")
    return record | {
        name: value for name, value in why.items() if name not in ("attributes", "values", "against", "threshold")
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
        "columns": [each.column for each in proxies.carriers],
        "carriers": plain(proxies.carriers),
        "reason": proxies.reason,
    }
