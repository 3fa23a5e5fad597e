"""Every metric, defined once. To add one, define it here and list it in `metrics_for`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from evenhand.core.arrays import Floats
from evenhand.metrics import calibration, ranking
from evenhand.metrics.counts import Counts, divide
from evenhand.metrics.ranking import Influenced, Ranking
from evenhand.metrics.tally import Tally

# The scale on which an interval is drawn.
Scale = Literal["share", "logit", "log", "linear"]
# What a higher value means for the people in a group.
Higher = Literal["more selected", "fewer selected", "better", "worse", "neither"]


class Scored(NamedTuple):
    """What a metric of scores reads: one group's entries."""

    tally: Tally
    score: Floats
    ranking: Ranking


@dataclass(frozen=True)
class Rate:
    """A share of some of the rows. `hits` and `among` are sums of counts."""

    name: str
    label: str
    hits: Callable[[Counts], Floats]
    among: Callable[[Counts], Floats]
    higher: Higher
    undefined: str = "no rows"
    mirror: str | None = None  # The rate that is one minus this one, and so shares its verdict.
    scale: Scale = "share"

    def __call__(self, counts: Counts) -> Floats:
        return divide(self.hits(counts), self.among(counts))


@dataclass(frozen=True)
class Formula:
    """Any other function of the counts that does not change when all of them are doubled."""

    name: str
    label: str
    compute: Callable[[Counts], Floats]
    higher: Higher = "better"
    undefined: str = "no rows"
    scale: Scale = "share"

    def __call__(self, counts: Counts) -> Floats:
        return self.compute(counts)


@dataclass(frozen=True)
class ScoreMetric:
    """A function of the scores themselves. It returns `None` where it is undefined."""

    name: str
    label: str
    compute: Callable[[Scored], Influenced | None]
    scale: Scale
    higher: Higher = "better"
    undefined: str = "only one outcome occurs"


CountMetric = Rate | Formula
Metric = Rate | Formula | ScoreMetric


def _by_class_size(per_class: Floats, c: Counts) -> Floats:
    return divide((per_class * c.actual).sum(axis=-1), c.total)


def _on_probabilities(compute: Callable[..., Influenced | None]) -> Callable[[Scored], Influenced | None]:
    return lambda s: compute(s.score, s.ranking.is_positive, s.tally.weight)


_NO_POSITIVES, _NO_NEGATIVES = "nobody has the outcome", "everybody has the outcome"

# fmt: off
BASE_RATE = Rate("base_rate", "Outcome rate", lambda c: c.tp + c.fn, lambda c: c.total, "neither")
SELECTION_RATE = Rate("selection_rate", "Selection rate", lambda c: c.tp + c.fp, lambda c: c.total, "more selected")
TPR = Rate("tpr", "True positive rate", lambda c: c.tp, lambda c: c.tp + c.fn, "more selected", _NO_POSITIVES, "fnr")
FPR = Rate("fpr", "False positive rate", lambda c: c.fp, lambda c: c.fp + c.tn, "more selected", _NO_NEGATIVES, "tnr")
FNR = Rate("fnr", "False negative rate", lambda c: c.fn, TPR.among, "fewer selected", _NO_POSITIVES, "tpr")
TNR = Rate("tnr", "True negative rate", lambda c: c.tn, FPR.among, "fewer selected", _NO_NEGATIVES, "fpr")
PPV = Rate("ppv", "Positive predictive value", lambda c: c.tp, lambda c: c.tp + c.fp, "better", "nobody is selected")
NPV = Rate("npv", "Negative predictive value", lambda c: c.tn, lambda c: c.tn + c.fn, "better", "everybody is selected")
ACCURACY = Rate("accuracy", "Accuracy", lambda c: c.correct.sum(axis=-1), lambda c: c.total, "better")
RECALL_WEIGHTED = replace(ACCURACY, name="recall_weighted", label="Weighted recall")

BALANCED_ACCURACY = Formula("balanced_accuracy", "Balanced accuracy",
    lambda c: divide(c.correct, c.actual).mean(axis=-1), undefined="an outcome does not occur")
F1 = Formula("f1", "F1",
    lambda c: divide(2 * c.tp, 2 * c.tp + c.fp + c.fn), undefined="nobody has the outcome or is selected")
# As in scikit-learn and the thesis, a class that is never decided adds nothing to these two averages.
PRECISION_WEIGHTED = Formula("precision_weighted", "Weighted precision",
    lambda c: _by_class_size(divide(c.correct, c.decided, otherwise=0), c))
F1_WEIGHTED = Formula("f1_weighted", "Weighted F1",
    lambda c: _by_class_size(divide(2 * c.correct, c.decided + c.actual, otherwise=0), c))

AUC = ScoreMetric("auc", "AUC", lambda s: ranking.auc(s.ranking), "logit")
AUPRC = ScoreMetric("auprc", "Average precision", lambda s: ranking.average_precision(s.ranking), "logit")
CLASS_WEIGHTED_AUC = ScoreMetric("auc", "AUC", lambda s: ranking.class_weighted_auc(s.tally, s.score), "logit")
MICRO_AUC = ScoreMetric("auc_micro", "Micro-averaged AUC", lambda s: ranking.micro_auc(s.tally, s.score), "logit")
BRIER = ScoreMetric("brier", "Brier score", _on_probabilities(calibration.brier), "log", "worse")
OBSERVED_OVER_EXPECTED = ScoreMetric("observed_over_expected", "Observed over expected",
    _on_probabilities(calibration.observed_over_expected), "log", "neither", "every score is zero")
CALIBRATION_SLOPE = ScoreMetric("calibration_slope", "Calibration slope",
    _on_probabilities(calibration.calibration_slope), "linear", "neither", "the outcomes' scores do not overlap")
# fmt: on

# The thesis's measures of performance at a threshold.
PERFORMANCE: tuple[CountMetric, ...] = (PRECISION_WEIGHTED, RECALL_WEIGHTED, F1_WEIGHTED)


def favourable_rate(selection_is_favourable: bool) -> Rate:
    favoured = int(selection_is_favourable)
    return Rate("favourable_rate", "Favourable rate", lambda c: c.decided[..., favoured], lambda c: c.total, "better")


def net_benefit(threshold: float | Floats) -> Formula:
    """True positives less false positives, per row, at the exchange rate that a probability threshold implies."""
    odds = threshold / (1 - threshold)
    return Formula("net_benefit", "Net benefit", lambda c: divide(c.tp - odds * c.fp, c.total), scale="linear")


def class_rates(index: int, name: str) -> tuple[Rate, Rate, Rate]:
    """The outcome rate, the selection rate and the recall of one of three or more classes."""
    actual: Callable[[Counts], Floats] = lambda c: c.actual[..., index]  # noqa: E731
    return (
        Rate(f"base_rate[{name}]", f"Share that is {name}", actual, lambda c: c.total, "neither"),
        Rate(
            f"selection_rate[{name}]",
            f"Share called {name}",
            lambda c: c.decided[..., index],
            lambda c: c.total,
            "neither",
        ),
        Rate(
            f"tpr[{name}]", f"Recall of {name}", lambda c: c.correct[..., index], actual, "better", f"nobody is {name}"
        ),
    )


@dataclass(frozen=True)
class Setting:
    """What is known of the rows, which settles the metrics that apply."""

    classes: tuple[str, ...]  # With two, the negative label and then the positive.
    outcomes: bool = True
    decisions: bool = True
    scores: bool = False
    probabilities: bool = False
    threshold: float | None = None
    selection_is_favourable: bool = True


def metrics_for(setting: Setting) -> tuple[Metric, ...]:
    favourable = favourable_rate(setting.selection_is_favourable)
    if not setting.outcomes:
        return (SELECTION_RATE, favourable)
    if not setting.decisions:
        return (BASE_RATE, favourable)
    found: list[Metric]
    if len(setting.classes) > 2:
        found = [ACCURACY, BALANCED_ACCURACY, *PERFORMANCE]
        found += [CLASS_WEIGHTED_AUC, MICRO_AUC] if setting.scores else []
        by_class = [class_rates(index, name) for index, name in enumerate(setting.classes)]
        return (*found, *(rate for kind in zip(*by_class, strict=True) for rate in kind))
    found = [BASE_RATE, SELECTION_RATE, favourable, TPR, FPR, FNR, TNR, PPV, NPV]
    found += [ACCURACY, BALANCED_ACCURACY, F1, *PERFORMANCE]
    found += [AUC, AUPRC] if setting.scores else []
    if setting.probabilities:
        found += [BRIER, OBSERVED_OVER_EXPECTED, CALIBRATION_SLOPE]
        if setting.threshold is not None and 0 <= setting.threshold < 1:
            found.append(net_benefit(setting.threshold))
    return tuple(found)


def are_probabilities(score: Floats) -> bool:
    return bool(np.min(score) >= 0 and np.max(score) <= 1)
