"""The study in sentences."""

from collections.abc import Iterable

from evenhand.core.errors import in_words
from evenhand.jobs.study.result import (
    ColumnStudy,
    Effect,
    FeatureSet,
    Finding,
    LearnerRanking,
    Remedy,
    Sampling,
    StudyFigures,
    StudyModel,
    StudyResult,
    Verdict,
)
from evenhand.report import cells
from evenhand.report.blocks import Item
from evenhand.report.left_out import some_of

METRICS = {"auc": "AUC", "precision_weighted": "Precision", "recall_weighted": "Recall", "f1_weighted": "F1"}
SAMPLINGS: dict[Sampling, str] = {"none": "before", "balanced": "after"}
VERDICTS: dict[Verdict, str] = {
    "helped": "helped",
    "levelled_down": "levelled down",
    "hurt": "made it worse",
    "mixed": "mixed",
    "only_cost": "a cost, and no clear gain",
    "noise": "within noise",
    "untested": "cannot be judged",
    "nothing_to_change": "nothing to change",
}


def feature_set_name(features: FeatureSet, column: ColumnStudy) -> str:
    name = cells.column_label(column.attributes)
    return {"all": "all", "without_attribute": f"without {name}"}.get(features, features.replace("_", " "))


def remedy_name(remedy: Remedy, column: ColumnStudy) -> str:
    return {
        "without_attribute": f"removing {cells.column_label(column.attributes)}",
        "without_protected": "removing all protected columns",
        "without_proxies": "removing the proxies too",
        "balanced": "balanced sampling",
        "fairness_threshold": "the fairness threshold",
    }[remedy]


def signed(relative: float | None, digits: int = 1) -> str:
    return cells.UNDEFINED if relative is None else f"{relative:+z.{digits}%}"


def design_sentence(result: StudyResult, figures: StudyFigures, rounded: bool) -> str:
    whole = figures.sizes[0]
    train, test = (cells.count_text(sum(counts or ()), rounded) for counts in (whole.train, whole.test))
    name, classes = result.options.outcome, result.classes
    outcome = f"whether {name} is {classes[1]}" if len(classes) == 2 else f"the {len(classes)} classes of {name}"
    return (
        f"Models predict {outcome} from "
        f"{cells.plural(len(result.features), 'column')}. They were trained on {train} rows, with "
        f"{result.options.folds}-fold cross-validation, and tested on {test} others."
    )


def headline(result: StudyResult) -> str:
    verdicts = {finding.verdict for column in result.columns for finding in column.findings}
    helped = [
        f"for {cells.column_label(column.attributes)}, {in_words(names)}"
        for column in result.columns
        if (names := [remedy_name(each.remedy, column) for each in column.findings if each.verdict == "helped"])
    ]
    if helped:
        return f"What brought the groups closer on the test rows: {'; '.join(helped)}."
    if verdicts <= {"untested", "nothing_to_change"}:
        return "No remedy could be judged on the test rows."
    if verdicts & {"hurt", "mixed", "levelled_down", "only_cost"}:
        return "No remedy clearly helped on the test rows."
    return "No remedy changed the variance between groups by more than noise on the test rows."


def spread_sentence(column: ColumnStudy, figures: StudyFigures) -> str:
    """The worst and the best served group under the most accurate learner."""
    learner = column.by_auc.learners[0]
    groups = figures.experiments[StudyModel(learner), "test"].evaluation.groups
    known = [group for group in groups[1:] if not group.hidden and group.metrics["auc"].value is not None]
    if len(known) < 2:
        return "Fewer than two groups have enough test rows for an AUC."
    known.sort(key=lambda group: group.metrics["auc"].value or 0)
    worst, best = (
        f"{auc.text} for {cells.group_label(group.attributes, group.values)} ({auc.detail})"
        for group in (known[0], known[-1])
        for auc in [cells.with_interval(group.metrics["auc"], as_percent=False)]
    )
    return f"With no remedy, the test AUC of {learner} runs from {worst} to {best}."


def ranking_sentence(column: ColumnStudy) -> str:
    def order(lead: str, ranking: LearnerRanking) -> str:
        noise = "" if ranking.is_clear else " (within noise)"
        return f"{lead}: {', '.join(ranking.learners)}{noise}." if len(ranking.learners) > 1 else ""

    return f"{order('Highest AUC first', column.by_auc)} {order('Most even AUC first', column.by_variance)}".strip()


def finding_item(finding: Finding, column: ColumnStudy) -> Item:
    name = remedy_name(finding.remedy, column)
    lead = f"{name[0].upper()}{name[1:]}: {VERDICTS[finding.verdict]}."
    if not finding.effects:
        same = "There is no such threshold." if finding.remedy == "fairness_threshold" else "It gives no new model."
        return Item(same, lead)
    effects = finding.effects
    clear = {
        "The variance fell for": [each for each in effects if each.variance_direction == "down"],
        "The variance rose for": [each for each in effects if each.variance_direction == "up"],
        "Performance fell for": [each for each in effects if each.performance_direction == "down"],
        "Performance rose for": [each for each in effects if each.performance_direction == "up"],
    }
    sentences = [f"{opening} {_by_learner(found)}." for opening, found in clear.items() if found]
    if finding.verdict == "levelled_down":
        sentences.append("The worst served group gained nothing.")
    if finding.remedy == "without_proxies" and column.proxies:
        sentences.append(f"The proxies are {some_of([proxy.column for proxy in column.proxies], 10)}.")
    typical = f"Median change: variance {signed(finding.variance, 0)}, performance {signed(finding.performance)}."
    return Item(" ".join(sentences), lead, typical)


def _by_learner(effects: Iterable[Effect]) -> str:
    metrics: dict[str, list[str]] = {}
    for effect in effects:
        name = METRICS[effect.metric]
        metrics.setdefault(effect.learner, []).append(name if name.isupper() else name.lower())
    return in_words(f"{learner} ({', '.join(names)})" for learner, names in metrics.items())
