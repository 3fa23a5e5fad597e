"""Outcome minus recalibrated score, and tests of whether some rows' residuals are more than chance."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse, special

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.inference.confusion import renumbered
from evenhand.metrics.counts import divide, sums_by
from evenhand.metrics.recalibration import recalibrated, refitted


class Excess(NamedTuple):
    """By category."""

    observed: Floats  # The share with the outcome.
    expected: Floats  # The share that the scores imply.
    trials: Floats  # The number of independent yes-or-no trials that would be as precise.
    p_value: Floats  # Two-sided.


@dataclass(frozen=True, eq=False)
class Residuals:
    y_true: Bools
    log_odds: Floats
    weight: Floats  # They average 1.
    cluster: Ints | None  # Numbered from zero.

    @classmethod
    def of(cls, score: Floats, y_true: Bools, weight: Floats | None, cluster: Ints | None) -> Self:
        weight = np.ones(len(score)) if weight is None else weight / weight.mean()
        people = None if cluster is None else renumbered(cluster)
        return cls(y_true, recalibrated(score, y_true, weight), weight, people)

    @cached_property
    def risk(self) -> Floats:
        return special.expit(self.log_odds)

    @cached_property
    def residual(self) -> Floats:
        """Weighted, as is `variance`."""
        return self.weight * (self.y_true - self.risk)

    @cached_property
    def variance(self) -> Floats:
        return self.weight**2 * self.risk * (1 - self.risk)

    @cached_property
    def is_weighted(self) -> bool:
        return bool(np.ptp(self.weight) > 1e-9)

    def allowing_for(self, inside: Bools) -> Self:
        """As if the model knew of this subgroup: recalibrated inside it and outside it."""
        log_odds = self.log_odds.copy()
        for rows in (inside, ~inside):
            log_odds[rows] = refitted(log_odds[rows], self.y_true[rows], self.weight[rows])
        return replace(self, log_odds=log_odds)

    def excess(self, category: Ints, categories: int) -> Excess:
        """An exact binomial test of each category, on as many trials as its variance is worth."""
        total, residual, variance = (
            sums_by(category, terms, categories) for terms in (self.weight, self.residual, self.variance)
        )
        observed = divide(sums_by(category, self.weight * self.y_true, categories), total)
        expected = observed - divide(residual, total)
        if self.is_weighted or self.cluster is not None:
            squares = sums_by(category, self.residual**2, categories)
            # One heavy row with the outcome is more likely than the binomial allows.
            variance = np.maximum(variance, squares) if self.is_weighted else variance
            if self.cluster is not None:
                by_person = self._by_person(category, categories)
                variance = variance * np.maximum(divide(by_person.multiply(by_person).sum(axis=1), squares), 1)
        trials = divide(expected * (1 - expected) * total**2, variance)
        hits, misses = observed * trials, (1 - observed) * trials
        with np.errstate(invalid="ignore"):
            at_least = np.where(hits > 0, special.betainc(hits, misses + 1, expected), 1)
            at_most = np.where(misses > 0, special.betainc(misses, hits + 1, 1 - expected), 1)
        return Excess(observed, expected, trials, np.minimum(2 * np.minimum(at_least, at_most), 1))

    def joint_p(self, category: Ints, excess: Excess, tested: Bools) -> float:
        """Whether any of the categories is off: one of them by much, or many by a little."""
        p = np.maximum(excess.p_value[tested], 1e-300)
        inflation = 1.0
        if self.cluster is not None:
            # One person's rows can lie in several categories, whose tests then move together (Satterthwaite).
            by_person = self._by_person(category, len(tested))[np.flatnonzero(tested)]
            lengths = np.sqrt(by_person.multiply(by_person).sum(axis=1))
            directions = sparse.diags_array(divide(1, lengths, otherwise=0)) @ by_person
            inflation = max(float(((directions @ directions.T).data ** 2).sum()) / len(p), 1)
        spread_out = special.chdtrc(len(p) / inflation, (special.ndtri(p / 2) ** 2).sum() / inflation)
        return min(1.0, 2 * min(float(spread_out), len(p) * float(p.min())))

    def flatness_p(self, inside: Bools) -> float:
        """Whether risk rises less steeply with the score among these rows. Twice the one tail, like the others."""
        log_odds, variance = self.log_odds[inside], self.variance[inside]
        lean = np.average(log_odds, weights=variance) - log_odds
        terms = lean * self.residual[inside]
        by_person = terms if self.cluster is None else np.bincount(self.cluster[inside], terms)
        spread = max((lean**2 * variance).sum(), (terms**2).sum())
        spread *= max(float(divide((by_person**2).sum(), (terms**2).sum(), otherwise=1)), 1)
        return min(1.0, 2 * float(special.ndtr(-terms.sum() / np.sqrt(spread)))) if spread > 1e-9 else 1.0

    def repeat_inflation(self) -> Floats | float:
        """By row: how much a person's other rows, through the average correlation, add to its variance."""
        if self.cluster is None:
            return 1.0

        def cross_products(by_row: Floats, cluster: Ints) -> float:
            return float((np.bincount(cluster, by_row) ** 2).sum() - (by_row**2).sum())

        seen, most = (cross_products(terms, self.cluster) for terms in (self.residual, np.sqrt(self.variance)))
        correlation = float(np.clip(seen / most, 0, 1)) if most > 1e-9 else 0.0
        return 1 + correlation * (np.bincount(self.cluster)[self.cluster] - 1)

    def _by_person(self, category: Ints, categories: int) -> sparse.csr_array:
        return sparse.csr_array((self.residual, (category, self.cluster)), shape=(categories, len(category)))
