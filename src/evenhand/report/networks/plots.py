"""The charts of the multi-task method."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from evenhand.core.arrays import Floats, Ints
from evenhand.inference.screening import ACCEPTABLE, ScreenedPair
from evenhand.remedies.networks.findings import ColumnFindings, SaliencyMaps, shares
from evenhand.report import charts

MOST_FEATURES = 45
_MOST_DRAWN = 40
_WIDEST_RATIO = 16
_BAND = {"color": charts.BAND, "linewidth": 0}


def draw_screen(pairs: Sequence[ScreenedPair]) -> Figure:
    targets = list(dict.fromkeys(pair.target for pair in pairs))[: charts.MOST_SERIES]
    names = list(dict.fromkeys(pair.name for pair in pairs))[:_MOST_DRAWN]
    figure, axes = charts.panels(len(targets), 1.0 + 0.27 * len(names), sharex=True, sharey=True)
    for axis, target in zip(axes, targets, strict=True):
        axis.axvspan(*ACCEPTABLE, color=charts.BAND, linewidth=0)
        axis.axvline(1, color=charts.QUIET, linewidth=1)
        for pair in pairs:
            if pair.target == target and pair.name in names:
                _draw_pair(axis, pair, names.index(pair.name))
        axis.set_xscale("log", base=2)
        axis.xaxis.set_major_formatter("{x:.2g}")
        axis.set(title=charts.label(target), xlabel="DIR")
    low, high = axes[0].get_xlim()
    if high / low < 4:  # Of the powers of two, such an axis may hold only 1.
        axes[0].set_xticks([tick for tick in (0.3, 0.5, *ACCEPTABLE, 1, 2, 3) if low <= tick <= high])
    axes[0].set_yticks(range(len(names)), [charts.label(name) for name in names])
    axes[0].set_ylim(len(names) - 0.4, -0.6)
    return figure


def _draw_pair(axis: Axes, pair: ScreenedPair, row: int) -> None:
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


def draw_front(column: ColumnFindings, metric: str, metric_label: str) -> Figure:
    figure, (axis,) = charts.panels(1, 4.2)
    cards = [checkpoint.scorecard for checkpoint in column.checkpoints]
    points = np.array([(card.distance, card.performance[metric]) for card in cards], dtype=float)
    front = points[[checkpoint.on_front for checkpoint in column.checkpoints]]
    handles = axis.plot(*points.T, "o", color=charts.QUIET, alpha=0.45, markersize=3.5)
    handles += axis.plot(*front[np.argsort(front[:, 0])].T, "o-", color=charts.INK, markersize=3.5, linewidth=1)
    names = ["checkpoints", "their front"]
    for index, contender in enumerate(column.contenders):
        point = contender.validation.distance, contender.validation.performance[metric]
        if None not in point:
            style = {"color": charts.COLOURS[index % charts.MOST_SERIES], "fillstyle": "none", "markeredgewidth": 1.8}
            handles += axis.plot(*np.array(point, dtype=float), charts.series_marker(index), markersize=10, **style)  # type: ignore[arg-type]
            names.append(contender.name)
    axis.axvspan(0, ACCEPTABLE[1] - 1, **_BAND)  # type: ignore[arg-type]
    axis.set(xlabel="Distance of DIR from 1 (left is fairer)", ylabel=metric_label, xlim=(0, None))
    charts.legend(figure, handles, names)
    return figure


def draw_uncertainty(column: ColumnFindings) -> Figure:
    figure, (against, by_epoch, probe) = charts.panels(3, 3.1)
    rows = [(c.epoch, c.uncertainty, c.uncertainty_error, c.scorecard.dir, c.probe_auc) for c in column.checkpoints]
    epoch, uncertainty, error, ratio, probe_auc = np.array(rows, dtype=float).T
    most = uncertainty.argmax()
    star = {"marker": "*", "color": charts.COLOURS[1], "markersize": 12}
    against.plot(uncertainty, ratio, "o", color=charts.COLOURS[0], alpha=0.55, markersize=3.5)
    against.plot(uncertainty[most], ratio[most], **star)  # type: ignore[arg-type]
    against.set(title="Uncertainty against DIR", xlabel="Uncertainty of the protected head", ylabel="DIR")
    against.xaxis.set_major_locator(MaxNLocator(4))
    by_epoch.fill_between(epoch, uncertainty - 2 * error, uncertainty + 2 * error, alpha=0.25, linewidth=0)
    by_epoch.plot(epoch, uncertainty, color=charts.COLOURS[0])
    by_epoch.plot(epoch[most], uncertainty[most], **star)  # type: ignore[arg-type]
    by_epoch.set(title="Uncertainty", xlabel="Epoch", ylim=(0, None))
    probe.plot(epoch, probe_auc, color=charts.COLOURS[2])
    probe.axhline(0.5, color=charts.QUIET, linewidth=0.8)
    probe.set(
        title="What a fresh probe recovers", xlabel="Epoch", ylabel="AUC", ylim=(np.nanmin([0.5, *probe_auc]) - 0.05, 1)
    )
    for axis in (by_epoch, probe):
        axis.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def draw_saliency(maps: SaliencyMaps) -> Figure:
    """Bars for a table, and maps of feature by step for sequences. Each network's saliency is scaled to sum to 1."""
    panels = {
        "Baseline": shares(maps.baseline),
        maps.model.capitalize(): shares(maps.chosen),
        "Protected head": shares(maps.protected),
    }
    order = np.argsort(-np.max([panel.sum(axis=0) for panel in panels.values()], axis=0), kind="stable")[:MOST_FEATURES]
    order = order[np.argsort(-maps.baseline.sum(axis=0)[order], kind="stable")]
    figure, axes = charts.panels(4, 1.5 + 0.17 * len(order), sharey=True)
    (_draw_bars if len(maps.baseline) == 1 else _draw_maps)(axes, [*panels.values()], maps.shift, order)
    for axis, title in zip(axes, [*panels, "Shift"], strict=True):
        axis.set_title(charts.label(title))
    axes[0].set_yticks(range(len(order)), [charts.label(maps.features[index]) for index in order])
    axes[0].set_ylim(len(order) - 0.5, -0.5)
    return figure


def _draw_bars(axes: list[Axes], panels: list[Floats], shift: Floats, order: Ints) -> None:
    for index, (axis, values) in enumerate(zip(axes, [*panels, shift], strict=True)):
        axis.barh(range(len(order)), values[0, order], color=charts.COLOURS[index])
        axis.xaxis.set_major_formatter(PercentFormatter(1))
        axis.xaxis.set_major_locator(MaxNLocator(4))
        axis.set_xlabel("Change in share" if values is shift else "Share of the saliency")
    for axis in axes[:-1]:
        axis.set_xlim(0, 1.05 * np.max(panels) or 1)


def _draw_maps(axes: list[Axes], panels: list[Floats], shift: Floats, order: Ints) -> None:
    extent = (0.5, len(shift) + 0.5, len(order) - 0.5, -0.5)
    top, reach = float(np.max(panels)) or 1, float(np.abs(shift).max()) or 1
    # A recurrent network leans on its last steps, which on a linear scale would leave the rest blank.
    scales = [("Reds", PowerNorm(0.5, 0, top))] * len(panels) + [("RdBu_r", Normalize(-reach, reach))]
    for axis, values, (colours, norm) in zip(axes, [*panels, shift], scales, strict=True):
        image = axis.imshow(values[:, order].T, colours, norm, aspect="auto", interpolation="none", extent=extent)
        axis.set_xlabel("Step")
        axis.grid(visible=False)
        axis.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axis.figure.colorbar(image, ax=axis, location="bottom", ticks=MaxNLocator(2), format=PercentFormatter(1))
