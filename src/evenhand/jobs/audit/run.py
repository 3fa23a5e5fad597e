"""The audit, from a table to its result."""

from typing import Any

from evenhand.core.options.audit import AuditOptions
from evenhand.data.cohort import Cohort
from evenhand.inference.curves import Curves, curves_by_column, has_events
from evenhand.inference.evaluation import evaluate, shown_groups
from evenhand.inference.explanations import Why
from evenhand.inference.measurement import Measurement, measure
from evenhand.inference.sharing import Blur, shared_copy
from evenhand.inference.verdicts import Criteria, judged_metrics
from evenhand.jobs.audit.compare import compare_scores
from evenhand.jobs.audit.gathering import gather
from evenhand.jobs.audit.result import AuditResult, Figures
from evenhand.jobs.audit.rule import AppliedRule, rule_for
from evenhand.jobs.audit.warnings import binning_notes, input_warnings
from evenhand.metrics.definitions import ScoreMetric, Setting, are_probabilities, metrics_for
from evenhand.metrics.tally import Tally
from evenhand.policy.threshold_sheet import ThresholdSheets


def run_audit(data: Any, options: AuditOptions) -> AuditResult:
    cohort, grouping, tally, binning = gather(data, options)
    rule, decide = rule_for(tally, options)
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
        options=cohort.pinned(options),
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
