"""The rules that a model can hold. Each gives a margin, and a margin of zero or more selects."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from evenhand.core.arrays import Floats, Ints
from evenhand.inference.sample import Sample
from evenhand.metrics.grouping import combine, group_name
from evenhand.policy.calibrators import PlattScaler
from evenhand.policy.group_thresholds import GroupThresholds
from evenhand.policy.steering import Correction, Steering, given_outcome

_EVERYBODY = -1e300  # JSON has no infinity.


class RuleInputs(NamedTuple):
    """What a rule may read of some rows."""

    score: Floats
    groups: Sequence[Ints] = ()  # For each protected column, the rows' levels.
    estimates: Sequence[Floats] = ()  # For each protected column, a scorer's chances.


@dataclass(frozen=True)
class OneThreshold:
    threshold: float

    def margin(self, inputs: RuleInputs) -> Floats:
        return inputs.score - self.threshold

    def lines(self) -> list[str]:
        return [f"Select where score >= {self.threshold!r}"]


class GroupThreshold(NamedTuple):
    group: str
    levels: tuple[int, ...]
    threshold: float | None  # `None` selects nobody.


@dataclass(frozen=True)
class ThresholdByGroup:
    thresholds: tuple[GroupThreshold, ...]
    common: float  # For a combination of known groups that no row had.

    @classmethod
    def of(cls, sample: Sample, found: GroupThresholds) -> Self:
        thresholds = []
        for levels, threshold in zip(sample.levels_of_cells.tolist(), found.by_cell.tolist(), strict=True):
            columns = zip(sample.attributes, levels, strict=True)
            name = " & ".join(f"{each.name} = {group_name((each.levels[level],))}" for each, level in columns)
            cut = None if threshold == np.inf else max(threshold, _EVERYBODY)
            thresholds.append(GroupThreshold(name, tuple(levels), cut))
        return cls(tuple(thresholds), found.common)

    def margin(self, inputs: RuleInputs) -> Floats:
        known = {each.levels: np.inf if each.threshold is None else each.threshold for each in self.thresholds}
        cell, levels = combine(inputs.groups, [int(codes.max()) + 1 for codes in inputs.groups])
        return inputs.score - np.array([known.get(tuple(each), self.common) for each in levels.tolist()])[cell]

    def lines(self) -> list[str]:
        cuts = [(each.group, each.threshold) for each in self.thresholds]
        cuts += [("any other combination of these groups", self.common)] * (len(self.thresholds[0].levels) > 1)
        return [f"{who}: select " + ("nobody" if cut is None else f"where score >= {cut!r}") for who, cut in cuts]


@dataclass(frozen=True)
class Steered:
    steering: Steering
    outcomes: int  # 2 where the estimates are of group and outcome together, and otherwise 1.

    def margin(self, inputs: RuleInputs) -> Floats:
        estimates = [given_outcome(proba, self.outcomes) for proba in inputs.estimates]
        return self.steering.steered(inputs.score, estimates) - self.steering.threshold

    def lines(self) -> list[str]:
        link = self.steering.link
        terms = [
            f"  {-weight:+.6g} x the estimated chance of {each.group}, {outcome} the outcome"
            for each in self.steering.corrections
            for weight, outcome in ((each.without_outcome, "without"), (each.with_outcome, "with"))
            if abs(weight) > 1e-9
        ]
        return [
            f"risk = logistic({link.slope:.6g} x {'logit(score)' if link.of_logit else 'score'} {link.intercept:+.6g})",
            f"Select where this sum is at least {self.steering.threshold:.6g}:",
            "  risk",
            *terms,
        ]


Rule = OneThreshold | ThresholdByGroup | Steered
_KINDS = {OneThreshold: "threshold", ThresholdByGroup: "group-thresholds", Steered: "steered"}


def rule_to_dict(rule: Rule) -> dict[str, Any]:
    saved = {"kind": _KINDS[type(rule)], **asdict(rule)}
    if isinstance(rule, ThresholdByGroup):
        saved["thresholds"] = [each._asdict() for each in rule.thresholds]
    return saved


def rule_from_dict(saved: Mapping[str, Any]) -> Rule:
    if saved["kind"] == _KINDS[OneThreshold]:
        return OneThreshold(float(saved["threshold"]))
    if saved["kind"] == _KINDS[ThresholdByGroup]:
        cuts = (GroupThreshold(each["group"], tuple(each["levels"]), each["threshold"]) for each in saved["thresholds"])
        return ThresholdByGroup(tuple(cuts), float(saved["common"]))
    steering = saved["steering"]
    corrections = (
        Correction(**each | {"classes": tuple(map(tuple, each["classes"]))}) for each in steering["corrections"]
    )
    return Steered(
        Steering(PlattScaler(**steering["link"]), tuple(corrections), steering["threshold"]), saved["outcomes"]
    )
