"""A user's metrics in simulated cohorts. The tests run a few; benchmarks/custom_metrics.py runs many.

The functions are plain NumPy, as scikit-learn's spend most of their time checking their input.
"""

import numpy as np
from scipy.special import expit

from evenhand import CustomMetric
from evenhand.inference.criteria import Criteria
from evenhand.inference.evaluation import evaluate
from tests.simulations import measured, people

DESIGNS = {"plain": {}, "weighted": {"weighted": True}, "clustered": {"rows_each": 4}}


def f2(y_true, y_pred, sample_weight=None):
    _, fp, fn, tp = np.bincount(2 * y_true + y_pred, sample_weight, 4)
    return 5 * tp / (5 * tp + 4 * fn + fp)


def matthews(y_true, y_pred, sample_weight=None):
    tn, fp, fn, tp = np.bincount(2 * y_true + y_pred, sample_weight, 4).astype(float)
    return (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))


def concordance(y_true, y_score, sample_weight=None):
    order = np.argsort(y_score, kind="stable")
    weight = 1 if sample_weight is None else sample_weight[order]
    positive, negative = weight * y_true[order], weight * (1 - y_true[order])
    return positive @ np.cumsum(negative) / (positive.sum() * negative.sum())


def log_loss(y_true, y_proba, sample_weight=None):
    return -np.average(np.log(np.where(y_true, y_proba, 1 - y_proba)), weights=sample_weight)


FUNCTIONS = (f2, matthews, concordance, log_loss)


def _measurement(generator, functions, sizes, centre=-0.7, threshold=0.35, **kind):
    group, draw, design = people(generator, sizes, correlation=0.6, **kind)
    person = design.get("cluster", np.arange(len(group)))
    logit = generator.normal(centre, 1, sum(sizes))[person] + generator.normal(0, 0.6, len(group))
    metrics = [CustomMetric(function).definition(function.__name__) for function in functions]
    outcome, columns = draw(expit(0.85 * logit)), design | {"score": expit(logit), "pool": False}
    return measured(group, outcome, metrics, lambda score: (score >= threshold).astype(int), **columns)


def coverage(functions, runs, size, seed=0, **kind):
    """How often each 95% interval holds the truth. Every group is one more sample, and all together are the truth."""
    estimates = _measurement(np.random.default_rng(seed), functions, [size] * runs, **kind).estimates
    bounds = {name: own.bounds() for name, own in estimates.items()}
    return {name: float(np.mean((b.low[1:] <= b.value[0]) & (b.value[0] <= b.high[1:]))) for name, b in bounds.items()}


def false_finding_rate(function, runs, seed=0, **kind):
    """The share of audits of 2 to 6 identical groups, of 20 to 1,000 people, that have a finding."""
    generator, findings = np.random.default_rng(seed), 0
    for _ in range(runs):
        sizes = np.exp(generator.uniform(np.log(20), np.log(1000), generator.integers(2, 7))).astype(int)
        measurement = _measurement(generator, [function], sizes, **kind)
        findings += bool(
            evaluate(measurement, Criteria(judged={m.name: m.limits for m in measurement.metrics})).findings
        )
    return findings / runs
