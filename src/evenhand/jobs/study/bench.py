"""The rows of one split, on which every candidate's scores are measured by one protected column's groups."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.core.options.study import StudyOptions
from evenhand.data.cohort import Cohort
from evenhand.inference.criteria import Criteria
from evenhand.inference.evaluation import evaluate, shown_groups
from evenhand.inference.measurement import Decide, Measurement, measure
from evenhand.inference.paired import Reading, Shift, read, shift, variance_shift
from evenhand.inference.results import Evaluation
from evenhand.inference.sample import Sample
from evenhand.inference.sharing import Blur, shared_copy
from evenhand.metrics.definitions import AUC, CLASS_WEIGHTED_AUC, PERFORMANCE, Setting, metrics_for
from evenhand.metrics.grouping import Grouping, Partition, Values
from evenhand.metrics.tally import Tally
from evenhand.policy.rules import Threshold, likeliest

EVEN_ODDS = 0.5


class Measured(NamedTuple):
    measurement: Measurement
    exact: Evaluation
    shared: Evaluation


class Shifts(NamedTuple):
    groups: Shift  # The whole set, and then each group.
    variance: Shift


@dataclass(frozen=True)
class EvaluationSet:
    grouping: Grouping  # Of every protected column: a group that is hidden in one is hidden from all.
    own: Partition
    sample: Sample  # Of the whole set and this column alone.
    setting: Setting
    criteria: Criteria

    @classmethod
    def of(cls, cohort: Cohort, outcome: Ints, rows: Ints, attributes: tuple[str, ...], options: StudyOptions) -> Self:
        grouping = Grouping.of([replace(each, codes=each.codes[rows]) for each in cohort.attributes], options.intersect)
        own = next(each for each in grouping.partitions if each.attributes == attributes)
        weight = np.ones(len(rows)) if cohort.weight is None else cohort.weight[rows]
        cluster = None if cohort.cluster is None else cohort.cluster[rows]
        narrow = Grouping(grouping.cell, (grouping.partitions[0], own))
        sample = Sample((), narrow, outcome[rows], weight, cluster, len(cohort.classes))
        setting = Setting(
            cohort.classes, scores=True, probabilities=True, selection_is_favourable=cohort.selection_is_favourable
        )
        return cls(grouping, own, sample, setting, Criteria(options.min_group))

    @cached_property
    def _census(self) -> Measurement:
        return measure(self._tally(None), self.grouping.partitions, ())

    @cached_property
    def _positions(self) -> Ints:
        """Of the whole set and this column's groups, among the groups of all the columns."""
        return np.flatnonzero([key.attributes in ((), self.own.attributes) for key in self._census.keys])

    @cached_property
    def shown(self) -> Bools:
        """The whole set, and then each group."""
        return shown_groups(self._census, self.criteria)[self._positions]

    @cached_property
    def hides_a_group(self) -> bool:
        return not shown_groups(self._census, self.criteria).all()

    @cached_property
    def blur(self) -> Blur:
        everybody = Blur.of(self._census, self.criteria)
        coarser = np.array([everybody.coarseness(group) for group in self._positions])
        return Blur(everybody.groups[self._positions], everybody.row_weight, coarser)

    @cached_property
    def coarseness_of_rows(self) -> dict[Values, float]:
        """How many times coarser than usual each group's counts of rows are rounded for sharing."""
        return {values: self.blur.coarseness(group)[0] for group, values in enumerate(((), *self.own.values))}

    @property
    def decide(self) -> Decide:
        """The likeliest class."""
        return Threshold(EVEN_ODDS) if self.sample.classes == 2 else likeliest

    def measure(self, score: Floats) -> Measured:
        tally, metrics, partitions = self._tally(score), metrics_for(self.setting), self.grouping.partitions
        measurement = measure(tally, (partitions[0], self.own), metrics, self.decide)
        exact = shared = evaluate(measurement, self.criteria)
        if self.hides_a_group:
            joint = measurement if len(partitions) == 2 else measure(tally, partitions, metrics, self.decide)
            shared = shared_copy(evaluate(joint, self.criteria), joint, self.criteria)
        return Measured(measurement, self._own_part(exact), self._own_part(shared))

    def read(self, score: Floats) -> dict[str, Reading]:
        auc = read(self.sample, AUC if score.ndim == 1 else CLASS_WEIGHTED_AUC, score, cautious=True)
        return {AUC.name: auc, **self.read_decisions(self.decide(score))}

    def read_decisions(self, decision: Ints) -> dict[str, Reading]:
        return {metric.name: read(self.sample, metric, decision, cautious=True) for metric in PERFORMANCE}

    def compare(self, new: Reading, old: Reading) -> Shifts:
        return Shifts(shift(new, old), variance_shift(new, old, np.append(False, self.shown[1:])))

    def _tally(self, score: Floats | None) -> Tally:
        rows = self.sample
        weight = None if (rows.sample_weight == 1).all() else rows.weight
        return Tally.of_rows(
            self.grouping.cell, rows.outcome, score=score, weight=weight, cluster=rows.cluster, classes=rows.classes
        )

    def _own_part(self, evaluation: Evaluation) -> Evaluation:
        return replace(
            evaluation,
            groups=tuple(each for each in evaluation.groups if each.attributes in ((), self.own.attributes)),
            comparisons=(),
            spread=tuple(each for each in evaluation.spread if each.attributes == self.own.attributes),
        )
