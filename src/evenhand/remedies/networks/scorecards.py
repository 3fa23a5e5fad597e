"""Step 5: a model's performance, and its DIR for each protected column."""

from typing import NamedTuple

import numpy as np

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.inference.contrasts import Pairs
from evenhand.inference.criteria import Criteria
from evenhand.inference.evaluation import shown_groups
from evenhand.inference.measurement import Measurement
from evenhand.inference.results import finite
from evenhand.inference.sample import Sample
from evenhand.inference.screening import column_pairs
from evenhand.inference.sharing import Blur
from evenhand.metrics.counts import Counts, divide
from evenhand.metrics.definitions import ACCURACY, BALANCED_ACCURACY, F1, FNR, FPR, SELECTION_RATE, TPR
from evenhand.metrics.ranking import Ranking, auc, auc_of_rows, average_precision
from evenhand.remedies.networks.findings import Scorecard

_OF_DECISIONS = (ACCURACY, BALANCED_ACCURACY, F1, TPR, SELECTION_RATE)


class ScoredDecisions(NamedTuple):
    score: Floats
    decision: Bools


def scorecards(decided: ScoredDecisions, sample: Sample, criteria: Criteria) -> list[Scorecard]:
    """One for each protected column."""
    measurement = sample.measure(decided.decision.astype(np.int8), ())
    counts = _shareable_counts(measurement, criteria)
    ranking = Ranking.of_rows(decided.score, sample.outcome == 1, sample.weight)[0]
    of_scores = {"auc": auc(ranking), "auprc": average_precision(ranking)}
    performance = {metric.name: finite(metric(counts)[0]) for metric in _OF_DECISIONS}
    performance |= {name: found[0] if found else None for name, found in of_scores.items()}
    if not shown_groups(measurement, criteria)[0]:
        performance = dict.fromkeys(performance)
    rates = SELECTION_RATE(counts), FNR(counts), FPR(counts)
    return [Scorecard(performance, *_worst(pairs, *rates)) for pairs in column_pairs(measurement, criteria)]


def _shareable_counts(measurement: Measurement, criteria: Criteria) -> Counts:
    """Exact rates of the whole and of the large groups would give a small group away."""
    counts = measurement.confusion.counts
    if not measurement.rows[~shown_groups(measurement, criteria)].any():
        return counts
    return Counts(Blur.of(measurement, criteria).of_every_group(counts.matrix))


def _worst(pairs: Pairs, selected: Floats, fnr: Floats, fpr: Floats) -> tuple[float | None, float | None, float | None]:
    ratios = divide(selected[pairs.group], selected[pairs.reference])
    if not np.isfinite(ratios).any():
        return None, None, None
    worst = np.abs(1 - ratios).argmax()
    group, reference = pairs.group[worst], pairs.reference[worst]
    return float(ratios[worst]), finite(fnr[group] - fnr[reference]), finite(fpr[group] - fpr[reference])


def group_auc(probabilities: Floats, groups: Ints, weight: Floats | None) -> float | None:
    """How well (rows, groups) probabilities tell each group from the rest, on average. -1 is an unknown group."""
    known = groups >= 0
    judged = range(1 if probabilities.shape[1] == 2 else 0, probabilities.shape[1])
    sample_weight = None if weight is None else weight[known]
    found = [auc_of_rows(probabilities[known, group], groups[known] == group, sample_weight) for group in judged]
    values = [each[0] for each in found if each]
    return float(np.mean(values)) if values else None
