"""Why each gap is there, as far as the scores can describe it. It reads a tally, never rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.inference.curves import has_events
from evenhand.inference.gap_parts import PARTS, Binned, GapSteps, ScoreBins
from evenhand.inference.intervals import LEVEL
from evenhand.inference.measurement import GroupKey, Measurement
from evenhand.inference.results import Comparison, Interval, finite
from evenhand.inference.sharing import Blur
from evenhand.metrics.counts import divide, sums_by
from evenhand.metrics.definitions import CountMetric, ScoreMetric
from evenhand.metrics.grouping import Values
from evenhand.metrics.tally import Tally

# A part is named as a reason if it is at least this share of the gap, and its interval leaves out zero.
LEAST_SHARE = 0.2
_BY_DEFINITION = {
    "base_rate": "outcome_rates",
    "auc": "ranking",
    "auc_micro": "ranking",
    "observed_over_expected": "miscalibration",
    "calibration_slope": "miscalibration",
}


@dataclass(frozen=True)
class Explanation:
    attributes: tuple[str, ...]
    values: Values
    metric: str
    reasons: tuple[str, ...] = ()  # The parts that clearly carry the gap, the main one first.
    parts: Mapping[str, Interval] = field(default_factory=dict)  # They add up to the difference.
    after_recalibration: Interval = Interval()  # noqa: RUF009
    unexplained: str | None = None  # Why the gap cannot be split.


class _Histogram(NamedTuple):
    weight: Floats  # By outcome and bin.
    effective: Floats  # Each outcome's effective size.


@dataclass(frozen=True)
class Why:
    """Holds small histograms of the groups that have a gap. The resampling waits until a report asks for it."""

    gaps: tuple[Comparison, ...]
    metrics: Mapping[str, CountMetric]
    bins: ScoreBins | None
    exact_groups: Mapping[GroupKey, _Histogram]
    shared_groups: Mapping[GroupKey, _Histogram] | None  # `None` where nothing is blurred.
    obstacle: str | None

    @classmethod
    def of(
        cls,
        gaps: Sequence[Comparison],
        tally: Tally,
        measurement: Measurement,
        threshold: float | None,
        min_group: int,
        blur: Blur,
    ) -> Self:
        gaps, whole = tuple(gaps), measurement.scored[0]
        if tally.classes > 2:
            return cls(gaps, {}, None, {}, None, "that needs two classes; name one outcome with --positive")
        if not gaps or whole is None or threshold is None or "tpr" not in measurement.estimates:
            return cls(gaps, {}, None, {}, None, "that needs both a score and an outcome")
        effective = np.column_stack([measurement.estimates[name].trials for name in ("fpr", "tpr")])
        enough = has_events(measurement, max(min_group, 5))
        if not enough[0]:
            return cls(gaps, {}, None, {}, None, "too few people have each outcome")
        if (bins := ScoreBins.of(whole.ranking, threshold, effective[0, 1])) is None:
            return cls(gaps, {}, None, {}, None, "the rule selects everybody or nobody")
        wanted = {GroupKey(each.attributes, values) for each in gaps for values in (each.values, each.reference)}
        chosen = enough & np.array([key in wanted for key in measurement.keys])
        weights = _weights_by_bin(tally, bins.of_sorted(whole.score), len(bins.centres), measurement, chosen)
        exact = {measurement.keys[g]: _Histogram(weight, effective[g]) for g, weight in weights.items()}
        shared = {
            measurement.keys[g]: _Histogram(rounded, effective[g] * rounded.sum(axis=1) / weight.sum(axis=1))
            for g, weight in weights.items()
            if (rounded := _blurred(weight, bins.selected, blur, g)).sum(axis=1).all()
        }
        metrics = {each.name: each for each in measurement.metrics if not isinstance(each, ScoreMetric)}
        return cls(gaps, metrics, bins, exact, shared if blur.groups.any() else None, None)

    @cached_property
    def exact(self) -> tuple[Explanation, ...]:
        return self._explain(self.exact_groups)

    @cached_property
    def shared(self) -> tuple[Explanation, ...]:
        """From the same rounded counts as the shared figures, so that the parts do not add up to the exact gap."""
        return self.exact if self.shared_groups is None else self._explain(self.shared_groups)

    def _explain(self, groups: Mapping[GroupKey, _Histogram]) -> tuple[Explanation, ...]:
        @lru_cache(maxsize=1)
        def binned_reference(key: GroupKey) -> Binned | None:
            weight, effective = groups[key]
            bins = self.bins and self.bins.in_log_odds(weight, effective[1])
            return Binned.resampled(bins, weight, effective, seed=0) if bins else None

        @lru_cache(maxsize=1)  # A group's gaps follow one another.
        def steps_between(key: GroupKey, reference_key: GroupKey) -> GapSteps | None:
            reference = binned_reference(reference_key)
            return GapSteps(Binned.resampled(reference.bins, *groups[key], seed=1), reference) if reference else None

        def explain(gap: Comparison) -> Explanation:
            who = (gap.attributes, gap.values, gap.metric)
            key, reference = GroupKey(gap.attributes, gap.values), GroupKey(gap.attributes, gap.reference)
            if gap.metric in _BY_DEFINITION:
                return Explanation(*who, reasons=(_BY_DEFINITION[gap.metric],))
            if gap.metric not in self.metrics:
                return Explanation(*who, unexplained=self.obstacle or "this measure has no threshold")
            if key not in groups or reference not in groups:
                return Explanation(*who, unexplained="too few people have each outcome")
            if (steps := steps_between(key, reference)) is None:
                return Explanation(*who, unexplained="risk does not rise with the score in the reference group")
            return _explanation(gap, steps, self.metrics[gap.metric])

        return tuple(map(explain, self.gaps))


def _weights_by_bin(
    tally: Tally, bin_of_entry: Ints, bins: int, measurement: Measurement, chosen: Bools
) -> dict[int, Floats]:
    found: dict[int, Floats] = {}
    column = tally.outcome.astype(np.intp) * bins + bin_of_entry
    for partition, members in zip(measurement.partitions, measurement.members, strict=True):
        if (kept := chosen[members]).any():
            # The groups that are not wanted share slot zero.
            start = (np.cumsum(kept) * kept * 2 * bins)[partition.group_of_cell]
            sums = sums_by(start[tally.cell] + column, tally.weight, (int(kept.sum()) + 1) * 2 * bins)
            found.update(zip(members[kept].tolist(), sums.reshape(-1, 2, bins)[1:], strict=True))
    return found


def _blurred(weight: Floats, selected: int, blur: Blur, group: int) -> Floats:
    """Rescaled so that the four confusion counts are the shared ones."""
    sides = np.split(weight, [selected], axis=1)
    totals = [side.sum(axis=1, keepdims=True) for side in sides]
    return np.hstack([side * divide(blur(group, n), n, otherwise=0) for side, n in zip(sides, totals, strict=True)])


def _explanation(gap: Comparison, steps: GapSteps, metric: CountMetric) -> Explanation:
    who = (gap.attributes, gap.values, gap.metric)
    split = steps.split(metric)
    if not np.isfinite(split.parts[:, 0]).all():
        return Explanation(*who, unexplained="the measure is undefined at a step on the way")
    *intervals, after = _intervals(np.vstack([split.parts, split.after_recalibration]))
    total = split.parts[:, 0].sum()
    share = dict(zip(PARTS, divide(split.parts[:, 0], total), strict=True))
    parts = dict(zip(PARTS, intervals, strict=True))
    clear = [
        name for name, (_, low, high) in parts.items() if share[name] >= LEAST_SHARE and (low or 0) * (high or 0) > 0
    ]
    if "ranking" in clear and "threshold" in clear:
        # With equal ROC curves the threshold's part would be zero, so here it follows from the ranking.
        share["ranking"] += share["threshold"]
    return Explanation(*who, tuple(sorted(clear, key=lambda name: -share[name])), parts, after)


def _intervals(resampled: Floats) -> list[Interval]:
    value, moved = resampled[:, 0], resampled[:, 1:] - resampled[:, :1]
    known = np.isfinite(moved)
    reach = ndtri((1 + LEVEL) / 2) * np.sqrt(divide((np.where(known, moved, 0) ** 2).sum(axis=1), known.sum(axis=1)))
    return [Interval(*map(finite, each)) for each in zip(value, value - reach, value + reach, strict=True)]
