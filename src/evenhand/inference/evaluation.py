"""From measurements to their readable figures: groups, comparisons, spreads and findings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from evenhand import disclosure
from evenhand.core.arrays import Bools, Floats
from evenhand.core.errors import EvenhandError, quoted
from evenhand.inference.contrasts import Contrast, Pairs
from evenhand.inference.criteria import Criteria, judgeable
from evenhand.inference.measurement import Measurement
from evenhand.inference.results import (
    Comparison,
    Evaluation,
    Finding,
    Group,
    ImpactRatio,
    Judgement,
    Spread,
    Verdict,
    finite,
    intervals,
)
from evenhand.inference.verdicts import Answer, Question
from evenhand.metrics.counts import Counts, divide
from evenhand.metrics.definitions import OUTCOME_AT_SAME_SCORE, Metric, Rate, reads_scores
from evenhand.metrics.grouping import GroupKey

_SEVERITY: tuple[Verdict, ...] = ("ok", "unclear", "gap")


def evaluate(
    measurement: Measurement, criteria: Criteria, pairs: Pairs | None = None, threshold: float | None = None
) -> Evaluation:
    """Return every group's figures, each against its reference or as in `pairs`, and the verdicts on all pairs."""
    return evaluate_together([measurement], [threshold], criteria, pairs)[0]


def evaluate_together(
    measurements: Sequence[Measurement],
    thresholds: Sequence[float | None],
    criteria: Criteria,
    pairs: Pairs | None = None,
) -> list[Evaluation]:
    """Return one for each rule on the same scores. Tests are corrected over them all, and none is made twice."""
    under_rule = [criteria.under_rule(index) for index in range(len(measurements))]
    by_rule = [
        [question for question in _questions(measurement, criteria) if not index or _depends_on_rule(question)]
        for index, measurement in enumerate(measurements)
    ]
    # Withheld groups count, so that a shared copy does not show gaps that the exact run could not prove.
    counted = shown_groups(measurements[0], replace(criteria, withheld=frozenset()))
    tests = sum(question.tests(counted) for questions in by_rule for question in questions)
    evaluations = []
    for measurement, threshold, questions, own in zip(measurements, thresholds, by_rule, under_rule, strict=True):
        shown, references = shown_groups(measurement, own), pairs or reference_pairs(measurement, own)
        answers = [Answer(question, question.pairs(shown, references), tests, criteria) for question in questions]
        findings = _findings(answers, references, threshold)
        judged = [answer for answer in answers if len(answer.is_ok)]
        evaluations.append(
            Evaluation(
                groups=_groups(measurement, shown),
                comparisons=_comparisons(measurement, references, answers) if len(references.group) else (),
                spread=_spreads(measurement, shown),
                labels={name: metric.label for name, metric in _judgeable(measurement).items()},
                findings=_with_same_score(findings, measurements[0], by_rule[0], tests, criteria),
                verdicts=_group_verdicts(answers, findings),
                is_ok=bool(judged) and all(answer.is_ok.all() for answer in judged),
                doubts=tuple(dict.fromkeys(doubt for answer in judged for doubt in answer.doubts())),
            )
        )
    return evaluations


def shown_groups(measurement: Measurement, criteria: Criteria) -> Bools:
    shown = disclosure.is_large_enough(measurement.people, criteria.min_group)
    return shown & [key not in criteria.withheld for key in measurement.keys] if criteria.withheld else shown


def has_events(measurement: Measurement, least: int) -> Bools:
    """Return whether a group has that many people with the commonest outcome, and as many without."""
    by_outcome = measurement.confusion.rows.sum(axis=2)
    commonest = by_outcome.max(axis=1)
    rarer = np.minimum(commonest, by_outcome.sum(axis=1) - commonest)
    # Under clusters, rows are scaled down to people.
    return disclosure.is_large_enough(rarer * measurement.people / np.maximum(measurement.rows, 1), least)


def reference_pairs(measurement: Measurement, criteria: Criteria) -> Pairs:
    size = measurement.rows * shown_groups(measurement, criteria)
    groups: list[int] = []
    references: list[int] = []
    for partition, members in zip(measurement.partitions, measurement.members, strict=True):
        # "Not recorded" is the reference only where it is named, or where no other group can be.
        preferred = np.where(measurement.is_recorded[members], size[members], np.minimum(size[members], 0.5))
        chosen = partition.reference(preferred, criteria.reference)
        if len(partition.attributes) == 1 and (name := partition.attributes[0]) in criteria.reference:
            wanted = criteria.reference[name]
            if (partition.values[chosen] != (wanted,) or not size[members[chosen]]) and not criteria.is_redacted:
                raise EvenhandError(
                    f"The reference group {quoted(wanted or 'not recorded')} of {quoted(name)} has fewer than "
                    f"{criteria.min_group} people. Choose another, or lower --min-group."
                )
        others = [member for member in members if size[member] and member != members[chosen]]
        groups += others
        references += [members[chosen]] * len(others)
    return Pairs(np.array(groups, dtype=np.intp), np.array(references, dtype=np.intp))


def impact_ratios(measurement: Measurement, criteria: Criteria) -> Iterator[ImpactRatio]:
    """Yield each shown group's favourable rate against the highest of a recorded group in the same column."""
    if (rates := measurement.estimates.get("favourable_rate")) is None:
        return
    shown, favoured = shown_groups(measurement, criteria), int(criteria.selection_is_favourable)
    counts, rows = measurement.confusion.counts, Counts(measurement.confusion.rows)
    outcome_rate = divide(counts.actual[:, favoured], counts.total) * (1 if "tpr" in measurement.estimates else np.nan)
    sizes, hits = rows.total, rows.decided[:, favoured]
    for members in measurement.members[1:]:
        groups = members[shown[members]]
        if len(groups) > 1 and len(recorded := groups[measurement.is_recorded[groups]]):
            highest = recorded[rates.value[recorded].argmax()]
            ratios = intervals(Contrast.between(rates, Pairs(groups, np.full(len(groups), highest))).ratio())
            for group, ratio in zip(groups, ratios, strict=True):
                yield ImpactRatio(
                    measurement.keys[group].attributes,
                    measurement.keys[group].values,
                    n=round(sizes[group]),
                    favoured=round(hits[group]),
                    rate=float(rates.value[group]),
                    highest=measurement.keys[highest].values,
                    ratio=ratio._replace(low=ratio.value, high=ratio.value) if group == highest else ratio,
                    outcome_ratio=finite(float(divide(outcome_rate[group], outcome_rate[highest]))),
                )


def sample_variance(values: Floats) -> float | None:
    """The thesis's measure of unfairness. It divides by one less than the number of values."""
    return finite(float(np.var(values, ddof=1))) if len(values) > 1 else None


def _groups(measurement: Measurement, shown: Bools) -> tuple[Group, ...]:
    confusion, metrics = measurement.confusion, measurement.metrics
    figures = {name: intervals(estimates.bounds()) for name, estimates in measurement.estimates.items()}
    among = {rate.name: rate.among(Counts(confusion.rows)).tolist() for rate in metrics if isinstance(rate, Rate)}
    counts = {name: values.tolist() for name, values in _named_counts(measurement).items()}
    rows, weight = measurement.rows, confusion.counts.total
    return tuple(
        Group(
            *key,
            hidden=False,
            n=round(rows[index]),
            people=int(confusion.people[index]),
            counts={name: _tidy(values[index]) for name, values in counts.items()},
            metrics={name: values[index] for name, values in figures.items()},
            among={name: round(values[index]) for name, values in among.items()},
            undefined={
                m.name: measurement.why_undefined(m, index) for m in metrics if figures[m.name][index].value is None
            },
            weight=_tidy(float(weight[index])),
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


def _judgeable(measurement: Measurement) -> dict[str, Metric]:
    return judgeable(measurement.metrics, has_scores=measurement.tally.score is not None)


def _questions(measurement: Measurement, criteria: Criteria) -> list[Question]:
    metrics, questions, mirrors = _judgeable(measurement), [], set()
    for name, limits in criteria.judged.items():
        # A rate and its mirror image are one question, so they are tested and counted once.
        if name in metrics and name not in mirrors:
            questions += Question.of(metrics[name], limits, measurement)
            mirrors.add(getattr(metrics[name], "mirror", None))
    return questions


def _depends_on_rule(question: Question) -> bool:
    if question.metric is OUTCOME_AT_SAME_SCORE:
        return question.scope == "selected"
    return not reads_scores(question.metric) and question.metric.name != "base_rate"


def _findings(answers: Sequence[Answer], references: Pairs, threshold: float | None) -> list[Finding]:
    """A gap that stands over all the rows is not listed again among the selected."""
    findings: dict[tuple[GroupKey, str], Finding] = {}
    for answer in answers:
        for finding in answer.findings(references, threshold if _depends_on_rule(answer.question) else None):
            findings.setdefault((finding.key, finding.metric), finding)
    return list(findings.values())


def _with_same_score(
    findings: Sequence[Finding], measurement: Measurement, asked: Sequence[Question], tests: int, criteria: Criteria
) -> tuple[Finding, ...]:
    """What to do about a gap in errors turns on whether a score means the same in its two groups."""
    metric, position = OUTCOME_AT_SAME_SCORE, {key: group for group, key in enumerate(measurement.keys)}
    in_errors = [finding for finding in findings if finding.threshold is not None and finding.metric != metric.name]
    if not in_errors or metric.name not in _judgeable(measurement):
        return tuple(findings)
    both = [(position[f.key], position[GroupKey(f.attributes, f.against or ())]) for f in in_errors]
    questions = [q for q in asked if q.metric is metric] or Question.of(metric, metric.limits, measurement)
    overall, selected = (Answer(question, Pairs(*np.array(both).T), tests, criteria) for question in questions)
    verdicts = np.where(selected.is_gap, "gap", overall.verdicts).tolist()
    by_identity = {finding.identity: verdict for finding, verdict in zip(in_errors, verdicts, strict=True)}
    return tuple(replace(finding, same_score=by_identity.get(finding.identity)) for finding in findings)


def _group_verdicts(answers: Sequence[Answer], findings: Sequence[Finding]) -> dict[str, dict[GroupKey, Verdict]]:
    verdicts: dict[str, dict[GroupKey, Verdict]] = {}
    for answer in answers:
        keys, own = answer.question.measurement.keys, verdicts.setdefault(answer.question.metric.name, {})
        own |= {keys[group]: own.get(keys[group], "ok") for group in np.unique(answer.pairs).tolist()}
        own |= {keys[group]: "unclear" for group in np.unique(answer.doubted()).tolist()}
    for finding in findings:
        verdicts[finding.metric][finding.key] = "gap"
    return verdicts


def _comparisons(measurement: Measurement, pairs: Pairs, answers: Sequence[Answer]) -> tuple[Comparison, ...]:
    contrasts = {name: Contrast.between(estimates, pairs) for name, estimates in measurement.estimates.items()}
    judgements: dict[str, list[Judgement]] = {}
    for answer in answers:
        metric, count = answer.question.metric, len(pairs.group)
        if metric.ideal is not None:
            continue
        own = answer.judgements(count)
        # Of a pair's verdicts over all the rows and among the selected, the worse one stands.
        both = zip(judgements.get(metric.name, own), own, strict=True)
        judgements[metric.name] = [max(pair, key=lambda j: _SEVERITY.index(j.verdict)) for pair in both]
        contrasts.setdefault(metric.name, answer.contrast)
        if isinstance(metric, Rate) and metric.mirror and metric.mirror in contrasts:
            judgements[metric.mirror] = answer.judgements(count, mirrored=True)
    figures = {name: (intervals(c.difference()), intervals(c.ratio())) for name, c in contrasts.items()}
    return tuple(
        Comparison(
            measurement.keys[group].attributes,
            measurement.keys[group].values,
            reference=measurement.keys[reference].values,
            metric=name,
            difference=differences[index],
            ratio=ratios[index],
            judgement=judgements[name][index] if name in judgements else None,
        )
        for index, (group, reference) in enumerate(zip(*pairs, strict=True))
        for name, (differences, ratios) in figures.items()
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
