"""The thesis's threshold sheet for each protected column: Youden's thresholds, the candidates and the winner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from evenhand.core.arrays import Floats, Ints
from evenhand.inference.curves import Share, has_events
from evenhand.inference.evaluation import sample_variance
from evenhand.inference.measurement import Measurement
from evenhand.inference.results import finite
from evenhand.metrics.counts import Counts, divide
from evenhand.metrics.definitions import PERFORMANCE, Scored
from evenhand.metrics.grouping import Values, group_name
from evenhand.policy.fairness_threshold import (
    Sweep,
    boundaries,
    candidate_thresholds,
    fairest,
    search_thresholds,
)
from evenhand.policy.rules import counts_at
from evenhand.policy.youden import youden_interval, youden_threshold


@dataclass(frozen=True)
class Youden:
    values: Values  # Empty for the whole file.
    threshold: float | None  # `None` where the group has too few events.
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Boundary:
    worst: float | None
    best: float | None
    whole: float | None


@dataclass(frozen=True)
class ThresholdCandidate:
    name: str
    threshold: float
    difference: float | None = None  # Best less worst group, averaged over precision, recall and F1.
    boundaries: Mapping[str, Boundary] | None = None


@dataclass(frozen=True)
class ThresholdSheet:
    attributes: tuple[str, ...]
    youden: tuple[Youden, ...]
    variance: float | None  # Of the thresholds, the whole file's included.
    candidates: tuple[ThresholdCandidate, ...] = ()
    winner: int | None = None  # A position among the candidates.
    search: ThresholdCandidate | None = None  # The fairest of all thresholds near the best J.
    searched: int = 0
    search_is_exact: bool = True

    @property
    def with_search(self) -> tuple[ThresholdCandidate, ...]:
        return (*self.candidates, *([self.search] if self.search else []))

    @property
    def fairness_threshold(self) -> float | None:
        return None if self.winner is None else self.candidates[self.winner].threshold


class ThresholdSheets:
    """Builds the sheets from a measurement of scores and outcomes."""

    def __init__(self, measurement: Measurement, min_group: int) -> None:
        self._measurement = measurement
        self._scored = {group: each for group, each in enumerate(measurement.scored) if each is not None}
        self._shown = measurement.confusion.people >= min_group
        self._has_events = has_events(measurement, min_group)
        self._commonest = int(measurement.confusion.counts.actual[0].argmax())
        self._members: dict[tuple[str, ...], Ints] = {
            partition.attributes: members
            for partition, members in zip(measurement.partitions, measurement.members, strict=True)
            if len(partition.attributes) == 1
        }

    def exact(self, slack: float) -> tuple[ThresholdSheet, ...]:
        if not self._has_events[0]:
            return ()
        whole = self._youden(0)
        return tuple(self._sheet(attributes, members, whole, slack) for attributes, members in self._members.items())

    def shared(self, sheet: ThresholdSheet, share: Share) -> ThresholdSheet:
        """The same thresholds and winner, with performance computed from counts as they may be shared."""
        if sheet.search is None:
            return sheet
        *candidates, search = self._measured([*sheet.candidates, sheet.search], self._members[sheet.attributes], share)
        return replace(sheet, candidates=tuple(candidates), search=search)

    def _sheet(self, attributes: tuple[str, ...], members: Ints, whole: Youden, slack: float) -> ThresholdSheet:
        youden = (whole, *(self._youden(group) for group in members))
        own = {group_name(each.values): each.threshold for each in youden[1:] if each.threshold is not None}
        variance = sample_variance(np.array([whole.threshold, *own.values()])) if len(own) > 1 else None
        if whole.threshold is None or self._shown[members].sum() < 2:
            return ThresholdSheet(attributes, youden, variance)
        search = search_thresholds(self._scored[0].ranking, self._sweeps(members, None), slack)
        named = [*candidate_thresholds(whole.threshold, own), ("search", search.threshold)]
        if self._scored[0].tally.mean_score is not None:
            # In a histogram, counts are exact only at the edges of the bins.
            ranking = self._scored[0].ranking
            named = [(name, float(ranking.levels[ranking.depth(each) - 1])) for name, each in named]
        *candidates, searched = self._measured([ThresholdCandidate(*each) for each in named], members, None)
        winner = fairest(np.array([each.difference for each in candidates]))
        return ThresholdSheet(
            attributes, youden, variance, tuple(candidates), winner, searched, search.searched, search.exact
        )

    def _youden(self, group: int) -> Youden:
        values = self._measurement.keys[group].values
        if not self._has_events[group]:
            return Youden(values, None)
        scored = self._scored[group]
        threshold = youden_threshold(scored.ranking)
        return Youden(values, threshold, *youden_interval(scored.ranking, threshold, *self._class_sizes(group, scored)))

    def _class_sizes(self, group: int, scored: Scored) -> tuple[float, float]:
        """The effective numbers of positives and negatives behind a group's ROC curve."""
        estimates = self._measurement.estimates
        if scored.score.ndim == 1 and "tpr" in estimates and "fpr" in estimates:
            return float(estimates["tpr"].trials[group]), float(estimates["fpr"].trials[group])
        ranking = scored.ranking
        per_weight = float(divide(self._measurement.confusion.people[group], scored.tally.weight.sum()))
        return ranking.positives * per_weight, ranking.negatives * per_weight

    def _sweep(self, group: int, share: Share | None, thresholds: Floats) -> Counts:
        counts = counts_at(self._scored[group], thresholds, self._commonest)
        return counts if share is None else Counts(share(group, counts.matrix))

    def _sweeps(self, members: Ints, share: Share | None) -> list[Sweep]:
        return [partial(self._sweep, group, share) for group in members[self._shown[members]]]

    def _measured(
        self, candidates: Sequence[ThresholdCandidate], members: Ints, share: Share | None
    ) -> list[ThresholdCandidate]:
        thresholds = np.array([each.threshold for each in candidates])
        worst, best = boundaries(self._sweeps(members, share), thresholds)
        whole, _ = boundaries([partial(self._sweep, 0, share)], thresholds)
        return [
            replace(
                candidate,
                difference=finite((best - worst)[:, index].mean()),
                boundaries={
                    metric.name: Boundary(*(finite(each[row, index]) for each in (worst, best, whole)))
                    for row, metric in enumerate(PERFORMANCE)
                },
            )
            for index, candidate in enumerate(candidates)
        ]
