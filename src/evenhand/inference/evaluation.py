"""From a measurement to its readable figures: groups, comparisons and spreads."""

import numpy as np

from evenhand.core.arrays import Bools, Floats
from evenhand.core.errors import EvenhandError, quoted
from evenhand.inference.measurement import Measurement
from evenhand.inference.results import Comparison, Evaluation, Group, Spread, finite, intervals
from evenhand.inference.verdicts import Criteria, Pairs, contrast, judge
from evenhand.metrics.counts import Counts
from evenhand.metrics.definitions import Rate


def evaluate(measurement: Measurement, criteria: Criteria, pairs: Pairs | None = None) -> Evaluation:
    shown = shown_groups(measurement, criteria)
    pairs = pairs or reference_pairs(measurement, criteria)
    return Evaluation(
        groups=_groups(measurement, shown),
        comparisons=_comparisons(measurement, pairs, criteria),
        spread=_spreads(measurement, shown),
        labels={metric.name: metric.label for metric in measurement.metrics},
    )


def shown_groups(measurement: Measurement, criteria: Criteria) -> Bools:
    return measurement.confusion.people >= criteria.min_group


def reference_pairs(measurement: Measurement, criteria: Criteria) -> Pairs:
    size = measurement.rows * shown_groups(measurement, criteria)
    groups: list[int] = []
    references: list[int] = []
    for partition, members in zip(measurement.partitions, measurement.members, strict=True):
        chosen = partition.reference(size[members], criteria.reference)
        if len(partition.attributes) == 1 and (name := partition.attributes[0]) in criteria.reference:
            wanted = criteria.reference[name]
            if partition.values[chosen] != (wanted,) or not size[members[chosen]]:
                raise EvenhandError(
                    f"The reference group {quoted(wanted or 'not recorded')} of {quoted(name)} has fewer than "
                    f"{criteria.min_group} people. Choose another, or lower --min-group."
                )
        others = [member for member in members if size[member] and member != members[chosen]]
        groups += others
        references += [members[chosen]] * len(others)
    return Pairs(np.array(groups, dtype=np.intp), np.array(references, dtype=np.intp))


def sample_variance(values: Floats) -> float | None:
    """The thesis's measure of unfairness. It divides by one less than the number of values."""
    return finite(float(np.var(values, ddof=1))) if len(values) > 1 else None


def _groups(measurement: Measurement, shown: Bools) -> tuple[Group, ...]:
    confusion, metrics = measurement.confusion, measurement.metrics
    figures = {name: intervals(estimates.bounds()) for name, estimates in measurement.estimates.items()}
    among = {rate.name: rate.among(Counts(confusion.rows)).tolist() for rate in metrics if isinstance(rate, Rate)}
    counts = {name: values.tolist() for name, values in _named_counts(measurement).items()}
    rows = measurement.rows
    return tuple(
        Group(
            *key,
            hidden=False,
            n=round(rows[index]),
            people=int(confusion.people[index]),
            counts={name: _tidy(values[index]) for name, values in counts.items()},
            metrics={name: values[index] for name, values in figures.items()},
            among={name: round(values[index]) for name, values in among.items()},
            undefined={each.name: each.undefined for each in metrics if figures[each.name][index].value is None},
        )
        if shown[index]
        else Group(*key, hidden=True, n=None, people=None, counts={}, metrics={}, among={}, undefined={})
        for index, key in enumerate(measurement.keys)
    )


def _named_counts(measurement: Measurement) -> dict[str, Floats]:
    counts, names = measurement.confusion.counts, measurement.estimates
    if counts.matrix.shape[-1] > 2:
        return {"correct": counts.correct.sum(axis=-1), "wrong": counts.total - counts.correct.sum(axis=-1)}
    if "accuracy" not in names and "base_rate" in names:
        return {"positive": counts.actual[:, 1], "negative": counts.actual[:, 0]}
    if "accuracy" not in names and "selection_rate" in names and "tpr" not in names:
        return {"selected": counts.decided[:, 1], "not_selected": counts.decided[:, 0]}
    return {"tp": counts.tp, "fp": counts.fp, "fn": counts.fn, "tn": counts.tn}


def _tidy(count: float) -> float:
    return int(count) if float(count).is_integer() else count


def _comparisons(measurement: Measurement, pairs: Pairs, criteria: Criteria) -> tuple[Comparison, ...]:
    judgements, keys = judge(measurement, pairs, criteria), measurement.keys
    contrasts = {
        name: (intervals(contrast(estimates, pairs, "difference")), intervals(contrast(estimates, pairs, "ratio")))
        for name, estimates in measurement.estimates.items()
    }
    return tuple(
        Comparison(
            attributes=keys[group].attributes,
            values=keys[group].values,
            reference=keys[reference].values,
            metric=name,
            difference=differences[index],
            ratio=ratios[index],
            judgement=judgements[name][index] if name in judgements else None,
        )
        for index, (group, reference) in enumerate(zip(*pairs, strict=True))
        for name, (differences, ratios) in contrasts.items()
    )


def _spreads(measurement: Measurement, shown: Bools) -> tuple[Spread, ...]:
    spreads = []
    for partition, members in zip(measurement.partitions[1:], measurement.members[1:], strict=True):
        for name, estimates in measurement.estimates.items():
            counted = shown[members] & np.isfinite(estimates.value[members])
            values, noise = estimates.value[members[counted]], estimates.variance[members[counted]]
            variance = sample_variance(values)
            spreads.append(
                Spread(
                    partition.attributes,
                    name,
                    range=None if variance is None else float(np.ptp(values)),
                    variance=variance,
                    variance_beyond_noise=None if variance is None else finite(np.maximum(variance - noise.mean(), 0)),
                    left_out=tuple(partition.values[index] for index in np.flatnonzero(~counted)),
                )
            )
    return tuple(spreads)
