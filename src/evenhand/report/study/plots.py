"""The study's own charts: group sizes, and the learners' accuracy against their evenness."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from evenhand.jobs.study.result import ColumnStudy, Sizes, StudyModel
from evenhand.metrics.grouping import group_name
from evenhand.report import charts
from evenhand.report.study.tables import STAGES

_HATCHES = ("", "///", "...", "xxx")


def draw_sizes(sizes: Sequence[Sizes], classes: Sequence[str]) -> Figure:
    figure, axes = charts.panels(2, 1.1 + 0.28 * len(sizes), sharey=True, sharex=True)
    for axis, stage in zip(axes, ("train", "balanced"), strict=True):
        counts = np.array([getattr(each, stage) for each in sizes]).T
        bars = [
            axis.barh(
                range(len(sizes)),
                counts[index],
                left=counts[:index].sum(axis=0),
                color=charts.series_style(index)["color"],
                hatch=_HATCHES[index % len(_HATCHES)],
                edgecolor="white",
            )
            for index in range(len(classes))
        ]
        axis.set_title(STAGES[stage])
        axis.grid(axis="y", visible=False)
    axes[0].set_yticks(range(len(sizes)), [charts.label(group_name(each.values)) for each in sizes])
    axes[0].invert_yaxis()
    charts.legend(figure, bars, classes)
    return figure


def draw_learners(column: ColumnStudy, learners: Sequence[str]) -> Figure:
    figure, axes = charts.panels(2, 3.0)
    styles = [
        {"color": charts.series_style(i)["color"], "marker": charts.series_marker(i)} for i in range(len(learners))
    ]
    for (candidate, split), experiment in column.shared.experiments.items():
        auc, variance = experiment.figure("auc", ()), experiment.figure("auc", None)
        if auc is not None and variance is not None:
            look = {"markersize": 9} if candidate == StudyModel(candidate.learner) else {"fillstyle": "none"}
            axes[split == "test"].plot(auc, variance, **styles[learners.index(candidate.learner)], **look)
    for axis, title in zip(axes, ("Cross-validation", "Test rows"), strict=True):
        axis.set(title=title, xlabel="AUC", ylabel="Variance of AUC")
        axis.set_ylim(0, 1.05 * axis.get_ylim()[1])
    charts.legend(figure, [Line2D([], [], linestyle="", **style) for style in styles], learners)
    return figure
