"""A threshold for each group."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from evenhand.core.arrays import Floats, Ints
from evenhand.inference.constraints import Condition
from evenhand.inference.intervals import ROUNDING, Estimates
from evenhand.metrics.definitions import CountMetric
from evenhand.policy.common_threshold import best_threshold
from evenhand.policy.goal_variants import GoalVariant, margins, relaxed, window_ends
from evenhand.policy.multipliers import MOST_STEERED_GROUPS, steer
from evenhand.policy.problem import Problem
from evenhand.policy.rules import Threshold
from evenhand.policy.steering import Steering, largest_classes
from evenhand.policy.windows import GroupOptions, Picks, Windows


class GroupThresholds(NamedTuple):
    by_cell: Floats  # Infinite where nobody is selected.
    common: float  # For groups too small to have their own.
    exact: bool  # Whether no other thresholds do better on these rows.


def group_thresholds(
    problem: Problem,
    score: Floats,
    goal_variants: Sequence[GoalVariant] = (GoalVariant(),),
    common: float | None = None,
) -> Iterator[GroupThresholds]:
    """The best thresholds for each aim that can be met."""
    common = best_threshold(problem, score) if common is None else common
    yield from (_by_windows if fits_windows(problem) else _by_multipliers)(problem, score, goal_variants, common)


def _by_windows(
    problem: Problem, score: Floats, goal_variants: Sequence[GoalVariant], common: float
) -> Iterator[GroupThresholds]:
    search = WindowSearch(problem, score, common)
    start = (
        problem.measure(Threshold(common)(score)).estimates if any(any(variant) for variant in goal_variants) else {}
    )
    # Sampling errors are taken at the rates of the last rule found, which are the nearest to those of the next.
    latest = None
    for variant in goal_variants:
        near = start if latest is None or not variant.z_margin else problem.measure(latest).estimates
        if found := search.best(relaxed(problem.conditions, variant.relaxation, start), variant.z_margin, near):
            yield GroupThresholds(found[0], common, found[1])
            latest = (score >= found[0][problem.sample.grouping.cell]).view(np.uint8)


def _by_multipliers(
    problem: Problem, score: Floats, goal_variants: Sequence[GoalVariant], common: float
) -> Iterator[GroupThresholds]:
    """Steering by the true groups. Each column adds its own shift, so a rare combination borrows from the rest."""
    attributes = problem.sample.attributes
    classes = [largest_classes(each.codes, len(each.levels), MOST_STEERED_GROUPS, 1) for each in attributes]
    of_rows = [_certain(table, each.codes) for table, each in zip(classes, attributes, strict=True)]
    of_cells = [_certain(table, codes) for table, codes in zip(classes, problem.sample.levels_of_cells.T, strict=True)]
    for rule in steer(problem, score, of_rows, classes, goal_variants):
        yield GroupThresholds(_as_thresholds(rule, of_cells), common, False)


def _certain(classes: Ints, codes: Ints) -> Floats:
    return classes[codes][:, None, None] == np.arange(classes.max() + 1)


def _as_thresholds(rule: Steering, cells: Sequence[Floats]) -> Floats:
    """Within a cell the steered score is a straight line in the risk."""
    at_zero, at_one = (rule.corrected(np.full(len(cells[0]), risk), cells) for risk in (0.0, 1.0))
    # The last row that a capacity selects lies exactly on the threshold, and must stay on its side.
    return rule.link.score_at((rule.threshold - 1e-10 - at_zero) / np.maximum(at_one - at_zero, 1e-9))


def fits_windows(problem: Problem) -> bool:
    """Windows over several rates at once need each of them to move one way with the threshold."""
    paired = [each.metric for each in problem.conditions if each.goal.kind != "floor"]
    return len(problem.sample.attributes) == 1 and (len(paired) < 2 or all(map(_moves_one_way, paired)))


def _moves_one_way(metric: CountMetric) -> bool:
    return metric.higher in ("more selected", "fewer selected") or metric.name == "favourable_rate"


class WindowSearch:
    def __init__(self, problem: Problem, score: Floats, common: float) -> None:
        self._problem, self._common = problem, common
        census, sample = problem.census, problem.sample
        fitted = [problem.has_enough(problem.metrics[name]) for goal in problem.goals for name in goal.metrics]
        is_free = np.any(fitted or [census.confusion.people >= problem.criteria.min_group], axis=0)[1:]
        # With one column a cell is a group, and lies one place further on in a measurement.
        self._cells = np.flatnonzero(is_free)
        rows = np.split(np.argsort(sample.grouping.cell, kind="stable"), census.rows[1:-1].cumsum().astype(int))
        self._rankings = [problem.ranking(score, rows[cell]) for cell in self._cells]
        self._counts = [ranking.top(slice(None)) for ranking in self._rankings]
        self._selected = [ranking.tp + ranking.fp for ranking in self._rankings]
        fixed = sample.sample_weight * (~is_free[sample.grouping.cell] & (score >= common))
        self._fixed_tp, self._fixed_selected = np.einsum("i,i", fixed, sample.outcome), fixed.sum()
        metrics = {name for goal in problem.goals for name in goal.metrics}
        self._only_positives_count = metrics <= {"tpr", "fnr"} and problem.capacity is None

    def best(
        self, conditions: Sequence[Condition], z_margin: float, near: Mapping[str, Estimates]
    ) -> tuple[Floats, bool] | None:
        """Each cell's threshold and whether the search was exact, or `None` where the conditions cannot be met."""
        thresholds = np.full(len(self._problem.census.keys) - 1, self._common)
        if not len(self._cells):
            return thresholds, True
        kept = [self._margins(each, z_margin, near) for each in conditions]
        depths, lower, upper = zip(*(self._options(i, conditions, kept) for i in range(len(self._cells))), strict=True)
        windows = Windows(lower, upper)
        tp = [ranking.tp[each] for ranking, each in zip(self._rankings, depths, strict=True)]
        selected = [total[each] for total, each in zip(self._selected, depths, strict=True)]
        picks = self._picks(GroupOptions(windows, tp, selected))
        if picks is None:
            return None
        for cell, ranking, own, pick in zip(self._cells, self._rankings, depths, picks.options, strict=True):
            thresholds[cell] = ranking.levels[own[pick] - 1] if own[pick] else np.inf
        return thresholds, picks.exact

    @staticmethod
    def _margins(condition: Condition, z_margin: float, near: Mapping[str, Estimates]) -> dict[int, float]:
        if not z_margin:
            return dict.fromkeys(condition.groups.tolist(), 0.0)
        rates = near[condition.metric.name][condition.groups]
        return dict(
            zip(condition.groups.tolist(), margins(condition, rates.value, rates.trials, z_margin), strict=True)
        )

    def _options(
        self, index: int, conditions: Sequence[Condition], kept: Sequence[Mapping[int, float]]
    ) -> tuple[Ints, Floats, Floats]:
        """The depths that a group may take, and their windows, in an order along which the windows rise."""
        group, selected = self._cells[index] + 1, self._selected[index]
        allowed, ends, order = selected <= self._capacity_left, [], np.arange(len(selected))
        for condition, margin in zip(conditions, kept, strict=True):
            goal = condition.goal
            if group not in margin:
                ends += [np.repeat([[-np.inf], [np.inf]], len(selected), axis=1)] * (goal.kind != "floor")
                continue
            rate = condition.metric(self._counts[index])
            # A ratio of two rates of zero is undefined, not fair.
            allowed &= rate > 0 if goal.kind in ("ratio", "dir") else ~np.isnan(rate)
            if goal.kind == "floor":
                allowed &= rate - margin[group] >= goal.least - ROUNDING
                continue
            window = np.array(window_ends(goal, rate, margin[group], group == condition.reference))
            if not _moves_one_way(condition.metric):
                order = np.argsort(rate, kind="stable")
            ends.append(-window[::-1] if _moves_one_way(condition.metric) and rate[-1] < rate[0] else window)
        order = order[allowed[order]]
        if self._only_positives_count:
            # Of the options that find the same positives, the first selects the fewest.
            order = order[np.diff(self._rankings[index].tp[order], prepend=-1) > 0]
        lower, upper = np.reshape(ends, (len(ends), 2, len(selected))).take(order, axis=2).swapaxes(0, 1)
        return order, lower, upper

    @property
    def _capacity_left(self) -> float:
        capacity, total = self._problem.capacity, self._problem.census.confusion.counts.total[0]
        return np.inf if capacity is None else capacity * total * (1 + 1e-12) - self._fixed_selected

    def _picks(self, options: GroupOptions) -> Picks | None:
        price = self._problem.objective.price
        if self._problem.capacity is not None:
            return options.within(self._capacity_left)
        if price is not None:
            return options.at_price(price)
        positives = self._problem.census.confusion.counts.actual[0, 1]
        return options.best_f1(self._fixed_tp, positives + self._fixed_selected)
