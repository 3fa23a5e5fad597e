"""Rules that turn scores into decisions with one threshold for everybody."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from evenhand.core.arrays import Floats, Ints
from evenhand.metrics.counts import Counts, sums_by
from evenhand.metrics.definitions import Scored
from evenhand.metrics.ranking import Ranking


def likeliest(score: Floats) -> Ints:
    """The class with the highest of one score per class."""
    return score.argmax(axis=1)


@dataclass(frozen=True)
class Threshold:
    """Selects scores at or above the threshold.

    With one score per class, a row gets its likeliest class other than `commonest` if that score reaches the
    threshold, and otherwise `commonest`.
    """

    threshold: float
    commonest: int = 0

    def __call__(self, score: Floats) -> Ints:
        score = np.asarray(score, dtype=np.float64)
        if score.ndim == 1:
            return (score >= self.threshold).view(np.uint8)
        rival, rival_score = _rivals(score, self.commonest)
        return np.where(rival_score >= self.threshold, rival, self.commonest)


def counts_at(scored: Scored, thresholds: ArrayLike, commonest: int = 0) -> Counts:
    """One group's counts under `Threshold`, for many thresholds at once."""
    if scored.score.ndim == 1:
        return scored.ranking.at(thresholds)
    classes = scored.tally.classes
    steps, position = np.unique(np.asarray(thresholds, dtype=float), return_inverse=True)
    rival, rival_score = _rivals(scored.score, commonest)
    shape = (len(steps) + 1, classes, classes)
    key = np.ravel_multi_index((np.searchsorted(steps, rival_score, side="right"), scored.tally.outcome, rival), shape)
    by_steps_reached = sums_by(key, scored.tally.weight, int(np.prod(shape))).reshape(shape)
    matrix = np.cumsum(by_steps_reached[::-1], axis=0)[::-1][1:]
    matrix[:, :, commonest] = np.cumsum(by_steps_reached.sum(axis=2), axis=0)[:-1]
    return Counts(matrix[position])


def capacity_threshold(ranking: Ranking, capacity: float) -> float:
    """The threshold of the largest selection that fits. Where the top scores alone do not fit, it selects nobody."""
    selected = ranking.tp + ranking.fp
    # 29% of 100 rows is 28.999999999999996 in floating point.
    depth = int(np.searchsorted(selected, capacity * selected[-1] * (1 + 1e-12), side="right")) - 1
    return float(ranking.levels[depth - 1] if depth else np.nextafter(ranking.levels[0], np.inf))


def _rivals(score: Floats, commonest: int) -> tuple[Ints, Floats]:
    others = np.where(np.arange(score.shape[1]) == commonest, -np.inf, score)
    return others.argmax(axis=1), others.max(axis=1)
