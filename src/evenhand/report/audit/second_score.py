"""The audited rule beside a second score that selects as many."""

from collections.abc import Sequence

from evenhand.jobs.audit.compare import Paired, PairedGroup, SecondScore
from evenhand.report import cells
from evenhand.report.audit.view import AuditView
from evenhand.report.blocks import Block, Cell, Heading, Paragraph, TableBlock
from evenhand.report.left_out import some_of
from evenhand.report.records import Record, plain
from evenhand.report.tables import DECIMAL, TEXT, DataTable, who

_MOST_ON_SCREEN, _MOST_IN_REPORT = 14, 60
_NOTE = "Differences are the first minus the second, with 95% intervals that allow for the people being the same."


def second_score_record(second: SecondScore) -> Record:
    names = ("column", "share_selected", "threshold", "tied_share", "rows_without")
    groups = [{**plain(group), "hidden": not group.metrics} for group in second.groups]
    return {**{name: getattr(second, name) for name in names}, "groups": groups}


def second_score_screen(view: AuditView) -> list[Block]:
    seconds = view.result.second_scores
    return [b for second in seconds for b in (*_opening(view, second), *_table(view, second, "tpr", _MOST_ON_SCREEN))]


def second_score_summary(view: AuditView) -> list[Block]:
    return [b for s in view.result.second_scores for b in (Heading(f"Compared with {s.column}"), *_opening(view, s))]


def second_score_sections(view: AuditView) -> dict[str, list[Block]]:
    return {
        f"Beside {second.column}, group by group": [
            table for name in second.groups[0].metrics for table in _table(view, second, name, _MOST_IN_REPORT)
        ]
        for second in view.result.second_scores
    }


def second_score_table(seconds: Sequence[SecondScore]) -> DataTable:
    rows = [
        (*who(group.attributes, group.values), name, paired.first, paired.second, *paired.difference, second.column)
        for second in seconds
        for group in second.groups
        for name, paired in group.metrics.items()
    ]
    kinds = {"protected group metric": TEXT, "first second difference low high": DECIMAL, "second_score": TEXT}
    return DataTable(kinds, rows, _NOTE)


def _first(view: AuditView) -> str:
    return view.subject


def _shown(view: AuditView, second: SecondScore) -> list[PairedGroup]:
    return [group for group in second.groups if group.metrics]


def _opening(view: AuditView, second: SecondScore) -> list[Block]:
    first, groups = _first(view), _shown(view, second)
    if not groups:
        return [Paragraph(f"Too few people have {second.column} to compare it.")]
    reach, share = groups[0].metrics["tpr"], groups[0].metrics["selection_rate"].first
    text = f"{first} and {second.column} each select {cells.percent_text(share)} of all."
    if reach.first is not None and reach.second is not None:
        text += f" Of 100 with the outcome, {first} reaches {100 * reach.first:.0f} and {second.column} reaches "
        text += f"{100 * reach.second:.0f}: {cells.contrast_text(reach.difference, 'difference')}."
    for side, name in (("first", first), ("second", second.column)):
        ahead = [cells.group_label(g.attributes, g.values) for g in groups[1:] if g.reaches_more == side]
        text += f" {name} reaches more in {some_of(ahead) or 'no group, as far as the sample shows'}."
    notes = []
    if 0 < second.tied_share < 1:
        notes.append(f"The cut falls among people tied on {second.column}, who each count as selected in part.")
    if second.rows_without:
        notes.append(
            f"Rows with no {second.column} ({second.rows_without:,}) are left out of both sides of this comparison."
        )
    warning = f"{second.column} does worse than chance. If its low values mean high risk, reverse it and compare again."
    return [
        *([Paragraph(warning, "warning")] if second.is_reversed else []),
        Paragraph(text),
        *(Paragraph(note, "note") for note in notes),
    ]


def _table(view: AuditView, second: SecondScore, name: str, most: int) -> list[Block]:
    groups, is_share = _shown(view, second), name != "auc"
    ahead = {"first": _first(view), "second": second.column, None: "cannot tell"}

    def row(group: PairedGroup, paired: Paired) -> list[str | Cell]:
        return [
            cells.group_label(group.attributes, group.values),
            *((cells.percent if is_share else cells.decimal)(each) for each in (paired.first, paired.second)),
            Cell(cells.contrast_text(paired.difference, "difference", is_share), mark="unbroken"),
            *([ahead[group.reaches_more]] if name == "tpr" else []),
        ]

    header = ["", _first(view), second.column, "difference", *(["reaches more"] if name == "tpr" else [])]
    more = f" {len(groups) - most:,} more groups are in the workbook and the JSON." if len(groups) > most else ""
    title = f"{view.metrics[name].label}, selecting as many" if is_share else view.metrics[name].label
    rows = [row(group, group.metrics[name]) for group in groups[:most]]
    return [TableBlock(title, header, rows, _NOTE + more)] if rows else []
