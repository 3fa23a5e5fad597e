"""`--compare`: a second score beside the audited rule, selecting as many. `compare_scores` alone reads rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from evenhand.core.arrays import Ints
from evenhand.core.errors import EvenhandError, quoted
from evenhand.core.options.audit import AuditOptions
from evenhand.data.cohort import Cohort
from evenhand.data.numbers import numbers
from evenhand.inference.head_to_head import RATES, Paired, PairedRows, paired_metrics
from evenhand.inference.measurement import Decide
from evenhand.inference.results import Interval, finite
from evenhand.inference.sharing import FEWEST_ROWS_TO_BLUR, Blur
from evenhand.inference.significance import ALPHA, holm
from evenhand.metrics.counts import Counts
from evenhand.metrics.grouping import Grouping, Values
from evenhand.metrics.ranking import Ranking, auc
from evenhand.policy.rules import capacity_threshold

Ahead = Literal["first", "second"]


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
    exact: tuple[PairedGroup, ...]  # The first is the whole file.
    shared: tuple[PairedGroup, ...]


def compare_scores(
    cohort: Cohort, grouping: Grouping, decide: Decide | None, blur: Blur, options: AuditOptions
) -> SecondScore | None:
    if options.compare is None or cohort.outcome is None:
        return None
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
    side = (second >= threshold).astype(np.intp) + (second > threshold)
    kind = PairedRows.kinds(cohort.outcome, decision, side)
    rows = PairedRows(kind, y_true, cohort.score, second, weight, cohort.cluster)
    if len(both) < len(second):
        # The audit's figures less these would be those of the few rows that lack the second score.
        blur = replace(blur, groups=np.ones_like(blur.groups))
    exact, shared = [], []
    for index, (attributes, values, members) in enumerate(_groups(grouping, both)):
        part = rows.take(members)
        metrics, counts = paired_metrics(part, tied_share) if part.people >= options.min_group else ({}, None)
        exact.append(PairedGroup(attributes, values, metrics))
        shared.append(_blurred(metrics, counts, blur, index) if counts and blur.groups[index] else metrics)
    exact = _with_verdicts(exact)
    area = auc(ranking)
    return SecondScore(
        options.compare,
        share,
        threshold,
        tied_share,
        rows_without=len(second) - len(both),
        is_reversed=area is not None and bool(area[0] + 2 * np.linalg.norm(area[1] * weight[both][order]) < 0.5),
        exact=tuple(exact),
        shared=tuple(replace(group, metrics=metrics) for group, metrics in zip(exact, shared, strict=True)),
    )


def _cut(ranking: Ranking, share: float) -> tuple[float, float]:
    """A coarse score that stopped short of the capacity would lose for that alone, so its last tie counts in part."""
    above = ranking.tp + ranking.fp
    depth = int(ranking.depth(capacity_threshold(ranking, share)))
    left = share * above[-1] - above[depth]
    if depth == len(ranking.levels) or (depth and left <= 1e-9 * above[-1]):
        return float(ranking.levels[depth - 1]), 1.0
    return float(ranking.levels[depth]), float(left / (above[depth + 1] - above[depth]))


def _groups(grouping: Grouping, rows: Ints) -> Iterator[tuple[tuple[str, ...], Values, Ints]]:
    for partition in grouping.partitions:
        group = partition.group_of_cell[grouping.cell[rows]]
        ends = np.cumsum(np.bincount(group, minlength=len(partition.values)))
        members = np.split(rows[np.argsort(group, kind="stable")], ends[:-1])
        yield from ((partition.attributes, *each) for each in zip(partition.values, members, strict=True))


def _with_verdicts(groups: list[PairedGroup]) -> list[PairedGroup]:
    reach = [group.metrics.get("tpr", Paired()) for group in groups]
    p = holm(np.array([each.p_value for each in reach], dtype=float))
    return [
        replace(group, reaches_more="first" if (each.difference.value or 0) > 0 else "second") if clear else group
        for group, each, clear in zip(groups, reach, p <= ALPHA, strict=True)
    ]


def _blurred(exact: Mapping[str, Paired], counts: tuple[Counts, Counts], blur: Blur, group: int) -> dict[str, Paired]:
    """Rates from rounded counts, and widths too coarse to give a count back."""
    rounded = [Counts(blur(group, each.matrix)) for each in counts]
    least = FEWEST_ROWS_TO_BLUR * blur.row_weight * blur.coarseness(group)[1]
    values = {
        rate.name: [finite(float(rate(each))) if rate.among(each) >= least else None for each in rounded]
        for rate in RATES
    }
    shared = {}
    for name, (first, second, (apart, low, high), _) in exact.items():
        first, second = values.get(name) or [each and round(each, 3) for each in (first, second)]
        if first is None or second is None or apart is None or low is None or high is None:
            shared[name] = Paired(first, second)
        else:
            reach, moved = float(f"{(high - low) / 2:.2g}"), first - second
            shared[name] = Paired(first, second, Interval(moved, moved - reach, moved + reach))
    return shared
