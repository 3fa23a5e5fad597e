"""The audit, from a table to its result."""

from typing import Any

import numpy as np

from evenhand.core.errors import EvenhandError, quoted
from evenhand.core.options.audit import AuditOptions
from evenhand.data.cohort import Cohort
from evenhand.decide.rules import Threshold, capacity_threshold, likeliest
from evenhand.decide.threshold_sheet import ThresholdSheets
from evenhand.decide.youden import youden_threshold
from evenhand.jobs.audit.compare import compare_scores
from evenhand.jobs.audit.gathering import gather
from evenhand.jobs.audit.result import AppliedRule, AuditResult, Figures
from evenhand.jobs.audit.warnings import binning_notes, input_warnings
from evenhand.measure.curves import Curves, curves_by_column, has_events
from evenhand.measure.evaluation import evaluate, shown_groups
from evenhand.measure.explanations import Why
from evenhand.measure.measurement import Decide, Measurement, measure
from evenhand.measure.metrics import ScoreMetric, Setting, are_probabilities, metrics_for
from evenhand.measure.ranking import Ranking
from evenhand.measure.sharing import Blur, shared_copy
from evenhand.measure.tally import Tally
from evenhand.measure.verdicts import Criteria, judged_metrics


def run_audit(data: Any, options: AuditOptions) -> AuditResult:
    cohort, grouping, tally, binning = gather(data, options)
    rule, decide = _rule(tally, options)
    setting = _setting(cohort, tally, rule)
    metrics = metrics_for(setting)
    judged = judged_metrics(options.metric, metrics)
    criteria = Criteria(options.min_group, cohort.reference, judged, options.tolerance, cohort.selection_is_favourable)
    measurement = measure(tally, grouping.partitions, metrics, decide)
    evaluation, blur = evaluate(measurement, criteria), Blur.of(measurement, criteria)
    sheets = ThresholdSheets(measurement, options.min_group)
    thresholds = sheets.exact(options.youden_slack) if setting.scores and setting.outcomes else ()
    rows = cohort.rows.without_small_groups(evaluation, options.min_group)
    gaps = [each for each in evaluation.comparisons if each.verdict == "gap" and each.metric in judged]
    return AuditResult(
        options=options,
        source=cohort.table.file_name,
        setting=setting,
        criteria=criteria,
        rule=rule,
        exact=Figures(rows, evaluation, thresholds),
        shared=Figures(
            rows.shared_copy(evaluation),
            shared_copy(evaluation, measurement, criteria),
            tuple(sheets.shared(sheet, blur) for sheet in thresholds) if evaluation.hidden else thresholds,
        ),
        curves=_curves(measurement, setting, criteria, blur),
        why=Why.of(gaps, tally, measurement, rule.threshold, options.min_group, blur),
        second_score=compare_scores(cohort, grouping, decide, blur, options),
        warnings=tuple(input_warnings(evaluation.whole, setting)),
        notes=(*cohort.notes, *binning_notes(binning, setting)),
        binning=binning,
    )


def _rule(tally: Tally, options: AuditOptions) -> tuple[AppliedRule, Decide | None]:
    if tally.score is None:
        return AppliedRule("none" if tally.decision is None else "decision"), None
    if options.threshold is not None:
        commonest = int(np.bincount(tally.outcome, tally.weight).argmax()) if tally.score.ndim > 1 else 0
        return AppliedRule("given", options.threshold), Threshold(options.threshold, commonest)
    if tally.score.ndim > 1:
        if options.capacity is not None:
            raise EvenhandError("A capacity needs one outcome to select for. Name it with --positive.")
        return AppliedRule("likeliest"), likeliest
    ranking = Ranking.of_tally(tally, tally.score)
    if options.capacity is not None:
        threshold = capacity_threshold(ranking, options.capacity)
        return AppliedRule("capacity", threshold, options.capacity), Threshold(threshold)
    if not (ranking.positives and ranking.negatives):
        raise EvenhandError(
            f"Every row has the same {quoted(options.outcome)}, so no threshold can be chosen. "
            "Give --threshold or --capacity."
        )
    threshold = youden_threshold(ranking)
    return AppliedRule("youden", threshold), Threshold(threshold)


def _setting(cohort: Cohort, tally: Tally, rule: AppliedRule) -> Setting:
    scores = [each for each in (tally.score, tally.mean_score) if each is not None]
    return Setting(
        classes=cohort.classes,
        outcomes=cohort.outcome is not None,
        decisions=rule.source != "none",
        scores=bool(scores),
        probabilities=bool(scores) and all(map(are_probabilities, scores)),
        threshold=rule.threshold,
        selection_is_favourable=cohort.selection_is_favourable,
    )


def _curves(measurement: Measurement, setting: Setting, criteria: Criteria, blur: Blur) -> tuple[Curves, ...]:
    if setting.threshold is None or len(setting.classes) > 2:
        return ()
    drawn = has_events(measurement, criteria.min_group) if setting.outcomes else shown_groups(measurement, criteria)
    names = {*criteria.judged, "tpr", "fpr"}
    metrics = [each for each in measurement.metrics if each.name in names and not isinstance(each, ScoreMetric)]
    return curves_by_column(measurement, metrics, setting.threshold, drawn, blur)
