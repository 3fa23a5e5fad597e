"""The audit, from a table to its result."""

from typing import Any

import numpy as np

from evenhand.core.errors import EvenhandError, quoted
from evenhand.core.options.audit import AuditOptions
from evenhand.data.cohort import Cohort, Predictions, build_cohort
from evenhand.data.tables import read_table
from evenhand.decide.rules import Threshold, capacity_threshold, likeliest
from evenhand.decide.threshold_sheet import ThresholdSheets
from evenhand.decide.youden import youden_threshold
from evenhand.jobs.audit.compare import compare_scores
from evenhand.jobs.audit.result import AppliedRule, AuditResult, Figures
from evenhand.jobs.audit.warnings import input_warnings
from evenhand.measure.curves import Curves, curves_by_column, has_events
from evenhand.measure.evaluation import evaluate, shown_groups
from evenhand.measure.explanations import Why
from evenhand.measure.grouping import Grouping
from evenhand.measure.measurement import Decide, Measurement, measure
from evenhand.measure.metrics import ScoreMetric, Setting, are_probabilities, metrics_for
from evenhand.measure.ranking import Ranking
from evenhand.measure.sharing import Blur, shared_copy
from evenhand.measure.tally import Tally
from evenhand.measure.verdicts import Criteria, judged_metrics


def run_audit(data: Any, options: AuditOptions) -> AuditResult:
    cohort = build_cohort(
        read_table(data, options.columns(), options),
        options,
        Predictions(options.score, options.decision, options.selected),
        several_classes=len(options.score) > 1 or options.decision is not None,
    )
    grouping = Grouping.of(cohort.attributes, options.intersect)
    tally = Tally.of_rows(
        grouping.cell,
        np.zeros(len(grouping.cell), dtype=np.int8) if cohort.outcome is None else cohort.outcome,
        score=cohort.score,
        decision=cohort.decision,
        weight=cohort.weight,
        cluster=cohort.cluster,
        classes=len(cohort.classes),
    )
    rule, decide = _rule(tally, options)
    setting = _setting(cohort, rule)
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
        notes=cohort.notes,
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


def _setting(cohort: Cohort, rule: AppliedRule) -> Setting:
    return Setting(
        classes=cohort.classes,
        outcomes=cohort.outcome is not None,
        decisions=rule.source != "none",
        scores=cohort.score is not None,
        probabilities=cohort.score is not None and are_probabilities(cohort.score),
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
