"""Zanna and Sano's screen: every target against every protected label, to find the pairs worth mitigating."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from evenhand.core.arrays import Bools, Floats
from evenhand.inference.contrasts import Pairs
from evenhand.inference.criteria import Criteria
from evenhand.inference.evaluation import evaluate, shown_groups
from evenhand.inference.measurement import Measurement
from evenhand.inference.results import Interval
from evenhand.inference.sample import Sample
from evenhand.metrics.definitions import BASE_RATE, FNR, FPR, SELECTION_RATE
from evenhand.metrics.grouping import group_name

ACCEPTABLE = (0.8, 1.2)


@dataclass(frozen=True)
class ScreenedPair:
    """One group against its reference, on one target. DIR is the ratio of their positive rates."""

    target: str
    attribute: str
    group: str | None
    reference: str | None
    label_dir: Interval
    decision_dir: Interval
    fnr_difference: Interval
    fpr_difference: Interval

    @property
    def name(self) -> str:
        return f"{self.attribute} {group_name((self.group,))} / {group_name((self.reference,))}"

    @property
    def biased(self) -> bool:
        """The paper's rule, which looks at the estimate alone."""
        value, low, _ = self.decision_dir
        # An infinite ratio, where only the reference has no positive decision, has a lower end but no value.
        return low is not None if value is None else not ACCEPTABLE[0] <= value <= ACCEPTABLE[1]

    @property
    def beyond_chance(self) -> bool:
        """Whether the whole 95% interval is unacceptable. It is not corrected for the number of pairs."""
        _, low, high = self.decision_dir
        return (low is not None and low > ACCEPTABLE[1]) or (high is not None and high < ACCEPTABLE[0])


def screen_pairs(
    outcomes: Mapping[str, Floats], decisions: Mapping[str, Bools], sample: Sample, criteria: Criteria
) -> tuple[ScreenedPair, ...]:
    """`outcomes` hold 0, 1 or NaN for the sample's rows, and take the place of its own."""
    screened: list[ScreenedPair] = []
    for target, outcome in outcomes.items():
        known = ~np.isnan(outcome)
        if known.any():
            labelled = replace(sample.take(known), outcome=outcome[known].astype(np.int8))
            decision = decisions[target][known].astype(np.int8)
            screened += _screened(target, labelled.measure(decision, (BASE_RATE, SELECTION_RATE, FNR, FPR)), criteria)
    return tuple(screened)


def column_pairs(measurement: Measurement, criteria: Criteria) -> Iterator[Pairs]:
    """For each protected column, its large groups against its reference; none where the reference is small."""
    shown = shown_groups(measurement, criteria)
    for partition, members in zip(measurement.partitions, measurement.members, strict=True):
        if len(partition.attributes) == 1:
            # A named reference stays the reference, even where these rows lack it.
            reference = members[partition.reference(measurement.rows[members] + 1, criteria.reference)]
            others = members[shown[members] & (members != reference) & shown[reference]]
            yield Pairs(others, np.full(len(others), reference))


def _screened(target: str, measurement: Measurement, criteria: Criteria) -> list[ScreenedPair]:
    pairs = Pairs(*map(np.concatenate, zip(*column_pairs(measurement, criteria), strict=True)))
    comparisons = evaluate(measurement, Criteria(criteria.min_group), pairs).comparisons
    by_key = {(*own.attributes, *own.values, own.metric): own for own in comparisons}
    return [
        ScreenedPair(
            target,
            compared.attributes[0],
            group,
            compared.reference[0],
            label_dir=compared.ratio,
            decision_dir=by_key[attribute, group, SELECTION_RATE.name].ratio,
            fnr_difference=by_key[attribute, group, FNR.name].difference,
            fpr_difference=by_key[attribute, group, FPR.name].difference,
        )
        for (attribute, group, metric), compared in by_key.items()
        if metric == BASE_RATE.name
    ]
