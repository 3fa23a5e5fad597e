"""The audit's charts: intervals against the reference, and curves by group."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from evenhand.inference.curves import Curves, GroupCurves
from evenhand.metrics.grouping import Values, group_name
from evenhand.report import charts
from evenhand.report.audit.view import View

_PANELS_ACROSS = 3


def draw_intervals(view: View, attributes: tuple[str, ...], groups: Sequence[Values]) -> Figure:
    judged = view.result.criteria.judged
    figure, axes = _grid(len(judged), 0.85 + 0.24 * len(groups), sharey=True)
    for axis, (name, basis) in zip(axes, judged.items(), strict=True):
        scale = 100 if basis == "difference" and view.is_share(name) else 1
        axis.axvspan(*np.multiply(view.result.criteria.band(basis), scale), color=charts.BAND, linewidth=0)
        axis.axvline(float(basis == "ratio"), color=charts.QUIET, linewidth=1)
        for comparison, judgement in view.judged_on(name, attributes):
            if comparison.values in groups:
                value, low, high = np.array(judgement.shown, dtype=float) * scale
                row, colour = groups.index(comparison.values), charts.VERDICT_COLOURS[judgement.verdict]
                axis.plot([low, high], [row, row], color=colour)
                axis.plot(value, row, charts.VERDICT_MARKERS[judgement.verdict], color=colour, markersize=6)
        axis.set_title(charts.label(view.metrics[name].label))
        unit = "Ratio to" if basis == "ratio" else "Points from" if scale == 100 else "Difference from"
        axis.set_xlabel(f"{unit} {charts.label(group_name(view.references[attributes]))}")
    axes[0].set_yticks(range(len(groups)), [charts.label(group_name(values)) for values in groups])
    axes[0].set_ylim(len(groups) - 0.4, -0.6)
    handles = [
        Line2D([], [], color=colour, marker=charts.VERDICT_MARKERS[v]) for v, colour in charts.VERDICT_COLOURS.items()
    ]
    charts.legend(figure, handles, list(charts.VERDICT_COLOURS))
    return figure


def draw_curves(view: View, curves: Curves, groups: Sequence[GroupCurves]) -> Figure:
    """ROC, calibration and, for probabilities, the decision curve."""
    figure, (roc, calibration, *decision) = charts.panels(2 + (curves.select_everybody is not None), 3.5)
    threshold = view.result.rule.threshold or 0
    at_rule = int(np.searchsorted(curves.thresholds, threshold))
    handles = []
    for index, group in enumerate(groups):
        style, marker, rates = charts.series_style(index), charts.series_marker(index), group.rates
        handles += roc.plot(
            [1, *rates["fpr"], 0], [1, *rates["tpr"], 0], marker=marker, markevery=[at_rule + 1], **style
        )
        calibration.plot(group.mean_score, group.observed, marker=marker, markersize=3.5, **style)
        for axis in decision:
            axis.plot(curves.thresholds, rates["net_benefit"], **style)
    roc.plot([0, 1], [0, 1], color=charts.QUIET, linewidth=0.7)
    roc.set(title="ROC curve", xlabel="False positive rate", ylabel="True positive rate")
    calibration.set(title="Calibration", xlabel="Mean score", ylabel="Share with the outcome")
    if view.result.setting.probabilities:
        calibration.axline((0, 0), slope=1, color=charts.QUIET, linewidth=0.7)
    for axis in decision:
        _finish_decision_curve(axis, curves, threshold)
    charts.legend(figure, handles, [group_name(group.values) for group in groups])
    return figure


def draw_sweep(view: View, curves: Curves, reference: GroupCurves, groups: Sequence[GroupCurves]) -> Figure:
    """How each judged difference from the reference changes with the threshold."""
    judged = {name: basis for name, basis in view.result.criteria.judged.items() if name in reference.rates}
    figure, axes = _grid(len(judged), 2.9)
    handles = {}
    for axis, (name, basis) in zip(axes, judged.items(), strict=True):
        axis.axhspan(*view.result.criteria.band(basis), color=charts.BAND, linewidth=0)
        axis.axvline(view.result.rule.threshold or 0, color=charts.INK, linewidth=0.8)
        for index, group in enumerate(groups):
            if group is not reference:
                own, theirs = group.rates[name], reference.rates[name]
                apart = own / np.where(theirs > 0, theirs, np.nan) if basis == "ratio" else own - theirs
                (handles[group_name(group.values)],) = axis.plot(curves.thresholds, apart, **charts.series_style(index))
        if basis == "difference" and view.is_share(name):
            axis.yaxis.set_major_formatter(PercentFormatter(1, symbol=""))
        unit = "Ratio to" if basis == "ratio" else "Points from" if view.is_share(name) else "Difference from"
        axis.set(title=view.metrics[name].label, xlabel="Threshold")
        axis.set_ylabel(f"{unit} {charts.label(group_name(reference.values))}")
    charts.legend(figure, list(handles.values()), list(handles))
    return figure


def _grid(count: int, height: float, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    rows = -(-count // _PANELS_ACROSS)
    figure, axes = charts.panels(min(count, _PANELS_ACROSS), height * rows + 0.3, rows, sharey=sharey)
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def _finish_decision_curve(axis: Axes, curves: Curves, threshold: float) -> None:
    axis.axhline(0, color=charts.QUIET, linewidth=0.7)
    axis.axvline(threshold, color=charts.INK, linewidth=0.8)
    top = max(axis.get_ylim()[1], 0.01)
    axis.plot(curves.thresholds, np.asarray(curves.select_everybody), color=charts.QUIET, linewidth=0.7)
    axis.set(title="Decision curve", xlabel="Threshold", ylabel="Net benefit", ylim=(-top / 5, top))
