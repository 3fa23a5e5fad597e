"""The thesis's thresholds as tables and as the three performance-boundary plots."""

from functools import partial
from typing import TYPE_CHECKING

from evenhand.metrics.definitions import PERFORMANCE
from evenhand.metrics.grouping import group_name
from evenhand.policy.threshold_sheet import ThresholdCandidate, ThresholdSheet
from evenhand.report import cells
from evenhand.report.blocks import Block, Cell, Chart, Paragraph, TableBlock
from evenhand.report.left_out import hidden_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DRAWN = 20
_DIGITS = 6


def threshold_blocks(sheet: ThresholdSheet, slack: float) -> list[Block]:
    if sheet.winner is None or sheet.search is None:
        return [youden_table(sheet)]
    winner, whole, search = sheet.candidates[sheet.winner], sheet.candidates[0], sheet.search
    how = "all" if sheet.search_is_exact else "a fine sample of"
    summary = (
        f"The fairness threshold is {winner.threshold:.{_DIGITS}g} (candidate: {winner.name}). There the "
        f"best and the worst group differ by {_points(winner)} on average, against {_points(whole)} at the whole "
        f"file's Youden threshold. Searching {how} the thresholds whose J is within {slack:g} of the best gives "
        f"{search.threshold:.{_DIGITS}g}, with {_points(search)}. Both are chosen on these rows, so expect a larger "
        "difference on new ones."
    )
    column = cells.column_label(sheet.attributes)
    return [
        Paragraph(summary),
        youden_table(sheet),
        candidate_table(sheet),
        boundary_chart(sheet, f"boundaries {column}"),
    ]


def youden_table(sheet: ThresholdSheet) -> TableBlock:
    rows = [
        [
            (hidden_name if each.threshold is None else group_name)(each.values) or "Whole file",
            *(
                ["too few to show", "", ""]
                if each.threshold is None
                else [cells.significant(value, _DIGITS) for value in (each.threshold, each.low, each.high)]
            ),
        ]
        for each in sheet.youden
    ]
    return TableBlock(
        f"Youden's threshold by {cells.column_label(sheet.attributes)}",
        ["Group", "Threshold", "95% interval from", "to"],
        rows,
        f"Variance of these thresholds: {cells.significant(sheet.variance).text}. Thresholds whose intervals "
        "overlap widely may differ only by chance.",
    )


def candidate_table(sheet: ThresholdSheet) -> TableBlock:
    gaps = [f"Gap in {name}" for candidate in sheet.candidates[:1] for name in candidate.gaps or ()]
    rows: list[list[str | Cell]] = [
        [
            candidate.name,
            cells.significant(candidate.threshold, _DIGITS),
            *(cells.decimal(candidate.boundaries[m.name].whole if candidate.boundaries else None) for m in PERFORMANCE),
            cells.decimal(candidate.difference, 4, "blue" if index == sheet.winner else None),
            *(cells.decimal(gap) for gap in (candidate.gaps or {}).values()),
            Cell("\u25c0 fairness threshold", mark="blue") if index == sheet.winner else "",
        ]
        for index, candidate in enumerate(sheet.with_search)
    ]
    return TableBlock(
        f"Candidate thresholds for {cells.column_label(sheet.attributes)}",
        ["Candidate", "Threshold", *(metric.label for metric in PERFORMANCE), "Difference", *gaps, ""],
        rows,
        "Performance is the whole file's. The difference is the best group less the worst, averaged over the three."
        + " A gap is the highest group's rate less the lowest." * bool(gaps),
    )


def boundary_chart(sheet: ThresholdSheet, name: str) -> Chart:
    caption = (
        "Performance boundaries: each bar runs from the worst group to the best, and the tick is the whole file. "
        "A shorter bar is fairer. The starred candidate is the fairness threshold."
    )
    return Chart(name, caption, partial(_draw_boundaries, sheet))


def _points(candidate: ThresholdCandidate) -> str:
    return cells.UNDEFINED if candidate.difference is None else f"{100 * candidate.difference:.1f} points"


def _draw_boundaries(sheet: ThresholdSheet) -> "Figure":
    import numpy as np

    from evenhand.report import charts

    everything = sheet.with_search
    # With many groups, keep the first few, the winner, and the five that summarise them.
    kept = [i for i in range(len(everything)) if i < _MOST_DRAWN - 5 or i >= len(everything) - 5 or i == sheet.winner]
    figure, axes = charts.panels(len(PERFORMANCE), 0.7 + 0.2 * len(kept), sharey=True)
    colours = [charts.COLOURS[1] if index == sheet.winner else "#9db7d1" for index in kept]
    for axis, metric in zip(axes, PERFORMANCE, strict=True):
        bands = [(everything[index].boundaries or {})[metric.name] for index in kept]
        worst, best, whole = np.array([(band.worst, band.best, band.whole) for band in bands], dtype=float).T
        axis.hlines(range(len(kept)), worst, best, colors=colours, linewidth=7)
        axis.plot(whole, range(len(kept)), "|", color=charts.INK, markersize=9)
        axis.set_title(metric.label)
        axis.grid(axis="y", visible=False)
        axis.locator_params(axis="x", nbins=4)
    names = [
        ("\u2605 " if i == sheet.winner else "") + f"{charts.label(everything[i].name)} ({everything[i].threshold:.3g})"
        for i in kept
    ]
    axes[0].set_yticks(range(len(kept)), names)
    axes[0].set_ylim(len(kept) - 0.4, -0.6)
    return figure
