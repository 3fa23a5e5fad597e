"""Splits a gap into what outcome rates, miscalibration, ranking and the threshold's place each account for.

The group is moved to its reference in four steps, each along its own ROC curve but the last:

1. its cut is shifted until a score means the same risk as in the reference (miscalibration);
2. it is given the reference's outcome rate, and the scores that a calibrated model would then give (outcome rates);
3. its cut is moved to the reference's false positive rate (threshold);
4. it is given the reference's ROC curve (ranking).

Each part is the change in the metric at one step, so the parts add up to the gap.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from evenhand.core.arrays import Floats, Ints
from evenhand.metrics.counts import Counts
from evenhand.metrics.definitions import CountMetric
from evenhand.metrics.logistic import fit_logistic
from evenhand.metrics.ranking import Ranking
from evenhand.metrics.recalibration import (
    FREE,
    LINE_RIDGE,
    bends_for,
    fit_with_jumps,
    linear_spline_basis,
)

PARTS = ("outcome_rates", "miscalibration", "ranking", "threshold")
RESAMPLES = 120
_EDGES = np.linspace(-3, 3, 37)  # On a normal scale, so that the tails get narrow bins.
_FINE_BINS, _WIDEST_BIN = 512, 0.5  # The second is in log odds.
_EVENTS_PER_BEND, _MOST_BENDS = 400, 4
_FLATTEST = 0.02  # The least slope that a line is given, so that it can be inverted.


@dataclass(frozen=True)
class ScoreBins:
    """Bins of the whole file's scores, highest first, placed by the file's log odds, standardised.

    Where the scores are calibrated every group's risk is a line on this scale, even where the reference has few rows.
    """

    lowest: Floats  # The lowest score in each bin.
    centres: Floats
    edges: Floats  # One more than the bins, strictly falling.
    selected: int  # How many bins the rule selects.

    @classmethod
    def of(cls, ranking: Ranking, threshold: float, events: float) -> Self | None:
        """`None` where the rule selects everybody or nobody. `events` is the effective number with the outcome."""
        above, depth = ranking.tp + ranking.fp, int(ranking.depth(threshold))
        if not 0 < depth < len(ranking.levels):
            return None
        by_rank = np.union1d(np.searchsorted(above, ndtr(_EDGES) * above[-1]), [0, depth, len(ranking.levels)])
        fine = np.union1d(by_rank, ranking.quantile_depths(_FINE_BINS))
        log_odds, mass = _falling_log_odds(ranking, fine, events), np.diff(above[fine])
        # Within a bin a score must mean about one risk, or two groups could differ inside it.
        crossings = 1 + np.flatnonzero(np.diff(log_odds // _WIDEST_BIN))
        starts = np.union1d(np.searchsorted(fine, by_rank[:-1]), crossings)
        centred = log_odds - np.average(log_odds, weights=mass)
        position = centred / np.sqrt(np.average(centred**2, weights=mass))
        centres = np.add.reduceat(position * mass, starts) / np.add.reduceat(mass, starts)
        inner = (position[starts[1:] - 1] + position[starts[1:]]) / 2
        edges = np.concatenate([2 * centres[:1] - inner[:1], inner, 2 * centres[-1:] - inner[-1:]])
        depths = np.append(fine[starts], fine[-1])
        return cls(ranking.levels[depths[1:] - 1], centres, edges, int(np.searchsorted(depths, depth)))

    def in_log_odds(self, weight: Floats, events: float) -> Self | None:
        """On the scale of one group's own log odds; `None` where its risk does not rise with the score."""
        bends = min(int(events // _EVENTS_PER_BEND), _MOST_BENDS)
        negatives, positives = weight * events / weight[1].sum()
        basis, ridge = linear_spline_basis(self.centres, bends)
        coefficients = fit_logistic(basis, positives, positives + negatives, ridge).coefficients
        if np.cov(self.centres, basis @ coefficients, aweights=positives + negatives, ddof=0)[0, 1] <= 0:
            return None
        log_odds = linear_spline_basis(self.edges, bends)[0] @ coefficients
        falls = np.minimum(np.diff(log_odds), _FLATTEST * np.diff(self.edges) - 1e-9)
        fallen = np.append(0, np.cumsum(falls))
        edges = log_odds[self.selected] + fallen - fallen[self.selected]
        return replace(self, centres=np.interp(-self.centres, -self.edges, edges), edges=edges)

    def of_sorted(self, score: Floats) -> Ints:
        """The bin of each of some scores that run from the highest to the lowest."""
        ends = len(score) - np.searchsorted(score[::-1], self.lowest, side="left")
        return np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))

    def place(self, log_odds: Floats) -> Floats:
        """How many bins a cut selects, counting a share of the bin that it falls in."""
        return np.interp(-log_odds, -self.edges, np.arange(len(self.edges)))

    @property
    def line_basis(self) -> Floats:
        """Centred on the rule, so that a line's intercept is its log odds there."""
        return np.column_stack([np.ones(len(self.centres)), self.centres - self.edges[self.selected]])


def _falling_log_odds(ranking: Ranking, depths: Ints, events: float) -> Floats:
    """The whole file's log odds in each bin, from the scores' ranks alone, made to fall strictly."""
    positives, negatives = (np.diff(each[depths]) * events / ranking.positives for each in (ranking.tp, ranking.fp))
    mass = positives + negatives
    position = -ndtri(np.clip((np.cumsum(mass) - mass / 2) / mass.sum(), 1e-9, 1 - 1e-9))
    basis, ridge = linear_spline_basis(position, bends_for(min(positives.sum(), negatives.sum())))
    coefficients, jumps = fit_with_jumps(basis, positives, negatives, ridge)
    fitted = basis @ coefficients + jumps
    falling = (np.minimum.accumulate(fitted) + np.maximum.accumulate(fitted[::-1])[::-1]) / 2
    return falling + _FLATTEST * position - 1e-9 * np.arange(len(mass))


@dataclass(frozen=True)
class Binned:
    """One group's counts by resample and bin. The first resample is the data itself."""

    bins: ScoreBins
    positives: Floats
    negatives: Floats

    @classmethod
    def resampled(cls, bins: ScoreBins, weight: Floats, effective: Floats, seed: int) -> Self:
        """A Bayesian bootstrap. `weight` is by outcome and bin, and `effective` is each outcome's effective size."""
        unit = weight.sum(axis=1, keepdims=True) / effective[:, None]
        drawn = np.random.default_rng(seed).standard_gamma(weight / unit, (RESAMPLES, *weight.shape)) * unit
        counts = np.concatenate([weight[None], drawn + 1e-12 * unit]) / unit[1]
        return cls(bins, counts[:, 1], counts[:, 0])

    @cached_property
    def odds(self) -> Floats:
        return self.positives.sum(axis=1) / self.negatives.sum(axis=1)

    @cached_property
    def roc(self) -> Floats:
        """The false and the true positive rate, by resample and edge."""
        counts = np.zeros((2, len(self.positives), len(self.bins.edges)))
        np.cumsum([self.negatives, self.positives], axis=-1, out=counts[..., 1:])
        return counts / counts[..., -1:]

    @cached_property
    def line(self) -> tuple[Floats, Floats]:
        """The group's log odds at the rule, and their slope against the bins' scale."""
        bins = self.bins
        total = self.positives + self.negatives
        level, slope = fit_logistic(bins.line_basis, self.positives, total, LINE_RIDGE, bins.centres).coefficients.T
        return level + bins.edges[bins.selected], np.maximum(slope + 1, _FLATTEST)

    def rates_at(self, place: Floats) -> Floats:
        whole, resample = np.minimum(place.astype(int), len(self.bins.centres) - 1), np.arange(len(place))
        before, after = self.roc[:, resample, whole], self.roc[:, resample, whole + 1]
        return before + (place - whole) * (after - before)

    def place_of(self, rate: Floats, outcome: int) -> Floats:
        """The cut that selects that share of one outcome. Where many do, the one nearest to the rule."""
        start, rise = self.roc[outcome, :, :-1], np.diff(self.roc[outcome])
        beyond, tiny = rate[:, None] - start, 1e-12
        first, last = (np.clip((beyond + slack) / (rise + tiny), 0, 1).sum(axis=1) for slack in (-tiny, 2 * tiny))
        return np.clip(self.bins.selected, first, last)


class GapSplit(NamedTuple):
    """By resample."""

    parts: Floats  # In the order of `PARTS`.
    after_recalibration: Floats  # The gap if a score meant the same risk in the group as in the reference.


@dataclass(frozen=True)
class GapSteps:
    """The steps between one group and its reference, which serve every metric."""

    group: Binned
    reference: Binned

    @cached_property
    def _rates(self) -> Floats:
        """At the rule; with the average risk put right; with the slope too; and at the reference's outcome rate."""
        group, bins = self.group, self.group.bins
        (level, slope), (own_level, own_slope) = self.reference.line, group.line
        expected = level[:, None] + slope[:, None] * bins.line_basis[:, 1]
        total = group.positives + group.negatives
        excess = fit_logistic(bins.line_basis[:, :1], group.positives, total, FREE, expected).coefficients[:, 0]
        more_often = np.log(group.odds / self.reference.odds)
        shifts = (0 * excess, -excess / slope, (level - own_level) / own_slope, (more_often - excess) / slope)
        return np.array([group.rates_at(bins.place(bins.edges[bins.selected] + shift)) for shift in shifts])

    def split(self, metric: CountMetric) -> GapSplit:
        group, reference = self.group, self.reference
        target = reference.roc[:, :, group.bins.selected]
        # A gap in false positives is set against the same true positive rate, and any other gap the other way round.
        held = int(metric.name in ("fpr", "tnr"))
        matched = group.rates_at(group.place_of(target[held], held))
        fpr, tpr = np.concatenate([self._rates, [matched, target]]).transpose(1, 0, 2)
        odds = np.array([group.odds] * 3 + [reference.odds] * 3)
        values = metric(Counts.of(tp=tpr * odds, fp=fpr, fn=(1 - tpr) * odds, tn=1 - fpr))
        actual, levelled, recalibrated, same_outcomes, same_errors, theirs = values
        spread = same_outcomes - same_errors
        # A wrong slope is miscalibration as far as it accounts for what is left. Beyond that it is the mark of a
        # weaker ranking, which is counted already.
        of_slope = np.clip(levelled - recalibrated, np.minimum(spread, 0), np.maximum(spread, 0))
        parts = [levelled - same_outcomes, actual - levelled + of_slope, same_errors - theirs, spread - of_slope]
        return GapSplit(np.array(parts), recalibrated - theirs)
