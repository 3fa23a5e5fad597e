"""Why each gap is there, in sentences and tables. These describe the scores; they name no cause."""

from evenhand.inference.explanations import Explanation
from evenhand.inference.gap_parts import PARTS
from evenhand.inference.results import Comparison, Interval
from evenhand.metrics.grouping import group_name
from evenhand.report import cells
from evenhand.report.audit.view import View
from evenhand.report.blocks import Block, Bullets, Cell, Heading, Item, Table
from evenhand.report.reasons import NAMES, REMEDIES, SEEN, main_reason, reasons_text

_MOST_ON_SCREEN, _MOST_IN_REPORT = 6, 60
_NOTE = (
    "The parts add up to the difference from the reference; one of the opposite sign narrows the gap. "
    "They describe how the scores differ, not what caused that."
)


def why_sentence(view: View, comparison: Comparison) -> str:
    found = view.why[comparison.attributes, comparison.values, comparison.metric]
    return reasons_text(found, view.is_share(comparison.metric))


def why_screen(view: View) -> list[Block]:
    return _split_table(view, _split(view), _MOST_ON_SCREEN, "Why the gaps are there", across_columns=True)


def why_blocks(view: View, attributes: tuple[str, ...]) -> list[Block]:
    found = [each for each in _split(view) if each.attributes == attributes]
    if not found:
        return []
    named = [name for name in PARTS if any(name in each.reasons for each in found)]
    key = [Item(f"{SEEN[name].capitalize()}. {REMEDIES[name]}", f"{NAMES[name].capitalize()}.") for name in named]
    return [Heading("Why"), *_split_table(view, found, _MOST_IN_REPORT), *([Bullets(key)] if key else [])]


def why_sheet(view: View) -> list[Block]:
    rows: list[list[str | Cell]] = [
        [
            cells.column_label(each.attributes),
            group_name(each.values),
            each.metric,
            NAMES.get(name, "difference after recalibrating by group"),
            *(cells.decimal(end) for end in interval),
            "" if name not in each.reasons else "main reason" if name == each.reasons[0] else "reason",
        ]
        for each in _split(view)
        for name, interval in [*each.parts.items(), ("", each.after_recalibration)]
    ]
    header = ["Column", "Group", "Metric", "Part", "Value", "Low", "High", "Note"]
    return [Table("", header, rows, f"Intervals are 95%. {_NOTE}")] if rows else []


def _split(view: View) -> list[Explanation]:
    found = (view.why[c.attributes, c.values, c.metric] for c, _ in view.with_verdict("gap"))
    return [each for each in found if each.parts]


def _split_table(
    view: View, found: list[Explanation], most: int, title: str = "", across_columns: bool = False
) -> list[Block]:
    rows: list[list[str | Cell]] = [
        [
            cells.group_label(each.attributes, each.values) if across_columns else group_name(each.values),
            each.metric if across_columns else view.metrics[each.metric].label,
            *(_cell(view, each, interval, name in each.reasons) for name, interval in each.parts.items()),
            *([] if across_columns else [_cell(view, each, each.after_recalibration, False)]),
            main_reason(each),
        ]
        for each in found[:most]
    ]
    header = ["", "", "outcome rates", "miscalibration", "ranking", "threshold"]
    header += ["mainly"] if across_columns else ["gap if recalibrated", "mainly"]
    more = f" {len(found) - most:,} more are in the workbook and the JSON." if len(found) > most else ""
    return [Table(title, header, rows, f"Rates are in points. {_NOTE}{more}")] if rows else []


def _cell(view: View, found: Explanation, interval: Interval, is_reason: bool) -> Cell:
    if interval.value is None:
        return cells.decimal(None)
    scale, digits = (100, 1) if view.is_share(found.metric) else (1, 3)
    value, low, high = (f"{round(scale * (end or 0), digits) + 0.0:+.{digits}f}" for end in interval)
    return Cell(value, float(value), mark="strong" if is_reason else None, detail=f"{low} to {high}")
