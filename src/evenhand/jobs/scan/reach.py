"""Why some categories are worse off, in true positive rate, than everybody else."""

from collections.abc import Iterator, Mapping

import numpy as np

from evenhand.inference.explanations import Gap, Why
from evenhand.inference.measurement import measure
from evenhand.inference.results import finite
from evenhand.inference.significance import ALPHA, p_values
from evenhand.jobs.scan.categories import Both, ScoredRows, partition_of
from evenhand.jobs.scan.result import ReachGap, ScanFigures, ScannedColumn
from evenhand.jobs.scan.sharing import shared_values
from evenhand.metrics.definitions import FPR, TPR
from evenhand.metrics.grouping import Attribute, Partition, group_name
from evenhand.policy.rules import Threshold

EVERYBODY_ELSE = "everybody else"
LEADING_COLUMNS, MOST_PROTECTED_GROUPS = 8, 24
_SIDES = ("category", "against", "neither")


def reach_gaps(
    figures: ScanFigures,
    attributes: Mapping[str, Attribute],
    references: Mapping[str, str | None],
    scored: ScoredRows,
    selection_is_favourable: bool,
) -> Both[tuple[ReachGap, ...]]:
    """For the protected groups that are worse off, and the worst-off category of the leading columns by TPR."""
    found = []
    for column, index, tests in _worth_explaining(figures, references, selection_is_favourable):
        attribute = attributes[column.column]
        reference = attribute.levels.index(references[attribute.name]) if attribute.name in references else None
        if index != reference and (gap := _gap(attribute, index, reference, scored, tests)):
            found.append(gap)
    return Both(tuple(each.exact for each in found), tuple(each.shared for each in found))


def _worth_explaining(
    figures: ScanFigures, references: Mapping[str, str | None], selection_is_favourable: bool
) -> Iterator[tuple[ScannedColumn, int, int]]:
    """Each with the number of tests that it was picked from."""
    groups, tests = [], 0
    for column in filter(lambda each: each.protected, figures.columns):
        named = (each for each in column.categories if each.value == references.get(column.column, ()))
        usual, tests = next(named, figures.whole).metric("tpr") or 0, tests + len(column.categories)
        groups += [
            (abs(tpr - usual) * np.sqrt((each.n or 0) * (each.metric("base_rate") or 0)), column, index)
            for index, each in enumerate(column.categories)
            if (tpr := each.metric("tpr")) is not None and (tpr < usual) == selection_is_favourable
        ]
    for _, column, index in sorted(groups, key=lambda each: -each[0])[:MOST_PROTECTED_GROUPS]:
        yield column, index, tests
    categories = sum(len(column.categories) for column in figures.columns)
    leading = [each for each in figures.ranked("tpr") if each.differences["tpr"].differs and not each.protected]
    for column in leading[:LEADING_COLUMNS]:
        difference = column.differences["tpr"]
        yield column, difference.lowest if selection_is_favourable else difference.highest, categories


def _gap(
    attribute: Attribute, index: int, reference: int | None, scored: ScoredRows, tests: int
) -> Both[ReachGap] | None:
    side = np.full(len(attribute.levels), 1 if reference is None else 2, dtype=np.uint8)
    side[[index, index if reference is None else reference]] = 0, int(reference is not None)
    sides = Attribute(attribute.name, _SIDES, side[attribute.codes])
    tally, whole = scored.divided(sides.codes), Partition((), ((),), np.zeros(len(_SIDES), dtype=np.intp))
    measurement = measure(tally, [whole, partition_of(sides)], [TPR, FPR], Threshold(scored.threshold))
    tpr = measurement.estimates["tpr"]
    too_few = measurement.confusion.people[2] < scored.min_group
    if too_few or not p_values(tpr[1:2], tpr[2:3], tests)[0] * tests <= ALPHA:
        return None
    comparison = Gap((attribute.name,), _SIDES[:1], "tpr", _SIDES[1:2])
    why = Why.of([comparison], measurement, scored.threshold, scored.min_group).explanations()
    against = EVERYBODY_ELSE if reference is None else group_name((attribute.levels[reference],))
    who, shared = (
        (attribute.name, attribute.levels[index], against),
        shared_values(TPR, measurement, scored.coarser),
    )
    return Both(
        ReachGap(*who, finite(tpr.value[1]), finite(tpr.value[2]), why[0]),
        ReachGap(*who, finite(shared[1]), finite(shared[2]), why[0]),
    )
