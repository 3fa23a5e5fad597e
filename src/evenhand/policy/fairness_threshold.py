"""The thesis's fairness threshold: the one threshold for everybody at which groups perform most alike."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from evenhand.core.arrays import Floats, Ints
from evenhand.metrics.counts import Counts
from evenhand.metrics.definitions import PERFORMANCE, CountMetric
from evenhand.metrics.ranking import Ranking
from evenhand.policy.youden import TIE, youden_j

# One group's counts at each of some thresholds.
Sweep = Callable[[Floats], Counts]
# Pairs of threshold and group that the search evaluates at once. Past this it goes from coarse to fine.
MOST_EVALUATIONS = 50_000
_COARSE_STEPS = 1024


class ThresholdSearch(NamedTuple):
    threshold: float
    searched: int  # How many thresholds were near enough to the best J.
    exact: bool


def candidate_thresholds(whole: float, by_group: Mapping[str, float]) -> list[tuple[str, float]]:
    """The candidates, in the order that settles ties."""
    candidates = [("whole file", whole), *by_group.items()]
    if by_group:
        own = list(by_group.values())
        # The mean of equal numbers can round to just above them, and would then select nobody at that score.
        mean = np.clip(np.mean(own), min(own), max(own))
        candidates += [
            ("mean", float(mean)),
            ("median", float(np.median(own))),
            ("maximum", max(own)),
            ("minimum", min(own)),
        ]
    return candidates


def boundaries(
    groups: Sequence[Sweep], thresholds: Floats, metrics: Sequence[CountMetric] = PERFORMANCE
) -> tuple[Floats, Floats]:
    """Return the lowest and the highest group's value; the axes are metric and threshold."""
    worst = np.full((len(metrics), len(thresholds)), np.inf)
    best = -worst
    for sweep in groups:
        counts = sweep(thresholds)
        performance = np.array([metric(counts) for metric in metrics])
        worst, best = np.fmin(worst, performance), np.fmax(best, performance)
    return worst, best


def performance_difference(groups: Sequence[Sweep], thresholds: Floats) -> Floats:
    worst, best = boundaries(groups, thresholds)
    return (best - worst).mean(axis=0)


def fairest(difference: Floats) -> int:
    """The position of the smallest difference; a tie goes to the earlier."""
    return int(np.argmax(difference <= difference.min() + TIE))


def search_thresholds(whole: Ranking, groups: Sequence[Sweep], slack: float) -> ThresholdSearch:
    """The fairest of all observed scores whose J is within `slack` of the best. A tie goes to the highest."""
    j = youden_j(whole)
    eligible = whole.levels[j >= j.max() - slack - TIE]
    exact = len(eligible) <= max(_COARSE_STEPS, MOST_EVALUATIONS // len(groups))

    def fairest_of(positions: Ints) -> int:
        return int(positions[fairest(performance_difference(groups, eligible[positions]))])

    stride = 1 if exact else -(-len(eligible) // _COARSE_STEPS)
    best = fairest_of(np.arange(0, len(eligible), stride))
    if not exact:
        best = fairest_of(np.arange(max(best - stride, 0), min(best + stride + 1, len(eligible))))
    return ThresholdSearch(float(eligible[best]), len(eligible), exact)
