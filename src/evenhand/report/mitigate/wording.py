"""A mitigation in sentences, shared by the first screen and the report."""

from evenhand.core.errors import in_words
from evenhand.core.options.goals import Goal
from evenhand.inference.criteria import judgeable
from evenhand.inference.results import Omissions
from evenhand.jobs.mitigate.result import CandidateResult, MitigateResult
from evenhand.metrics.definitions import lower_first, metrics_for
from evenhand.report import cells
from evenhand.report.blocks import Item
from evenhand.report.findings import FindingWords
from evenhand.report.left_out import hidden_groups, omission_sentences, some_of

USES = {
    "training": "It saw the protected columns only while it was fitted, and needs none to decide.",
    "inferred": "It needs no protected column to decide, but uses an estimate of them made from other columns. "
    "The law may treat that like direct use.",
    "direct": "It reads a protected column when it decides. That is unlawful in some settings, such as US hiring.",
}


class MitigationView:
    def __init__(self, result: MitigateResult) -> None:
        self.result, self.options, self.confirmation = result, result.options, result.confirmation
        self.candidates = [candidate for candidate in result.candidates if candidate.validation]
        self.chosen, self.unmitigated = result.candidates[result.chosen], result.candidates[result.unmitigated]
        self.changes_nothing = self.chosen is self.unmitigated
        self.goals, self.objective = self.options.goals, self.options.objective
        self.labels = {**result.after.test.labels, "net_benefit": "Net benefit"}
        self.unit = "records" if result.person else "people"
        self.words = FindingWords(judgeable(metrics_for(result.setting), True), result.criteria, self.unit)
        self.goal_metrics = list(dict.fromkeys(name for goal in self.goals for name in goal.metrics))
        self.references = [candidate for candidate in self.candidates if candidate.id.startswith("all-columns")]
        self.confidence = f"{100 * self.options.confidence:g}%"
        # From the best objective to the fairest, with the chosen one even where it is not on the front.
        self.front = sorted((c for c in self.candidates if c.on_front or c is self.chosen), key=self.shortfall)

    def shortfall(self, candidate: CandidateResult) -> float:
        return -(candidate.validation[self.objective].value or 0)

    def goal_label(self, goal: Goal) -> str:
        if goal.kind == "dir":
            return "Disparate impact ratio"
        metric = "Equalized odds" if len(goal.metrics) > 1 else self.labels[goal.metrics[0]]
        return f"Lowest {lower_first(metric)}" if goal.kind == "floor" else f"{metric} {goal.kind}"


def figure(value: float | None) -> str:
    return cells.decimal(value).text


def goal_sentence(view: MitigationView) -> str:
    options, within = view.options, "each protected column" + " and their combinations" * view.options.intersect
    asked = in_words(_asked(view, goal) for goal in view.goals)
    capacity = f", selecting at most {100 * options.capacity:g}%" if options.capacity else ""
    within = options.protected[0] if len(options.protected) == 1 else f"{within} ({', '.join(options.protected)})"
    return f"Goal: {asked}, by {within}, with the best {lower_first(view.labels[view.objective])}{capacity}."


def _asked(view: MitigationView, goal: Goal) -> str:
    limits = {"gap": f"at most {goal.most:g}", "dir": f"from {goal.least:g} to {goal.most:g}"}
    meaning = " (the lowest group's over the highest's)" * (goal.kind == "ratio")
    return f"{lower_first(view.goal_label(goal))}{meaning} {limits.get(goal.kind, f'at least {goal.least:g}')}"


def headline(view: MitigationView) -> str:
    verdict, basis = view.confirmation, view.result.basis
    if verdict.status == "confirmed":
        return f"Confirmed: on test rows that it never saw, the model meets the goal with {view.confidence} confidence."
    if basis == "nearest":
        return "Not met: no candidate meets the goal. This is the nearest one."
    if verdict.omits_failure:
        status = "Not met" if verdict.status == "not_met" else "Estimate only"
        return f"{status}: the test rows show that the model fails the goal, in figures that this copy omits."
    if verdict.status == "not_met":
        return "Not met: the model met the goal on the validation rows, but the test rows show that it fails."
    if any(view.chosen.test[goal.name].value is None for goal in view.goals):
        return "Estimate only: the test rows are too few to measure the goal."
    if verdict.collapsed:
        new, old = (
            cells.percent_text(figures["selection_rate"].value)
            for figures in (view.chosen.test, view.chosen.validation)
        )
        return (
            f"Estimate only: the model selects {new} of the test rows, against {old} of the validation rows, so they "
            "cannot confirm it. Check that both are alike, with any score on the same scale."
        )
    seen = "meets the goal" if verdict.is_met else "clearly misses the goal" if verdict.refuted else "misses the goal"
    if basis == "user":
        return (
            f"Estimate only: this candidate was picked by hand, so the test rows cannot confirm it. On them it {seen}."
        )
    doubt = "they are too few to be sure" if verdict.is_met else "by no more than chance could explain"
    return f"Estimate only: the model {seen} on the test rows, but {doubt}."


def gap_sentence(view: MitigationView) -> str:
    """Return who is harmed under the chosen model. A goal can be met while other gaps stay, or open."""
    if findings := view.result.after.findings:
        text = view.words.headline(findings)
        return f"With this model, {text[0].lower()}{text[1:]}"
    return "It has a gap that this copy cannot show." if view.result.after.omitted else ""


def finding_lists(view: MitigationView, most: int) -> dict[str, list[Item]]:
    """Return, by title, each harmed group with no remedy and with the chosen model."""
    audits = {f"no remedy ({view.unmitigated.id})": view.result.before, "the chosen model": view.result.after}
    lists = {}
    for name, audit in list(audits.items())[view.changes_nothing :]:
        items = view.words.items(audit.findings, most)
        if lost := audit.omitted:
            named = some_of([f"{cells.group_label(*key)} ({lower_first(view.labels[m])})" for key, m in lost], most)
            items.append(Item(f"The exact run has a finding that this copy omits: {named}.", "Ask the analyst."))
        clear = "No two groups that can be judged differ by more than the limits."
        unsure = "No gap was shown, but these rows cannot rule one out."
        lists[f"Who is harmed with {name}"] = items or [Item(clear if audit.pooled.is_ok else unsure)]
    return lists


def effect_sentence(view: MitigationView) -> str:
    names = [
        *((view.goal_label(goal), goal.name) for goal in view.goals),
        (view.labels[view.objective], view.objective),
    ]
    old, new = view.unmitigated.test, view.chosen.test
    if view.changes_nothing:
        reached = in_words(f"the {lower_first(label)} is {figure(new[name].value)}" for label, name in names)
        return f"The choice is the model with no remedy. On the test rows {reached}."
    moves = (f"{lower_first(label)} from {figure(old[n].value)} to {figure(new[n].value)}" for label, n in names)
    shares = [cells.percent_text(figures["selection_rate"].value) for figures in (new, old)]
    return (
        f"On the test rows the fix moves {in_words(f'the {move}' for move in moves)}. "
        f"It selects {shares[0]}, against {shares[1]} with no remedy."
    )


def chosen_sentence(view: MitigationView) -> str:
    chosen = view.chosen
    use = USES[chosen.attribute_use]
    if chosen.learner == "score" and chosen.attribute_use == "training":
        use = "Its rule reads only the score; what went into that score is not known here."
    return f"Chosen: {chosen.id}, which {lower_first(view.result.remedies[chosen.remedy])} {use}"


def inference_sentence(view: MitigationView) -> str:
    guesses = [
        f"{own.protected} rightly for {own.accuracy:.0%} of rows (AUC {own.auc or 0.5:.2f}; always guessing the "
        f"largest group gets {own.largest_share:.0%})"
        for own in view.result.inferences
    ]
    return f"Other columns give {in_words(guesses)}." if guesses else ""


def choice_sentence(view: MitigationView) -> str:
    among = f"Of {cells.plural(sum(candidate.offered for candidate in view.result.candidates), 'candidate')}"
    sure = f"{among}, it is the best that meets the goal on the validation rows with {view.confidence} confidence."
    if view.options.confirm:
        sure += " None is far enough within the goal for these test rows to have an 80% chance of confirming it."
    return {
        "confirm": f"{among}, it is the best that the test rows had an 80% chance of confirming. {_price(view)}",
        "confidence": sure,
        "estimate": f"{among}, {_unsure(view)}. This is the best of those that are most likely to hold.",
        "within_noise": f"{among}, those that meet the goal on the validation rows are much weaker, and were "
        "passed over. This one misses it there by no more than chance could explain.",
        "nearest": f"{among}, none meets the goal on the validation rows. {_wider_search(view)}",
        "user": "",
    }[view.result.basis].strip()


def _unsure(view: MitigationView) -> str:
    if any(candidate.holds for candidate in view.result.candidates):
        objective = lower_first(view.labels[view.objective])
        best = sorted((candidate for candidate in view.candidates if candidate.holds), key=view.shortfall)[:1]
        example = "".join(f", such as {c.id}, with {objective} {figure(-view.shortfall(c))}" for c in best)
        return f"only much weaker ones meet the goal with {view.confidence} confidence{example}, and were passed over"
    return (
        f"none meets the goal with {view.confidence} confidence, as the validation rows are too few or the goal is too "
        "near to what can be reached"
    )


def _price(view: MitigationView) -> str:
    if (index := view.result.before_confirming) is None or index == view.result.chosen:
        return "That cost nothing."
    if not (other := view.result.candidates[index]).validation:
        return "result.json has the price."
    old, new = (figure(candidate.validation[view.objective].value) for candidate in (other, view.chosen))
    objective = lower_first(view.labels[view.objective])
    return f"The price: {objective} {new} on the validation rows, against {old} for {other.id}."


def _wider_search(view: MitigationView) -> str:
    direct = "" if view.options.attribute_use == "direct" else ", or allow group thresholds with --attribute-use direct"
    return f"Loosen the goal, join small groups with --merge{direct}."


def rows_sentence(view: MitigationView) -> str:
    if (needed := view.confirmation.rows_to_confirm) is None or view.confirmation.status == "confirmed":
        return ""
    has = f"this one has {view.result.test_rows:,}"
    was_enough = needed.rows <= view.result.test_rows and not needed.if_no_gap
    if was_enough and view.confirmation.status == "estimate_only" and view.result.basis != "user":
        has += ", so it was unlucky or is unlike the training rows"
    if needed.if_no_gap:
        return f"Even with no gap at all, confirming would take a test set of about {needed.rows:,} new rows; {has}."
    return f"To confirm it, four times in five, would take a test set of about {needed.rows:,} new rows; {has}."


def levelling_sentences(view: MitigationView) -> list[str]:
    sentences = []
    for gap in view.result.levelling:
        best, worst = (cells.group_label(gap.attributes, values) for values in (gap.values, gap.worst))
        sentences.append(
            f"On the test rows, the gap in {lower_first(view.labels[gap.metric])} by "
            f"{cells.column_label(gap.attributes)} closes {gap.extent} because {best} is served worse"
            + (f"; {worst} is served little or no better." if gap.extent == "only" else ".")
        )
    return sentences


def unjudged_sentences(view: MitigationView) -> list[str]:
    verdict, least = view.confirmation, view.options.min_group
    withheld = view.result.omissions.get("test", Omissions()).withheld
    unjudged = [key for key in verdict.not_judged if key not in withheld]
    unfitted = [key for key in verdict.not_fitted if key not in verdict.not_judged]
    return [
        text.format(hidden_groups(groups))
        for groups, text in (
            (unjudged, f"Fewer than {least} people among the test rows, or no rate, so not judged: {{}}."),
            (unfitted, f"Fewer than {least} training rows behind their rate, so the search did not aim at: {{}}."),
        )
        if groups
    ]


def split_sentence(view: MitigationView) -> str:
    result, options = view.result, view.options
    weighted = f" These are rows of the sample; rates are weighted by {options.weight}." * bool(options.weight)
    return (
        f"The outcome is {options.outcome} = {result.setting.classes[1]}. Fitted and chosen on "
        f"{result.training_rows:,} rows, and tested on {result.test_rows:,} others.{weighted}"
    )


def redaction_sentences(view: MitigationView) -> list[str]:
    by_part = {name: " ".join(omission_sentences(own)) for name, own in view.result.omissions.items()}
    sentences = [f"Of the {name} rows, {lower_first(text)}" for name, text in by_part.items() if text]
    scope = "The model is the same as in result.json, but the counts, the figures and the status here can differ."
    return [*sentences, scope] if sentences else []


def own_learner_sentence(view: MitigationView) -> str:
    if not view.result.saves_rule_only:
        return ""
    return (
        "The learner is your own, so only the rule is saved. It fits the scores of `result.model`, which is the "
        "average of the folds' models, and not those of a model that you fit again."
    )
