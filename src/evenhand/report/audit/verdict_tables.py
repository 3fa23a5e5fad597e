"""The table of one metric's verdicts, as the first screen and the report show it."""

from itertools import groupby

from evenhand.metrics.definitions import Rate
from evenhand.metrics.grouping import Values, group_name
from evenhand.report import cells
from evenhand.report.audit import wording
from evenhand.report.audit.view import Judged, View
from evenhand.report.blocks import Cell, Table

_URGENCY = {"gap": 0, "unclear": 1, "ok": 2}


def most_urgent(judged: list[Judged], most: int) -> list[Judged]:
    """At most that many, gaps first, each column's kept together."""
    columns = {attributes: index for index, attributes in enumerate(dict.fromkeys(c.attributes for c, _ in judged))}
    urgent = sorted(judged, key=lambda j: (_URGENCY[j[1].verdict], not j[1].worse_off, -(j[1].rows_affected or 0)))
    return sorted(urgent[:most], key=lambda each: columns[each[0].attributes])


def verdict_table(view: View, name: str, judged: list[Judged], most: int, one_column: bool = False) -> Table:
    metric = view.metrics[name]
    columns = [name, metric.mirror] if isinstance(metric, Rate) and name == "tpr" and metric.mirror else [name]

    def figures(attributes: tuple[str, ...], values: Values) -> list[str | Cell]:
        found = [view.group(attributes, values).metrics[column].value for column in columns]
        shown = [
            cells.percent(each, 1 if view.rounded else 2) if view.is_share(name) else cells.decimal(each)
            for each in found
        ]
        return [group_name(values) if one_column else cells.group_label(attributes, values), *shown]

    rows: list[list[str | Cell]] = []
    for attributes, comparisons in groupby(most_urgent(judged, most), key=lambda each: each[0].attributes):
        rows.append(["", *figures(attributes, view.references[attributes]), Cell("reference", mark="quiet"), ""])
        rows += [
            [
                cells.verdict(j.verdict),
                *figures(attributes, c.values),
                Cell(wording.contrast(view, c, j), mark="unbroken"),
                wording.remark(view, c, j),
            ]
            for c, j in comparisons
        ]
    header = ["", "", *(["rate", "missed (FNR)"] if len(columns) > 1 else ["rate" if view.is_rate(name) else "value"])]
    more = (
        f"{len(judged) - most:,} more, none more urgent, are in the workbook and the JSON."
        if len(judged) > most
        else ""
    )
    return Table(wording.metric_title(view, name), [*header, "against the reference", ""], rows, more)
