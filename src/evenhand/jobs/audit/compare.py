"""`--compare`: a second score beside the audited rule, selecting as many. `compare_scores` alone reads rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from evenhand.core.errors import EvenhandError, quoted
from evenhand.core.options.audit import AuditOptions
from evenhand.core.options.predictions import as_tuple
from evenhand.data.cohort import Cohort
from evenhand.data.numbers import numbers
from evenhand.disclosure import count_people
from evenhand.inference.criteria import Criteria
from evenhand.inference.measurement import Decide
from evenhand.inference.paired import read, shift
from evenhand.inference.results import Interval, finite
from evenhand.inference.significance import ALPHA, holm
from evenhand.metrics.definitions import AUC, FPR, PPV, SELECTION_RATE, TPR
from evenhand.metrics.grouping import Grouping, Values
from evenhand.metrics.ranking import Ranking, auc
from evenhand.policy.rules import capacity_threshold

Ahead = Literal["first", "second"]


class Paired(NamedTuple):
    first: float | None = None
    second: float | None = None
    difference: Interval = Interval()  # First minus second.
    p_value: float | None = None


@dataclass(frozen=True)
class PairedGroup:
    attributes: tuple[str, ...]
    values: Values
    metrics: Mapping[str, Paired]  # Empty for a hidden group.
    reaches_more: Ahead | None = None  # By true positive rate, allowing for the number of groups.


@dataclass(frozen=True)
class SecondScore:
    column: str
    share_selected: float
    threshold: float  # The lowest score that is selected, if only in part.
    tied_share: float  # How much of the weight at that score is selected.
    rows_without: int  # Rows that lack this score, and so are in neither side's figures.
    is_reversed: bool
    groups: tuple[PairedGroup, ...]  # The first is the whole file.


def compare_scores(
    cohort: Cohort, grouping: Grouping, decide: Decide | None, criteria: Criteria, options: AuditOptions
) -> tuple[SecondScore, ...]:
    return tuple(
        _compare(cohort, grouping, decide, criteria, replace(options, compare=c)) for c in as_tuple(options.compare)
    )


def _compare(
    cohort: Cohort, grouping: Grouping, decide: Decide | None, criteria: Criteria, options: Any
) -> SecondScore:
    assert cohort.outcome is not None
    if len(cohort.classes) > 2:
        raise EvenhandError("--compare needs one outcome to select for. Name it with --positive.")
    if cohort.table.column_name(options.compare) == cohort.table.column_name(options.outcome or ""):
        raise EvenhandError(f"Column {quoted(options.compare)} is given as both --outcome and --compare.")
    second = numbers(cohort.table.column(options.compare))
    if not len(both := np.flatnonzero(~np.isnan(second))):
        raise EvenhandError(f"Column {quoted(options.compare)} has no values in the rows that are audited.")
    decision = np.asarray(decide(cohort.score) if decide and cohort.score is not None else cohort.decision)
    y_true, weight = cohort.outcome == 1, np.ones(len(second)) if cohort.weight is None else cohort.weight
    share = float(np.average(decision[both], weights=weight[both]))
    ranking, order = Ranking.of_rows(second[both], y_true[both], weight[both])
    threshold, tied_share = _cut(ranking, share)
    chance = np.where(second == threshold, tied_share, second > threshold)
    if criteria.is_redacted:
        both = both[cohort.sample.redaction(options.min_group).keep[both]]
    sample = replace(cohort.sample, grouping=grouping).take(both)
    figures: list[dict[str, Paired]] = [{} for _ in sample.keys]
    for metric in (TPR, FPR, PPV, SELECTION_RATE, *(() if cohort.score is None else (AUC,))):
        outputs: Any = (cohort.score, second) if metric is AUC else (decision, chance)
        one, other = (read(sample, metric, output[both]) for output in outputs)
        for own, *row in zip(figures, one.value, other.value, *np.clip(shift(one, other), -1, 1), strict=True):
            a, b, value, low, high, p_value = map(finite, row)
            own[metric.name] = Paired(a, b, Interval(value, low, high), p_value)
    people = sum(count_people(groups, len(sample.keys), sample.cluster) for groups in sample.groups_of_rows)
    exact = [
        PairedGroup(*key, own if count >= options.min_group and key not in criteria.withheld else {})
        for key, own, count in zip(sample.keys, figures, np.asarray(people), strict=True)
    ]
    area = auc(ranking)
    return SecondScore(
        options.compare,
        share,
        threshold,
        tied_share,
        rows_without=int(np.isnan(second).sum()),
        is_reversed=area is not None
        and bool(area[0] + 2 * np.linalg.norm(area[1] * weight[~np.isnan(second)][order]) < 0.5),
        groups=tuple(_with_verdicts(exact)),
    )


def _cut(ranking: Ranking, share: float) -> tuple[float, float]:
    """A coarse score that stopped short of the capacity would lose for that alone, so its last tie counts in part."""
    above = ranking.tp + ranking.fp
    depth = int(ranking.depth(capacity_threshold(ranking, share)))
    left = share * above[-1] - above[depth]
    if depth == len(ranking.levels) or (depth and left <= 1e-9 * above[-1]):
        return float(ranking.levels[depth - 1]), 1.0
    return float(ranking.levels[depth]), float(left / (above[depth + 1] - above[depth]))


def _with_verdicts(groups: list[PairedGroup]) -> list[PairedGroup]:
    reach = [group.metrics.get("tpr", Paired()) for group in groups]
    p = holm(np.array([each.p_value for each in reach], dtype=float))
    return [
        replace(group, reaches_more="first" if (each.difference.value or 0) > 0 else "second") if clear else group
        for group, each, clear in zip(groups, reach, p <= ALPHA, strict=True)
    ]
