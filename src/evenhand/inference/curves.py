"""What the ROC, decision, threshold and calibration plots draw, at a resolution that shows no single row."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.inference.measurement import Measurement
from evenhand.metrics.counts import Counts, divide
from evenhand.metrics.definitions import SELECTION_RATE, CountMetric, Scored, net_benefit
from evenhand.metrics.grouping import Values
from evenhand.metrics.ranking import Ranking

THRESHOLDS = 50
CALIBRATION_BINS = 10
FEWEST_IN_A_BIN = 30
# Gives a group's counts as they may be shared.
Share = Callable[[int, Floats], Floats]


@dataclass(frozen=True)
class GroupCurves:
    values: Values
    rates: dict[str, Floats]  # Each metric at each of the thresholds.
    mean_score: Floats  # By calibration bin, as is `observed`.
    observed: Floats


@dataclass(frozen=True)
class Curves:
    """One protected column's curves."""

    attributes: tuple[str, ...]
    thresholds: Floats
    groups: tuple[GroupCurves, ...]
    select_everybody: Floats | None  # The whole file's net benefit when everybody is selected.


def has_events(measurement: Measurement, min_group: int) -> Bools:
    """Whether a group has enough rows of the common outcome, and of the others, for its own threshold and curves."""
    by_outcome = measurement.confusion.rows.sum(axis=2)
    commonest = by_outcome.max(axis=1)
    rarer = np.minimum(commonest, by_outcome.sum(axis=1) - commonest)
    # Under clusters, rows are scaled down to people.
    return rarer * measurement.confusion.people >= min_group * np.maximum(measurement.rows, 1)


def curves_by_column(
    measurement: Measurement, metrics: list[CountMetric], threshold: float, drawn: Bools, share: Share
) -> tuple[Curves, ...]:
    whole = measurement.scored[0]
    if whole is None or not drawn[0]:
        return ()
    thresholds = np.union1d(whole.ranking.levels[whole.ranking.quantile_depths(THRESHOLDS) - 1], [threshold])
    everybody = None
    if "brier" in measurement.estimates:
        benefit = net_benefit(np.where(thresholds < 1, thresholds, np.nan))
        metrics = [*metrics, benefit]
        everybody = benefit(Counts(share(0, whole.ranking.at(np.full(len(thresholds), -np.inf)).matrix)))

    def of_group(group: int, scored: Scored) -> GroupCurves:
        counts = Counts(share(group, scored.ranking.at(thresholds).matrix))
        rates = {metric.name: metric(counts) for metric in (*metrics, SELECTION_RATE)}
        bins = min(CALIBRATION_BINS, max(1, int(measurement.confusion.people[group]) // FEWEST_IN_A_BIN))
        mean_score, positives, negatives = _calibration(scored.ranking, bins, measurement.confusion.people[group])
        positives, negatives = share(group, positives), share(group, negatives)
        return GroupCurves(measurement.keys[group].values, rates, mean_score, divide(positives, positives + negatives))

    return tuple(
        Curves(
            partition.attributes,
            thresholds,
            tuple(of_group(g, scored) for g in members if drawn[g] and (scored := measurement.scored[g]) is not None),
            everybody,
        )
        for partition, members in zip(measurement.partitions, measurement.members, strict=True)
        if len(partition.attributes) == 1
    )


def _calibration(ranking: Ranking, bins: int, people: int) -> tuple[Floats, Floats, Floats]:
    """Each bin's mean score, and its weight of positives and of negatives."""
    selected = ranking.tp + ranking.fp
    edges = _without_small_bins(ranking.quantile_depths(bins), selected * people / selected[-1])
    scores = np.add.reduceat(np.diff(selected) * ranking.levels, edges[:-1])
    return scores / np.diff(selected[edges]), np.diff(ranking.tp[edges]), np.diff(ranking.fp[edges])


def _without_small_bins(depths: Ints, people_above: Floats) -> Ints:
    edges = [0]
    for depth in depths[:-1]:
        if (
            min(people_above[depth] - people_above[edges[-1]], people_above[-1] - people_above[depth])
            >= FEWEST_IN_A_BIN
        ):
            edges.append(depth)
    return np.array([*edges, len(people_above) - 1])
