"""A beam search for the rule of up to three conditions whose rows depart most from what their scores imply.

One histogram of a rule's rows gives the sums of every condition that could be added to it. A rule's objective is its
log likelihood ratio, less the log of the number of ways in which its conditions could have been chosen.
"""

from collections.abc import Callable
from functools import cache
from math import log
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from evenhand.core.arrays import Floats, Ints
from evenhand.subgroups.conditions import BinCondition, BinnedColumns, Rule
from evenhand.subgroups.residuals import Residuals

MOST_CONDITIONS = 3
FEWEST_ROWS = 30
BEAM = 5
# Of a wider table, only the columns that do best alone are combined.
MOST_COLUMNS = 100


class ScanStatistic(NamedTuple):
    """One way of doing worse. Both functions take sums of the terms, by term; the first term counts rows."""

    terms: Floats
    gain: Callable[[Floats], Floats]
    lean: Callable[[Floats], Floats]  # Sorts a column's levels.


def level_statistic(residuals: Residuals) -> ScanStatistic:
    """More, or fewer, have the outcome than the scores imply."""

    def gain(sums: Floats) -> Floats:
        _, residual, variance, weight, risk = sums
        expected = risk / weight
        observed = np.clip(expected + residual / weight, 1e-12, 1 - 1e-12)
        apart = observed * np.log(observed / expected) + (1 - observed) * np.log((1 - observed) / (1 - expected))
        return apart * risk * (weight - risk) / variance

    r = residuals
    terms = [np.ones(len(r.risk)), r.residual, r.variance * r.repeat_inflation(), r.weight, r.weight * r.risk]
    return ScanStatistic(np.column_stack(terms), gain, lambda sums: sums[1] / (sums[2] + 1))


def slope_statistic(residuals: Residuals) -> ScanStatistic:
    """The scores tell less about who has the outcome than they claim."""

    def flatness(sums: Floats) -> tuple[Floats, Floats]:
        _, residual, variance, residual_by_odds, first, second = sums
        centre = first / np.maximum(variance, 1e-12)
        return centre * residual - residual_by_odds, np.maximum(second - centre * first, 0) + 1

    def gain(sums: Floats) -> Floats:
        # Bennett's bound, as a few surprises would mislead the normal approximation.
        total, variance = flatness(sums)
        excess = np.maximum(total, 0) / variance
        return variance * ((1 + excess) * np.log1p(excess) - excess)

    odds, residual = residuals.log_odds - residuals.log_odds.mean(), residuals.residual
    variance = residuals.variance * residuals.repeat_inflation()
    terms = [np.ones(len(odds)), residual, variance, residual * odds, variance * odds, variance * odds**2]
    return ScanStatistic(np.column_stack(terms), gain, lambda sums: np.divide(*flatness(sums)))


class ScoredRule(NamedTuple):
    objective: float
    rule: Rule


_objective = attrgetter("objective")


def best_rule(grid: BinnedColumns, statistic: ScanStatistic) -> ScoredRule:
    """An objective of zero or less is what chance would give."""
    search, kept = _Search(grid, statistic, log(len(grid.sizes))), np.arange(len(grid.sizes))
    if len(kept) > MOST_COLUMNS:
        kept = np.sort(np.argsort(-search.column_objectives(), kind="stable")[:MOST_COLUMNS])
        search = _Search(grid.only(kept), statistic, search.column_cost)
    objective, rule = search.refined(search.beam())
    return ScoredRule(objective, frozenset(BinCondition(int(kept[column]), codes) for column, codes in rule))


class _Search:
    def __init__(self, grid: BinnedColumns, statistic: ScanStatistic, column_cost: float) -> None:
        self.grid, self.statistic, self.column_cost = grid, statistic, column_cost
        self._costs: dict[BinCondition, float] = {}
        self.extensions = cache(self._extensions)

    def beam(self) -> ScoredRule:
        best, beam = ScoredRule(0.0, frozenset()), [ScoredRule(0.0, frozenset())]
        for _ in range(MOST_CONDITIONS):
            longer = {child.rule: child for parent in beam for child in self.extensions(parent.rule)[1:]}
            beam = sorted(longer.values(), key=lambda scored: -scored.objective)[:BEAM]
            best = max([best, *beam], key=_objective)
        return best

    def refined(self, best: ScoredRule) -> ScoredRule:
        """Drops, replaces or adds one condition at a time, until none of those helps."""
        while True:
            shorter = [best.rule - {condition} for condition in sorted(best.rule)]
            starts = shorter + [best.rule] * (len(best.rule) < MOST_CONDITIONS)
            better = max((child for rule in starts for child in self.extensions(rule)), key=_objective)
            if better.objective <= best.objective + 1e-6:
                return best
            best = better

    def column_objectives(self) -> Floats:
        objectives = self._objectives(self.grid.histogram(np.arange(len(self.grid.codes)), self.statistic.terms))[0]
        return self._by_column(objectives)

    def _extensions(self, rule: Rule) -> list[ScoredRule]:
        """The rule itself, and then the rule with the best condition on each of the best other columns."""
        histogram = self.grid.histogram(np.flatnonzero(self.grid.inside(rule)), self.statistic.terms)
        objectives, order = self._objectives(histogram)
        spent, (column_of, start, end, cost) = sum(self._costs[condition] for condition in sorted(rule)), self.grid.runs
        by_column = self._by_column(objectives)
        by_column[[condition.column for condition in rule]] = -np.inf
        rules = [ScoredRule(float(self._gain(histogram[:, 0].sum(axis=1))) - spent if rule else 0.0, rule)]
        for column in np.argsort(-by_column, kind="stable")[:BEAM].tolist():
            if np.isfinite(by_column[column]):
                run = int(np.argmax((column_of == column) & (objectives == by_column[column])))
                codes = order[column, start[run] : end[run]]
                codes = codes if self.grid.ordered[column] else codes[histogram[0, column, codes] > 0]
                condition = BinCondition(column, tuple(sorted(codes.tolist())))
                paid = self._costs.setdefault(condition, cost[run] + self.column_cost)
                rules.append(ScoredRule(float(objectives[run] + cost[run] - paid - spent), rule | {condition}))
        return rules

    def _objectives(self, histogram: Floats) -> tuple[Floats, Ints]:
        """Each run's gain less its cost, and the order of each column's codes."""
        code, (column, start, end, cost) = np.arange(histogram.shape[2]), self.grid.runs
        key = np.where(np.array(self.grid.ordered)[:, None], code, self.statistic.lean(histogram))
        order = np.argsort(np.where(code < np.array(self.grid.sizes)[:, None], key, np.inf), axis=1, kind="stable")
        totals = np.zeros((*histogram.shape[:2], len(code) + 1))
        np.cumsum(np.take_along_axis(histogram, order[None], axis=2), axis=2, out=totals[..., 1:])
        totals, base = totals.reshape(len(totals), -1), column * (len(code) + 1)
        return self._gain(totals.take(base + end, axis=1) - totals.take(base + start, axis=1)) - cost, order

    def _gain(self, sums: Floats) -> Floats:
        with np.errstate(all="ignore"):
            gain = self.statistic.gain(sums)
        return np.where((sums[0] >= FEWEST_ROWS) & np.isfinite(gain), gain, -np.inf)

    def _by_column(self, objectives: Floats) -> Floats:
        return np.maximum.reduceat(objectives, np.searchsorted(self.grid.runs[0], np.arange(len(self.grid.sizes))))
