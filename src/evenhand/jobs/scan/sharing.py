"""A scan's figures as they may be shared. It cuts the same people in many ways, so every group is rounded."""

from collections.abc import Sequence

import numpy as np

from evenhand.core.arrays import Floats
from evenhand.data.people import People
from evenhand.inference.intervals import Estimates
from evenhand.inference.measurement import Measurement
from evenhand.inference.results import Interval, intervals
from evenhand.inference.sharing import FEWEST_ROWS_TO_BLUR, STEP, Blur
from evenhand.metrics.counts import Counts, sums_by
from evenhand.metrics.definitions import Metric, Rate, ScoreMetric
from evenhand.metrics.grouping import Attribute
from evenhand.subgroups.residuals import Residuals


def coarseness(protected: Sequence[Attribute], design: Residuals, min_group: int) -> int:
    """Rounding to 5 would not hide a small group whose people have many rows each, or large weights."""
    people, most = People(design.cluster, len(design.weight)), 1.0
    for each in protected:
        count = people.by_code(each.codes, len(each.levels))
        size = np.maximum(np.bincount(each.codes), sums_by(each.codes, design.weight))
        most = max(most, (size / count / 2)[count < min_group].max(initial=1))
    return int(np.exp2(np.ceil(np.log2(most))))


def blur_of(measurement: Measurement, coarser: int) -> Blur:
    """Rounds every group. The weights of a scan average 1."""
    return Blur(np.ones(len(measurement.keys), dtype=bool), float(coarser))


def rounded_counts(measurement: Measurement, coarser: int) -> Counts:
    return Counts(blur_of(measurement, coarser)(0, measurement.confusion.weight))


def shared_values(metric: Metric, measurement: Measurement, coarser: int) -> Floats:
    """From rounded counts, and withheld where those are too few."""
    rounded, step = rounded_counts(measurement, coarser), STEP * coarser
    value = measurement.estimates[metric.name].value.round(2) if isinstance(metric, ScoreMetric) else metric(rounded)
    rows = Counts(step * np.round(measurement.confusion.rows / step))
    behind = metric.among(rows) if isinstance(metric, Rate) else rows.total
    # An AUC of a few events tells where those people's scores lie.
    few_events = isinstance(metric, ScoreMetric) & (rows.actual.min(axis=1) < 2 * step)
    return np.where((behind < FEWEST_ROWS_TO_BLUR * coarser) | few_events, np.nan, value)


def shared_intervals(metric: Metric, measurement: Measurement, coarser: int) -> list[Interval]:
    exact, step = measurement.estimates[metric.name], STEP * coarser
    trials = np.maximum(step * np.round(exact.trials / step), 1)
    bounds = Estimates(exact.scale, shared_values(metric, measurement, coarser), exact.variance, trials, exact.dof)
    return intervals(bounds.bounds())
