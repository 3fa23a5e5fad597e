"""The figures of any division of the rows, exact and as they may be shared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.decide.rules import Threshold
from evenhand.jobs.scan.columns import People
from evenhand.jobs.scan.result import Category
from evenhand.measure.counts import Counts, divide, sums_by
from evenhand.measure.grouping import Attribute, Partition
from evenhand.measure.intervals import Estimates
from evenhand.measure.measurement import Measurement, measure
from evenhand.measure.metrics import AUC, BASE_RATE, PERFORMANCE, SELECTION_RATE, TPR, Metric, Rate, ScoreMetric
from evenhand.measure.residuals import Residuals
from evenhand.measure.results import Interval, finite, intervals
from evenhand.measure.sharing import FEWEST_ROWS_TO_BLUR, STEP, Blur, round_count
from evenhand.measure.tally import Tally

METRICS: tuple[Metric, ...] = (BASE_RATE, SELECTION_RATE, TPR, AUC, *PERFORMANCE)
Figure = TypeVar("Figure")


class Both(NamedTuple, Generic[Figure]):
    exact: Figure
    shared: Figure


@dataclass(frozen=True)
class Scored:
    """Rows that are sorted by score once, to be divided in many ways."""

    tally: Tally  # Its cells are the rows' positions.
    residuals: Residuals
    threshold: float
    min_group: int
    coarser: int  # The multiple of the usual step to which shared counts are rounded.

    @classmethod
    def of(cls, score: Floats, residuals: Residuals, threshold: float, min_group: int, coarser: int) -> Self:
        outcome, weight = residuals.happened.view(np.int8), residuals.weight if residuals.is_weighted else None
        tally = Tally.of_rows(np.arange(len(score)), outcome, score=score, weight=weight, cluster=residuals.cluster)
        return cls(tally, residuals, threshold, min_group, coarser)

    def divided(self, codes: Ints) -> Tally:
        return replace(self.tally, cell=codes[self.tally.cell])

    def measured(self, attribute: Attribute, metrics: Sequence[Metric] = METRICS) -> Measurement:
        """One group for each level, so every level must have rows."""
        return measure(self.divided(attribute.codes), [partition_of(attribute)], metrics, Threshold(self.threshold))

    def categories(self, attribute: Attribute, measurement: Measurement) -> Both[tuple[Category, ...]]:
        weight = measurement.confusion.counts.total
        expected = divide(sums_by(attribute.codes, self.residuals.weight * self.residuals.risk), weight)
        shown, rows, people = (
            measurement.confusion.people >= self.min_group,
            measurement.rows,
            measurement.confusion.people,
        )
        rounded = rounded_counts(measurement, self.coarser)
        exact = {name: intervals(estimates.bounds()) for name, estimates in measurement.estimates.items()}
        shared = {each.name: _shared_intervals(each, measurement, self.coarser) for each in measurement.metrics}
        counted = np.column_stack([rows, people]).astype(int)
        blurred = np.vectorize(round_count)(counted, [self.coarser, 1])
        blurred[:, 0] = blurred.max(axis=1)  # Never fewer rows than people.
        return Both(
            _categories(attribute, shown, counted, weight / weight.sum(), expected, exact),
            _categories(
                attribute,
                shown,
                blurred,
                divide(rounded.total, rounded.total.sum()),
                expected.round(3 if self.coarser == 1 else 2),
                shared,
            ),
        )


def occupied(attribute: Attribute) -> Attribute:
    """Without the levels that no row has."""
    has_rows = np.bincount(attribute.codes, minlength=len(attribute.levels)) > 0
    if has_rows.all():
        return attribute
    levels = tuple(level for level, kept in zip(attribute.levels, has_rows, strict=True) if kept)
    return Attribute(attribute.name, levels, (np.cumsum(has_rows) - 1).astype(attribute.codes.dtype)[attribute.codes])


def partition_of(attribute: Attribute) -> Partition:
    return Partition((attribute.name,), tuple((each,) for each in attribute.levels), np.arange(len(attribute.levels)))


def coarseness(protected: Sequence[Attribute], design: Residuals, min_group: int) -> int:
    """Rounding to 5 would not hide a small group whose people have many rows each, or large weights."""
    people, most = People.of(design.cluster, len(design.weight)), 1.0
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


def _shared_intervals(metric: Metric, measurement: Measurement, coarser: int) -> list[Interval]:
    exact, step = measurement.estimates[metric.name], STEP * coarser
    trials = np.maximum(step * np.round(exact.trials / step), 1)
    bounds = Estimates(exact.scale, shared_values(metric, measurement, coarser), exact.variance, trials, exact.freedom)
    return intervals(bounds.bounds())


def _categories(
    attribute: Attribute,
    shown: Bools,
    counted: Ints,
    share: Floats,
    expected: Floats,
    metrics: dict[str, list[Interval]],
) -> tuple[Category, ...]:
    return tuple(
        Category(
            value,
            n=int(counted[index, 0]),
            people=int(counted[index, 1]),
            share=finite(share[index]),
            expected_rate=finite(expected[index]),
            metrics={name: found[index] for name, found in metrics.items()},
        )
        if shown[index]
        else Category(value, hidden=True)
        for index, value in enumerate(attribute.levels)
    )
