"""The screen of every target against every protected label, as a table and a chart."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from evenhand.inference.screening import ACCEPTABLE, ScreenedPair
from evenhand.metrics.grouping import group_name
from evenhand.report import cells
from evenhand.report.blocks import Block, Cell, Chart, TableBlock

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_DRAWN = 40
_WIDEST_RATIO = 16


def screening_blocks(pairs: Sequence[ScreenedPair], name: str) -> list[Block]:
    if not pairs:
        return []
    caption = (
        "The baseline network's disparate impact ratio (DIR): a group's share of positive decisions over its "
        "reference's, with its 95% interval. The hollow marker is the same ratio in the outcomes. "
        "The band is 0.8 to 1.2."
    )
    return [Chart(name, caption, partial(_draw, pairs)), _table(pairs)]


def _pair_name(pair: ScreenedPair) -> str:
    return f"{pair.attribute} {group_name((pair.group,))} / {group_name((pair.reference,))}"


def _table(pairs: Sequence[ScreenedPair]) -> TableBlock:
    rows: list[list[str | Cell]] = [
        [
            pair.target,
            _pair_name(pair),
            *(cells.with_interval(ratio, False) for ratio in (pair.label_dir, pair.decision_dir)),
            *(cells.with_interval(apart, False) for apart in (pair.fnr_difference, pair.fpr_difference)),
            _finding(pair),
        ]
        for pair in pairs
    ]
    header = ["Target", "Group / reference", "DIR of outcomes", "DIR of decisions", "FNR diff.", "FPR diff.", "Finding"]
    note = "The intervals are not corrected for the number of pairs: among many, some fall outside by chance."
    return TableBlock("Every target against every protected column", header, rows, note)


def _finding(pair: ScreenedPair) -> Cell:
    if pair.beyond_chance:
        return Cell("outside", mark="gap")
    if pair.biased:
        return Cell("outside, could be chance", mark="unclear")
    return Cell("undefined", mark="quiet") if pair.decision_dir.value is None else Cell("estimate inside")


def _draw(pairs: Sequence[ScreenedPair]) -> "Figure":
    from evenhand.report import charts

    targets = list(dict.fromkeys(pair.target for pair in pairs))[: charts.MOST_SERIES]
    names = list(dict.fromkeys(map(_pair_name, pairs)))[:_MOST_DRAWN]
    figure, axes = charts.panels(len(targets), 1.0 + 0.27 * len(names), sharex=True, sharey=True)
    for axis, target in zip(axes, targets, strict=True):
        axis.axvspan(*ACCEPTABLE, color=charts.BAND, linewidth=0)
        axis.axvline(1, color=charts.QUIET, linewidth=1)
        for pair in pairs:
            if pair.target == target and _pair_name(pair) in names:
                _draw_pair(axis, pair, names.index(_pair_name(pair)))
        axis.set_xscale("log", base=2)
        axis.xaxis.set_major_formatter("{x:.2g}")
        axis.set(title=charts.label(target), xlabel="DIR")
    low, high = axes[0].get_xlim()
    if high / low < 4:  # Of the powers of two, such an axis may hold only 1.
        axes[0].set_xticks([tick for tick in (0.3, 0.5, *ACCEPTABLE, 1, 2, 3) if low <= tick <= high])
    axes[0].set_yticks(range(len(names)), [charts.label(name) for name in names])
    axes[0].set_ylim(len(names) - 0.4, -0.6)
    return figure


def _draw_pair(axis: "Axes", pair: ScreenedPair, row: int) -> None:
    from evenhand.report import charts

    if pair.decision_dir.low is not None:
        kind = "gap" if pair.beyond_chance else "unclear" if pair.biased else "ok"
        value, low, high = map(_on_axis, pair.decision_dir)
        axis.plot([low, high], [row, row], color=charts.VERDICT_COLOURS[kind])
        axis.plot(value, row, charts.VERDICT_MARKERS[kind], color=charts.VERDICT_COLOURS[kind], markersize=6)
    if pair.label_dir.value is not None:
        axis.plot(_on_axis(pair.label_dir.value), row, "o", color=charts.INK, fillstyle="none")


def _on_axis(ratio: float | None) -> float:
    """Zero and infinity have no place on a logarithmic axis, so they stand at its ends."""
    return _WIDEST_RATIO if ratio is None else min(max(ratio, 1 / _WIDEST_RATIO), _WIDEST_RATIO)
