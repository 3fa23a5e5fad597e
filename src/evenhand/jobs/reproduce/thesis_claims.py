"""The thesis's findings, each as one number for every split and a condition on that number."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from evenhand.jobs.reproduce.result import Claim, Outcome
from evenhand.jobs.study.remedies import median, relative
from evenhand.jobs.study.result import SAMPLINGS, SHEET_METRICS, Effect, Remedy, StudyModel, StudyResult
from evenhand.policy.threshold_sheet import ThresholdSheet

# The thesis speaks of variances that fall by 10 to 30%, and calls a change of under 5% in performance insignificant.
FALL, SLIGHT = -0.1, 0.05
MOST_SPLITS, FEWEST_SPLITS = 0.75, 3


class Check(NamedTuple):
    statement: str
    measure: str
    figure: Callable[[StudyResult], float | None]
    holds: Callable[[float], bool]
    form: str = "+z.1%"


def thesis_claims(studies: Sequence[StudyResult], is_small: bool) -> tuple[Claim, ...]:
    """A finding held if its condition is met in three splits of four, and partly held if in more than half."""
    return tuple(claim(check, [check.figure(study) for study in studies]) for check in _checks(is_small))


def claim(check: Check, figures: Sequence[float | None]) -> Claim:
    known = [figure for figure in figures if figure is not None]
    if not known:
        return Claim(check.statement, "cannot tell", "No split could measure it.")
    met = sum(map(check.holds, known))
    outcome: Outcome = "held" if met >= MOST_SPLITS * len(known) else "partly held"
    outcome = "cannot tell" if len(known) < FEWEST_SPLITS else outcome if 2 * met > len(known) else "did not hold"
    middle, low, high = (f"{end:{check.form}}" for end in np.quantile(known, [0.5, 0, 1]))
    return Claim(
        check.statement, outcome, f"In {met} of {len(known)} splits. {check.measure}: {middle} ({low} to {high})."
    )


def _checks(is_small: bool) -> list[Check]:
    small = Check(
        "On small data, balancing improves logistic regression and the forest.",
        "Change in performance",
        lambda s: median(e.performance for e in _effects(s, "balanced") if e.learner != "xgboost"),
        lambda change: change > 0,
    )
    big = Check(
        "On big data, balancing lowers performance, by under 5%.",
        "Change in performance",
        lambda s: median(e.performance for e in _effects(s, "balanced")),
        lambda change: -SLIGHT < change < 0,
    )
    return [
        Check(
            "Removing the protected column lowers the variance by 10% or more.",
            "Change in variance",
            lambda s: median(e.variance for e in _effects(s, "without_attribute")),
            lambda change: change <= FALL,
        ),
        Check(
            "Removing it changes performance by under 5%.",
            "Change in performance",
            lambda s: median(e.performance for e in _effects(s, "without_attribute")),
            lambda change: abs(change) < SLIGHT,
        ),
        Check(
            "Removing related columns too does not help.", "Change in variance", _without_proxies, lambda c: c > FALL
        ),
        Check(
            "Balancing lowers the variance by 10% or more.",
            "Change in variance",
            lambda s: median(e.variance for e in _effects(s, "balanced")),
            lambda change: change <= FALL,
        ),
        Check(
            "Balancing raises the variance of AUC, as in Table 4.2.",
            "Change in variance",
            lambda s: median(e.variance for e in _effects(s, "balanced") if e.metric == "auc"),
            lambda change: change > 0,
        ),
        Check("Balancing narrows the performance boundaries.", "Change in width", _boundaries, lambda c: c < 0),
        Check(
            "Balancing lowers the variance most for logistic regression.",
            "Its change, less the next best or none",
            _logistic_lead,
            lambda lead: lead < 0,
        ),
        small if is_small else big,
        Check("The fairness threshold brings groups closer.", "Change in difference", _narrowing, lambda c: c < 0),
        Check(
            "The fairness threshold costs under 5% of performance.",
            "Change in performance",
            lambda s: median(e.performance for e in _effects(s, "fairness_threshold")),
            lambda change: change > -SLIGHT,
        ),
        Check("The most precise threshold can be the least fair.", "Share of sheets", _best_is_worst, bool, ".0%"),
        Check(
            "The most accurate learner is not the fairest.", "Share of columns", _not_fairest, lambda s: s >= 0.5, ".0%"
        ),
    ]


def _effects(study: StudyResult, remedy: Remedy) -> list[Effect]:
    return [e for column in study.columns for own in column.findings if own.remedy == remedy for e in own.effects]


def _without_proxies(study: StudyResult) -> float | None:
    return median(
        relative(
            column.experiments[StudyModel(learner, "without_proxies"), "test"].figure(metric, None),
            column.experiments[StudyModel(learner, "without_protected"), "test"].figure(metric, None),
        )
        for column in study.columns
        for learner in study.learners
        for metric in SHEET_METRICS
        if column.proxies
    )


def _logistic_lead(study: StudyResult) -> float | None:
    effects = _effects(study, "balanced")
    change = {name: median(e.variance for e in effects if e.learner == name) for name in study.learners}
    own = change.pop("logistic")
    return None if own is None else own - min([0, *(other for other in change.values() if other is not None)])


def _tested_sheets(study: StudyResult) -> Iterator[tuple[ThresholdSheet, ThresholdSheet]]:
    """With all features, before and after sampling."""
    for column in study.columns:
        for learner in study.learners:
            before, after = (column.thresholds.get(StudyModel(learner, "all", stage)) for stage in SAMPLINGS)
            if before and after and before.tested and after.tested:
                yield before.tested, after.tested


def _differences(sheet: ThresholdSheet) -> list[float]:
    return [candidate.difference or 0 for candidate in sheet.candidates]


def _boundaries(study: StudyResult) -> float | None:
    widths = [[fmean(_differences(sheet)) for sheet in pair] for pair in _tested_sheets(study)]
    return median(relative(after, before) for before, after in widths)


def _narrowing(study: StudyResult) -> float | None:
    """Summed over the sheets, as a median would be no change wherever the whole set's threshold often wins."""
    sheets = [sheet for sheet, _ in _tested_sheets(study)]
    fairest, youden = sum(_differences(s)[s.winner or 0] for s in sheets), sum(_differences(s)[0] for s in sheets)
    return relative(fairest, youden) if sheets else None


def _best_is_worst(study: StudyResult) -> float | None:
    """Out of fold, as in the thesis's Figure 4.4."""
    coincide = []
    for column in study.columns:
        for sheet in (sheets.chosen for sheets in column.thresholds.values()):
            if len(set(differences := _differences(sheet))) > 1:
                precision = [(c.boundaries or {})["precision_weighted"].whole or 0 for c in sheet.candidates]
                coincide.append(differences[int(np.argmax(precision))] == max(differences))
    return float(np.mean(coincide)) if coincide else None


def _not_fairest(study: StudyResult) -> float | None:
    differ = [c.by_auc.learners[0] != c.by_variance.learners[0] for c in study.columns if c.by_variance.learners]
    return float(np.mean(differ)) if differ else None
