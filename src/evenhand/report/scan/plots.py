"""The scan's charts: one panel a column, one row a category."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from evenhand.jobs.scan.result import Category, ScannedColumn
from evenhand.report import charts

_ACROSS, _MOST_CATEGORIES, _LONGEST_LABEL = 3, 10, 18


def draw_reach(columns: Sequence[ScannedColumn], whole: Category) -> Figure:
    figure, panels = _panels(columns, "tpr")
    for axis, _ in panels:
        axis.axvline(whole.metric("tpr") or 0, color=charts.QUIET, linewidth=1)
        axis.set_xlim(-0.03, 1.03)
    return figure


def draw_calibration(columns: Sequence[ScannedColumn]) -> Figure:
    figure, panels = _panels(columns, "base_rate")
    for axis, categories in panels:
        axis.barh(range(len(categories)), [c.expected_rate or 0 for c in categories], 0.6, color="#d5dbe2")
        axis.set_xlim(left=0)
    return figure


def _panels(columns: Sequence[ScannedColumn], metric: str) -> tuple[Figure, list[tuple[Axes, list[Category]]]]:
    drawn = [list(_drawn(column, metric)) for column in columns]
    rows = -(-len(columns) // _ACROSS)
    figure, axes = charts.panels(min(len(columns), _ACROSS), rows * (0.8 + 0.2 * max(map(len, drawn))), rows)
    for unused in axes[len(columns) :]:
        unused.remove()
    for axis, column, categories in zip(axes, columns, drawn, strict=False):
        for row, category in enumerate(categories):
            value, low, high = np.array(category.metrics[metric], dtype=float)
            axis.plot([low, high], [row, row], color=charts.COLOURS[0])
            axis.plot(value, row, "o", color=charts.COLOURS[0])
        names = [charts.label(category.label) for category in categories]
        axis.set_yticks(
            range(len(names)), [n if len(n) <= _LONGEST_LABEL else n[: _LONGEST_LABEL - 1] + "…" for n in names]
        )
        axis.set_ylim(len(names) - 0.4, -0.6)
        axis.set_title(charts.label(column.column))
        axis.xaxis.set_major_formatter(PercentFormatter(1))
    return figure, list(zip(axes, drawn, strict=False))


def _drawn(column: ScannedColumn, metric: str) -> Iterator[Category]:
    """In their own order: those that the tables name, and then the largest."""
    difference = column.differences.get(metric)
    named = {difference.lowest, difference.highest} if difference else {column.furthest}
    known = [index for index, category in enumerate(column.categories) if category.metric(metric) is not None]
    kept = sorted(known, key=lambda index: (index not in named, -(column.categories[index].n or 0)))[:_MOST_CATEGORIES]
    return (column.categories[index] for index in sorted(kept))
