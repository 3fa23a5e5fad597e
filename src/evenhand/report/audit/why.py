"""Why each gap is there, in sentences and tables. These describe the scores; they name no cause."""

from evenhand.measure.explanations import Explanation
from evenhand.measure.gap_parts import PARTS
from evenhand.measure.grouping import group_name
from evenhand.measure.results import Comparison, Interval
from evenhand.report import cells
from evenhand.report.audit.view import View
from evenhand.report.blocks import Block, Bullets, Cell, Heading, Item, Table

_MOST_ON_SCREEN, _MOST_IN_REPORT = 6, 60
_NAMES = dict(zip(PARTS, ("outcome rates", "miscalibration", "ranking", "where the threshold sits"), strict=True))
_SEEN = {
    "outcome_rates": "the outcome is more common in one group, and the scores follow that",
    "miscalibration": "the same score means a different risk in the two groups",
    "ranking": "the score tells who has the outcome better in one group than in the other",
    "threshold": "the two groups' scores are spread differently around the threshold",
}
_REMEDIES = {
    "outcome_rates": "Recalibrating cannot remove that part. Thresholds by group can, at the price of treating equal "
    "risks differently.",
    "miscalibration": "Recalibrating by group, or thresholds by group, can remove that part.",
    "ranking": "Recalibrating cannot remove that part, and a threshold only trades one error for the other. "
    "It needs better inputs where the score is weaker.",
    "threshold": "Another threshold, for everybody or by group, can change that part. Recalibrating cannot.",
}
_NOTE = (
    "The parts add up to the difference from the reference; one of the opposite sign narrows the gap. "
    "They describe how the scores differ, not what caused that."
)


def why_sentence(view: View, comparison: Comparison) -> str:
    found = view.why[comparison.attributes, comparison.values, comparison.metric]
    if found.unexplained:
        return f"Why: the gap cannot be split into parts, as {found.unexplained}."
    if not found.reasons:
        return "Why: the sample is too small to tell which of outcome rates, calibration and ranking carries the gap."
    main, *others = found.reasons
    if not found.parts:
        return f"Why: this measure is one of {_NAMES[main]} alone. {_REMEDIES[main].replace('that part', 'it')}"
    also = "".join(f" Also {_NAMES[name]} ({_amount(view, found, found.parts[name])})." for name in others)
    return (
        f"Why: mainly {_NAMES[main]} ({_amount(view, found, found.parts[main])}): {_SEEN[main]}. {_REMEDIES[main]}"
        f"{also} Recalibrated by group, the difference would be {_amount(view, found, found.after_recalibration)}."
    )


def why_screen(view: View) -> list[Block]:
    return _split_table(view, _split(view), _MOST_ON_SCREEN, "Why the gaps are there", across_columns=True)


def why_blocks(view: View, attributes: tuple[str, ...]) -> list[Block]:
    found = [each for each in _split(view) if each.attributes == attributes]
    if not found:
        return []
    named = [name for name in PARTS if any(name in each.reasons for each in found)]
    key = [Item(f"{_SEEN[name].capitalize()}. {_REMEDIES[name]}", f"{_NAMES[name].capitalize()}.") for name in named]
    return [Heading("Why"), *_split_table(view, found, _MOST_IN_REPORT), *([Bullets(key)] if key else [])]


def why_sheet(view: View) -> list[Block]:
    rows: list[list[str | Cell]] = [
        [
            cells.column_label(each.attributes),
            group_name(each.values),
            each.metric,
            _NAMES.get(name, "difference after recalibrating by group"),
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
            _NAMES[each.reasons[0]] if each.reasons else "cannot tell",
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


def _amount(view: View, found: Explanation, interval: Interval) -> str:
    return cells.contrast_text(Interval(interval.value), "difference", view.is_share(found.metric))
