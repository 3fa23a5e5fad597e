"""The thesis's performance sheet: every metric by group, its variance, and what each remedy changed."""

from collections.abc import Sequence
from itertools import product

from evenhand.jobs.study.result import (
    FEATURE_SETS,
    SAMPLINGS,
    SHEET_METRICS,
    Axis,
    ChangeKey,
    ColumnStudy,
    SplitName,
    StudyChange,
    StudyModel,
)
from evenhand.metrics.grouping import Values, group_name
from evenhand.report import cells
from evenhand.report.blocks import Cell, Mark
from evenhand.report.study import wording
from evenhand.report.study.layout import Columns, WideTable, row_names

KEY = (
    "Sampling and Removal are the relative changes from the same row before sampling, and with all features. "
    "Red \u25b2: better performance. Blue \u25bc: lower variance. !: worse. /: no significant change by a paired 95% "
    "interval. ?: too few events to test. -: the baseline. Chance alone marks up to 1 figure in 20; the opening "
    "verdicts allow for that."
)
SPLIT_NAMES: dict[SplitName, str] = {"cv": "cross-validation", "test": "test rows"}
_AXES: tuple[Axis, ...] = ("sampling", "features")


def shown_values(column: ColumnStudy, split: SplitName, most: int | None = None) -> list[Values]:
    """The groups that have figures, in their usual order; past `most`, the largest."""
    groups = column.shared.experiments[StudyModel(column.by_auc.learners[0]), split].evaluation.groups[1:]
    shown = [group for group in groups if not group.hidden]
    kept = {group.values for group in sorted(shown, key=lambda group: -(group.n or 0))[:most]}
    return [group.values for group in shown if group.values in kept]


def performance_table(column: ColumnStudy, split: SplitName, learner: str, groups: Sequence[Values]) -> WideTable:
    rows = [
        (metric, StudyModel(learner, features, sampling))
        for metric, sampling, features in product(SHEET_METRICS, SAMPLINGS, FEATURE_SETS)
    ]
    names = [
        (wording.METRICS[metric], wording.SAMPLINGS[each.sampling], wording.feature_set_name(each.features, column))
        for metric, each in rows
    ]

    def block(span: str, values: Values | None) -> Columns:
        body = [_cells(column, split, candidate, metric, values) for metric, candidate in rows]
        return Columns(span, ("Sampling", "Removal", "Value"), body)

    return WideTable(
        f"{learner}, {SPLIT_NAMES[split]}",
        row_names(("Metric", "Sampling", "Features"), names),
        [block("Whole set", ()), *(block(group_name(values), values) for values in groups), block("Variance", None)],
    )


def _cells(
    column: ColumnStudy, split: SplitName, candidate: StudyModel, metric: str, values: Values | None
) -> list[Cell]:
    experiment, baselines = column.shared.experiments[candidate, split], candidate.baselines()
    figure = experiment.figure(metric, values)
    return [
        *(
            _change_cell(experiment.changes.get(ChangeKey(axis, metric, values)), is_variance=values is None)
            if axis in baselines
            else Cell("-", mark="quiet")
            for axis in _AXES
        ),
        cells.decimal(figure) if values is not None or figure is None else Cell(f"{figure:.1e}", figure, "0.00E+00"),
    ]


def _change_cell(change: StudyChange | None, is_variance: bool) -> Cell:
    if change is None:
        return Cell(cells.UNDEFINED, mark="quiet")
    better: tuple[str, Mark | None] = ("\u25bc", "blue") if is_variance else ("\u25b2", "red")
    worse = ("!", None)
    up, down = (worse, better) if is_variance else (better, worse)
    marks: dict[str, tuple[str, Mark | None]] = {
        "up": up,
        "down": down,
        "noise": ("/", "quiet"),
        "untested": ("?", "quiet"),
    }
    sign, mark = marks[change.direction]
    if change.relative is None:
        return Cell(sign, mark=mark)
    digits, form = (0, "0%") if is_variance else (1, "0.0%")
    text = f"{wording.signed(change.relative, digits)} {sign}"
    return Cell(text, round(change.relative, 4), f'+{form}" {sign}";-{form}" {sign}"', mark)
