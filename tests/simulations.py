"""Audits of simulated cohorts whose truth is known. The tests run a few; benchmarks/verdicts.py runs many."""

import numpy as np
from scipy.special import expit, ndtri

from evenhand.inference.contrasts import Contrast
from evenhand.inference.criteria import Criteria, judgeable
from evenhand.inference.evaluation import evaluate, reference_pairs
from evenhand.inference.measurement import measure
from evenhand.metrics.definitions import BASE_RATE, FPR, TPR, Setting, metrics_for
from evenhand.metrics.grouping import Attribute, Grouping
from evenhand.metrics.tally import Tally


def measured(group, outcome, metrics, decide=None, **columns):
    grouping = Grouping.of([Attribute("g", tuple(map(str, range(group.max() + 1))), group)])
    return measure(Tally.of_rows(grouping.cell, outcome.astype(int), **columns), grouping.partitions, metrics, decide)


def people(generator, sizes, rows_each=1.0, correlation=0.0, weighted=False):
    """Each row's group, a source of yes-or-no draws that are correlated within a person, and the design's columns."""
    group_of_person = np.repeat(np.arange(len(sizes)), sizes)
    person = np.repeat(np.arange(len(group_of_person)), generator.geometric(1 / rows_each, len(group_of_person)))

    def draw(rate):
        shared, own = generator.normal(size=len(group_of_person))[person], generator.normal(size=len(person))
        return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own < ndtri(rate)

    design = {"cluster": person} if rows_each > 1 else {}
    if weighted:
        design["weight"] = generator.lognormal(0, 0.7, len(group_of_person))[person]
    return group_of_person[person], draw, design


def findings(group, outcome, names=("tpr", "fpr"), decide=None, **columns):
    """The evaluation of those metrics, with the default limits."""
    measurement = measured(group, outcome, [BASE_RATE, TPR, FPR], decide, **columns)
    judged = {name: judgeable(measurement.metrics, has_scores=True)[name].limits for name in names}
    return evaluate(measurement, Criteria(judged=judged, errors_are_harms=True))


def false_gap_rate(runs, sizes, tpr, fpr, prevalence, groups=(2, 20), ignore_design=False, seed=0, **kind):
    generator, gaps = np.random.default_rng(seed), 0
    for _ in range(runs):
        size = (
            np.exp(generator.uniform(*np.log(sizes), generator.integers(groups[0], groups[1] + 1))).round().astype(int)
        )
        group, draw, design = people(generator, size, **kind)
        outcome = draw(prevalence)
        decision = draw(np.where(outcome, tpr, fpr)).astype(int)
        gaps += bool(findings(group, outcome, decision=decision, **({} if ignore_design else design)).findings)
    return gaps / runs


def power(runs, groups, reference_tpr, gap=0.15, positives=500, seed=0):
    generator, found = np.random.default_rng(seed), 0
    group = np.repeat(np.arange(groups), 2 * positives)
    outcome = np.arange(len(group)) % 2 == 0
    rate = np.where(outcome, reference_tpr - gap * (group == 1), 0.2)
    for _ in range(runs):
        evaluation = findings(group, outcome, decision=(generator.random(len(group)) < rate).astype(int))
        found += any((each.metric, each.values) == ("tpr", ("1",)) for each in evaluation.findings)
    return found / runs


def rate_coverage(runs, events, seed=0, **kind):
    """How often the 95% intervals of a rate, a difference and a ratio hold the truth, over rates from 0.1 to 0.9."""
    generator, held = np.random.default_rng(seed), []
    for rate, other in generator.uniform(0.1, 0.9, (runs, 2)):
        group, draw, design = people(generator, [2 * events, events], **kind)
        decision = draw(np.where(group == 1, rate, other)).astype(int)
        measurement = measured(group, np.ones(len(group)), [TPR], decision=decision, **design)
        estimates, pairs = measurement.estimates["tpr"], reference_pairs(measurement, Criteria(reference={"g": "0"}))
        bounds = (
            estimates[pairs.group].bounds(),
            Contrast.between(estimates, pairs).difference(),
            Contrast.between(estimates, pairs).ratio(),
        )
        truths = rate, rate - other, rate / other
        held.append([each.low[0] <= truth <= each.high[0] for each, truth in zip(bounds, truths, strict=True)])
    return dict(zip(("rate", "difference", "ratio"), np.mean(held, axis=0).tolist(), strict=True))


def metric_coverage(runs, size, seed=0, rows_each=1.0, weighted=False):
    """How often each metric's 95% interval holds its value in a very large cohort."""
    generator = np.random.default_rng(seed)
    metrics = metrics_for(Setting(("0", "1"), scores=True, probabilities=True, threshold=0.35))

    def estimates(size, groups):
        group, draw, design = people(generator, [size] * groups, rows_each, 0.6, weighted)
        person = design.get("cluster", np.arange(len(group)))
        logit = generator.normal(-0.7, 1, size * groups)[person] + generator.normal(0, 0.6, len(group))
        outcome = draw(expit(0.85 * logit))
        return measured(
            group, outcome, metrics, lambda s: (s >= 0.35).astype(int), score=expit(logit), **design
        ).estimates

    # Every group is one more sample, and all of them together stand for the truth.
    bounds = {name: each.bounds() for name, each in estimates(size, runs).items()}
    return {name: float(np.mean((b.low[1:] <= b.value[0]) & (b.value[0] <= b.high[1:]))) for name, b in bounds.items()}
