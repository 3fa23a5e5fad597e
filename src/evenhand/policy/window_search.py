"""Group thresholds for one protected column, by windows over each group's own thresholds."""

from collections.abc import Mapping, Sequence

import numpy as np

from evenhand.core.arrays import Floats, Ints
from evenhand.inference.constraints import Condition
from evenhand.inference.intervals import ROUNDING, Estimates
from evenhand.metrics.definitions import CountMetric
from evenhand.policy.aims import margins, window_ends
from evenhand.policy.prices import Options
from evenhand.policy.problem import Problem
from evenhand.policy.windows import Picks, Windows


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
        fixed = sample.mass * (~is_free[sample.grouping.cell] & (score >= common))
        self._fixed_tp, self._fixed_selected = np.einsum("i,i", fixed, sample.outcome), fixed.sum()
        metrics = {name for goal in problem.goals for name in goal.metrics}
        self._only_positives_count = metrics <= {"tpr", "fnr"} and problem.capacity is None

    def best(
        self, conditions: Sequence[Condition], errors: float, near: Mapping[str, Estimates]
    ) -> tuple[Floats, bool] | None:
        """Each cell's threshold and whether the search was exact, or `None` where the conditions cannot be met."""
        thresholds = np.full(len(self._problem.census.keys) - 1, self._common)
        if not len(self._cells):
            return thresholds, True
        kept = [self._margins(each, errors, near) for each in conditions]
        depths, lower, upper = zip(*(self._options(i, conditions, kept) for i in range(len(self._cells))), strict=True)
        windows = Windows(lower, upper)
        tp = [ranking.tp[each] for ranking, each in zip(self._rankings, depths, strict=True)]
        selected = [total[each] for total, each in zip(self._selected, depths, strict=True)]
        picks = self._picks(Options(windows, tp, selected))
        if picks is None:
            return None
        for cell, ranking, own, pick in zip(self._cells, self._rankings, depths, picks.options, strict=True):
            thresholds[cell] = ranking.levels[own[pick] - 1] if own[pick] else np.inf
        return thresholds, picks.exact

    @staticmethod
    def _margins(condition: Condition, errors: float, near: Mapping[str, Estimates]) -> dict[int, float]:
        if not errors:
            return dict.fromkeys(condition.groups.tolist(), 0.0)
        rates = near[condition.metric.name][condition.groups]
        return dict(zip(condition.groups.tolist(), margins(condition, rates.value, rates.trials, errors), strict=True))

    def _options(
        self, index: int, conditions: Sequence[Condition], kept: Sequence[Mapping[int, float]]
    ) -> tuple[Ints, Floats, Floats]:
        """The depths that a group may take, and their windows, in an order along which the windows rise."""
        group, selected = self._cells[index] + 1, self._selected[index]
        allowed, ends, order = selected <= self._room, [], np.arange(len(selected))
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
    def _room(self) -> float:
        capacity, total = self._problem.capacity, self._problem.census.confusion.counts.total[0]
        return np.inf if capacity is None else capacity * total * (1 + 1e-12) - self._fixed_selected

    def _picks(self, options: Options) -> Picks | None:
        price = self._problem.objective.price
        if self._problem.capacity is not None:
            return options.within(self._room)
        if price is not None:
            return options.at_price(price)
        positives = self._problem.census.confusion.counts.actual[0, 1]
        return options.best_f1(self._fixed_tp, positives + self._fixed_selected)
