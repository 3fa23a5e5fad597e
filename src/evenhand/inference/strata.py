"""Two groups' outcome rates, compared like with like: within strata, by Mantel and Haenszel's weights.

The strata here are runs of scores. They are as narrow as each pair's rows allow, because a coarse band leaves
confounding that a large file would report as a gap.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evenhand.core.arrays import Floats, Ints
from evenhand.inference.contrasts import Contrast, Pairs
from evenhand.inference.intervals import Estimates
from evenhand.inference.measurement import Measurement
from evenhand.inference.variance import estimate
from evenhand.metrics.counts import divide, sums_by
from evenhand.metrics.definitions import BASE_RATE, PPV
from evenhand.metrics.grouping import numbered
from evenhand.metrics.tally import Tally

_MOST_BINS, _MOST_CELLS, _CELLS_AT_ONCE = 512, 2**21, 2**19
# A stratum of n rows loses 1/n of its information, so thin bins are joined up to about this many.
_ROWS_IN_A_STRATUM = 10
# Two groups do not have the same score in a stratum where their mean scores lie this share of its width apart,
# beyond chance. That is so where one group's scores end, or where the scores have a hole.
_MOST_IMBALANCE = 0.1


@dataclass(frozen=True)
class ScoreStrata:
    """Sums by group and narrow bin of scores, from the highest scores down."""

    # [sum, group, bin]: rows, scores, weight with the outcome, weight, squared weight, and that with the outcome.
    # Without weights the last three would repeat others, and are left out.
    sums: Floats
    high: Floats
    low: Floats
    is_weighted: bool
    overall: Estimates  # Each group's outcome rate, whatever its scores.
    repeat_inflation: Floats  # By group: how much people's repeated rows multiply a variance.

    @classmethod
    def of(cls, measurement: Measurement, selected_only: bool = False) -> Self:
        tally = measurement.selected() if selected_only else measurement.tally
        score, groups = np.asarray(tally.score), len(measurement.keys)
        starts = _bin_starts(score, tally.rows, min(_MOST_BINS, _MOST_CELLS // groups))
        sizes = np.diff(starts, append=len(score))
        rate, confusion = PPV if selected_only else BASE_RATE, measurement.confusion
        overall, inflation = estimate(rate, confusion), np.ones(groups)
        if confusion.cross is not None:
            inflation = np.fmax(divide(estimate(rate, replace(confusion, cross=None)).trials, overall.trials), 1)
        sums = _sums_by_group(measurement, tally, np.repeat(np.arange(len(starts)), sizes), len(starts))
        return cls(sums, score[starts], score[starts + sizes - 1], tally.weight is not tally.rows, overall, inflation)

    def standardised(self) -> Estimates:
        """Return each group's outcome rate as if it had the whole file's scores, roughly. It serves to pick pairs."""
        _, _, weight, events, *_ = _all_sums(self.sums)
        expected = (weight * divide(events[0], weight[0], otherwise=0)).sum(axis=1)
        value = self.overall.value[0] + divide(events.sum(axis=1) - expected, weight.sum(axis=1))
        return replace(self.overall, value=value.clip(0, 1))

    def contrast(self, pairs: Pairs) -> Contrast:
        """Return each pair's two outcome rates, both at the scores that the two groups share."""
        both, step = np.array(pairs), _CELLS_AT_ONCE // max(len(self.high), 1)
        parts = [self._adjusted(both[:, start : start + step]) for start in range(0, max(both.shape[1], 1), step)]
        value, trials = np.concatenate(parts, axis=-1)
        variance, dof = divide(value * (1 - value), trials), self.overall.dof[both]
        return Contrast(*(Estimates("share", *side) for side in np.stack([value, variance, trials, dof], axis=1)))

    def influenced(self, pair: list[int], side: Floats, score: Floats, y_true: Ints) -> tuple[Floats, Floats, Floats]:
        """Return one pair's difference, its derivative in each row's weight, and how far one person can move it.

        `side` is 1 for a row of the first group, -1 for one of the second, and otherwise 0.
        """
        both, influence = np.array(pair)[:, None], np.zeros(len(side))
        (rates, trials), (_, ends, (rows, _, weight, events, *_)) = self._adjusted(both), self._shared_strata(both)
        value, total, size = rates[0] - rates[1], weight.sum(axis=0), rows.sum(axis=0)
        stratum = np.searchsorted(-self.high[ends[0]], -score, side="right") - 1
        inside = np.flatnonzero((side != 0) & (score >= np.append(self.low[ends[1]], np.inf)[stratum]))
        stratum, side = stratum[inside], side[inside]
        other = (weight / total)[(side > 0).astype(np.intp), stratum]
        # Residuals from a thin stratum's own rate are noisy, and that noise would not cancel between two scores.
        run = ((np.cumsum(size) - size / 2) // (10 * _ROWS_IN_A_STRATUM)).astype(np.intp)
        residual = y_true[inside] - divide(sums_by(run, events.sum(axis=0)), sums_by(run, total))[run[stratum]]
        influence[inside] = other * (side * residual - value * other) / (weight.prod(axis=0) / total).sum()
        return value, influence, np.hypot(*divide(1, trials))

    def _adjusted(self, both: Ints) -> Floats:
        """[(rate, effective trials), side, pair]."""
        pair, _, (rows, _, weight, events, square, event_square) = self._shared_strata(both)

        def total(by_stratum: Floats) -> Floats:
            return np.array([sums_by(pair, side, both.shape[1]) for side in np.atleast_2d(by_stratum)])

        share = weight.prod(axis=0) / weight.sum(axis=0)
        share /= total(share)[0, pair]
        pooled, size = events.sum(axis=0) / weight.sum(axis=0), rows.sum(axis=0)
        noise = square * pooled * (1 - pooled)
        if self.is_weighted:
            # Weights that follow the outcome, as in a case-control sample, can make a rate noisier than that.
            noise = np.maximum(noise, event_square * (1 - pooled) ** 2 + (square - event_square) * pooled**2)
        scale, common = (share / weight) ** 2, total(share * pooled)
        one_trial, spread = total(scale * square), common * (1 - common)
        # The share of the outcome's variance that the score leaves. With few events it leans towards all of it.
        left = divide(total(scale * noise * size / (size - 1)), one_trial * spread, otherwise=1)
        evidence = divide(spread, one_trial.min(axis=0), otherwise=0)
        left = (left * evidence + 2) / (evidence + 2)
        trials = divide(1, one_trial * (left + self.repeat_inflation[both] - 1))
        return np.array([np.where(one_trial > 0, total(share * events / weight).clip(0, 1), np.nan), trials])

    def _shared_strata(self, both: Ints) -> tuple[Ints, Ints, list[Floats]]:
        """Each stratum's pair, end bins, and sums as [sum, side, stratum], where both groups have like scores."""
        size = self.sums[0, both[0]] + self.sums[0, both[1]]
        filled = np.flatnonzero(size > 0)
        pair = filled // max(len(self.high), 1)
        bin_ = filled - pair * len(self.high)
        if not len(pair):
            return pair, np.zeros((2, 0), dtype=np.intp), _all_sums(np.zeros((3, 2, 0)))
        # Going by its middle row, a full bin is never joined to a neighbour.
        run = (np.cumsum(size, axis=1).take(filled) - size.take(filled) / 2).astype(np.intp) // _ROWS_IN_A_STRATUM
        is_first = np.append(True, (run[1:] != run[:-1]) | (pair[1:] != pair[:-1]))
        first, stratum = np.flatnonzero(is_first), is_first.cumsum() - 1
        cells = [side.take(pair) * len(self.high) + bin_ for side in both]
        sums = np.array([[sums_by(stratum, by_cell.take(own)) for own in cells] for by_cell in self.sums])
        ends = bin_[np.array([first, np.append(first[1:], len(pair)) - 1])]
        width = self.high[ends[0]] - self.low[ends[1]]
        mean, chance = divide(sums[1], sums[0]), np.sqrt(divide(1, sums[0]).sum(axis=0))
        alike = (np.abs(mean[0] - mean[1]) <= width * (_MOST_IMBALANCE + chance)) | (width == 0)
        kept = alike & (sums[0] > 0).all(axis=0)
        return pair[first[kept]], ends.compress(kept, axis=1), _all_sums(sums.compress(kept, axis=-1))


def _all_sums(sums: Floats) -> list[Floats]:
    """Return rows, scores, weight, weight with the outcome, squared weight, and that with the outcome."""
    return [sums[index] for index in ((0, 1, 0, 2, 0, 2) if len(sums) == 3 else (0, 1, 3, 2, 4, 5))]


def _bin_starts(score: Floats, rows: Floats, bins: int) -> Ints:
    """Bins are narrowest at the two ends, where risk changes fastest. A run of tied scores is a bin of its own."""
    if not len(score):
        return np.zeros(0, dtype=np.intp)
    above = np.cumsum(rows)
    quantiles = (1 - np.cos(np.linspace(0, np.pi, bins, endpoint=False))) / 2
    level = score[np.searchsorted(above, quantiles * above[-1])]
    start, end = (len(score) - np.searchsorted(score[::-1], level, side=side) for side in ("right", "left"))
    return np.union1d(start, end[(end - start > 1) & (end < len(score))])


def _sums_by_group(measurement: Measurement, tally: Tally, bin_of_entry: Ints, bins: int) -> Floats:
    if not bins:
        return np.zeros((3, len(measurement.keys), 0))
    keys, entry = numbered((tally.cell.astype(np.intp) * bins + bin_of_entry) * 2 + tally.outcome)
    (cell, bin_), y_true = np.divmod(keys // 2, bins), keys % 2
    rows, scores = sums_by(entry, tally.rows), sums_by(entry, tally.rows * np.asarray(tally.score))
    weight, square = (rows if sums is tally.rows else sums_by(entry, sums) for sums in (tally.weight, tally.square))
    pooled = [rows, scores, weight * y_true, *(() if square is weight is rows else (weight, square, square * y_true))]
    by_group, first = np.empty((len(pooled), len(measurement.keys), bins)), 0
    for partition in measurement.partitions:
        key, groups = partition.group_of_cell[cell].astype(np.intp) * bins + bin_, len(partition.values)
        for totals, sums in zip(by_group[:, first : (first := first + groups)], pooled, strict=True):
            totals[:] = sums_by(key, sums, groups * bins).reshape(-1, bins)
    return by_group
