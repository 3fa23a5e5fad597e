"""Youden's threshold: the observed score with the largest sensitivity + specificity - 1."""

import numpy as np

from evenhand.core.arrays import Floats
from evenhand.measure.intervals import LEVEL
from evenhand.measure.ranking import Ranking

RESAMPLES = 300
RESAMPLED_BINS = 256
# Values of J that differ by less than this are one value, summed in a different order.
TIE = 1e-13


def youden_j(ranking: Ranking) -> Floats:
    """J at each of the ranking's levels. Both outcomes must occur."""
    return ranking.tp[1:] / ranking.positives - ranking.fp[1:] / ranking.negatives


def youden_threshold(ranking: Ranking) -> float:
    """A tie goes to the highest threshold."""
    j = youden_j(ranking)
    return float(ranking.levels[np.argmax(j >= j.max() - TIE)])


def youden_interval(ranking: Ranking, threshold: float, positives: float, negatives: float) -> tuple[float, float]:
    """Where the threshold lands in a Bayesian bootstrap of score bins, given the classes' effective sizes."""
    depths = np.union1d(ranking.quantile_depths(RESAMPLED_BINS), ranking.depth([threshold]))
    generator = np.random.default_rng(0)

    def resampled_rate(selected: Floats, size: float) -> Floats:
        expected = np.diff(selected[depths], prepend=0) * size / selected[-1]
        rate = np.cumsum(generator.standard_gamma(expected, (RESAMPLES, len(depths))), axis=1)
        return rate / np.maximum(rate[:, -1:], np.finfo(float).tiny)

    j = resampled_rate(ranking.tp, positives) - resampled_rate(ranking.fp, negatives)
    best = np.sort(j.argmax(axis=1))
    tail = int(RESAMPLES * (1 - LEVEL) / 2)
    high, low = ranking.levels[depths[best[[tail, -1 - tail]]] - 1]
    return min(float(low), threshold), max(float(high), threshold)
