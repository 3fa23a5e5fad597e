"""The figures of any division of the rows, exact and as they may be shared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.inference.measurement import Measurement, measure
from evenhand.inference.results import Interval, finite, intervals
from evenhand.inference.sharing import round_count
from evenhand.jobs.scan.result import Category
from evenhand.jobs.scan.sharing import rounded_counts, shared_intervals
from evenhand.metrics.counts import divide, sums_by
from evenhand.metrics.definitions import AUC, BASE_RATE, PERFORMANCE, SELECTION_RATE, TPR, Metric
from evenhand.metrics.grouping import Attribute, Partition
from evenhand.metrics.tally import Tally
from evenhand.policy.rules import Threshold
from evenhand.subgroups.residuals import Residuals

METRICS: tuple[Metric, ...] = (BASE_RATE, SELECTION_RATE, TPR, AUC, *PERFORMANCE)
Figure = TypeVar("Figure")


class Both(NamedTuple, Generic[Figure]):
    exact: Figure
    shared: Figure


@dataclass(frozen=True)
class ScoredRows:
    """Rows that are sorted by score once, to be divided in many ways."""

    tally: Tally  # Its cells are the rows' positions.
    residuals: Residuals
    threshold: float
    min_group: int
    coarser: int  # The multiple of the usual step to which shared counts are rounded.

    @classmethod
    def of(cls, score: Floats, residuals: Residuals, threshold: float, min_group: int, coarser: int) -> Self:
        outcome, weight = residuals.y_true.view(np.int8), residuals.weight if residuals.is_weighted else None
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
        shared = {each.name: shared_intervals(each, measurement, self.coarser) for each in measurement.metrics}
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
