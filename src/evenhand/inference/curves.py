"""What the ROC, decision, threshold and calibration plots draw, at cuts that single out nobody."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.core.arrays import Floats
from evenhand.disclosure import CommonCuts
from evenhand.inference.measurement import Measurement
from evenhand.metrics.counts import divide, sums_by
from evenhand.metrics.definitions import SELECTION_RATE, CountMetric, Scored, net_benefit
from evenhand.metrics.grouping import Values

CALIBRATION_BINS = 10
FEWEST_IN_A_BIN = 30


@dataclass(frozen=True)
class GroupCurves:
    values: Values
    rates: dict[str, Floats]  # Each metric at each of the thresholds.
    select_everybody: Floats | None  # This group's net benefit if all of it were selected.
    mean_score: Floats  # By calibration bin, as is `observed`.
    observed: Floats


@dataclass(frozen=True)
class Curves:
    """One protected column's curves."""

    attributes: tuple[str, ...]
    thresholds: Floats
    groups: tuple[GroupCurves, ...]


def curves_by_column(
    measurement: Measurement, metrics: Sequence[CountMetric], common: CommonCuts
) -> tuple[Curves, ...]:
    cuts = common.cuts
    benefit = net_benefit(np.where(cuts < 1, cuts, np.nan)) if "brier" in measurement.estimates else None

    def of_group(group: int, scored: Scored) -> GroupCurves:
        counts = scored.ranking.at(cuts)
        rates = {metric.name: metric(counts) for metric in (*metrics, SELECTION_RATE, *filter(None, [benefit]))}
        everybody = benefit(scored.ranking.at(np.full(len(cuts), -np.inf))) if benefit else None
        bins = int(np.clip(measurement.people[group] // FEWEST_IN_A_BIN, 1, CALIBRATION_BINS))
        return GroupCurves(measurement.keys[group].values, rates, everybody, *_calibration(scored, cuts, bins))

    return tuple(
        Curves(
            partition.attributes,
            cuts,
            tuple(of_group(g, scored) for g in members if common.drawn[g] and (scored := measurement.scored[g])),
        )
        for partition, members in zip(measurement.partitions, measurement.members, strict=True)
        if len(partition.attributes) == 1
    )


def _calibration(scored: Scored, cuts: Floats, bins: int) -> tuple[Floats, Floats]:
    """Each bin's mean score and share with the outcome. A bin is a run of whole steps between the cuts."""
    tally = scored.tally
    step = np.searchsorted(cuts, np.asarray(tally.score), side="right") - 1
    size = sums_by(step, tally.weight)
    bin_ = ((np.cumsum(size) - size / 2) * bins // size.sum()).astype(np.intp)[step]
    weight, scores, events = (sums_by(bin_, tally.weight * each) for each in (1, scored.score, tally.outcome == 1))
    return divide(scores, weight)[weight > 0], divide(events, weight)[weight > 0]
