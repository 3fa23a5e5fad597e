"""A mitigation in sentences, shared by the first screen and the report."""

from collections.abc import Iterable

from evenhand.core.errors import in_words
from evenhand.core.options.goals import Goal
from evenhand.metrics.grouping import GroupKey
from evenhand.report import cells
from evenhand.report.left_out import some_of
from evenhand.report.mitigate.view import View, lower_first

USES = {
    "training": "It saw the protected columns only while it was fitted, and needs none to decide.",
    "inferred": "It needs no protected column to decide, but uses an estimate of them made from other columns. "
    "The law may treat that like direct use.",
    "direct": "It reads a protected column when it decides. That is unlawful in some settings, such as US hiring.",
}


def figure(value: float | None) -> str:
    return cells.decimal(value).text


def goal_sentence(view: View) -> str:
    options, within = view.options, "each protected column" + " and their combinations" * view.options.intersect
    asked = in_words(_asked(view, goal) for goal in view.goals)
    capacity = f", selecting at most {100 * options.capacity:g}%" if options.capacity else ""
    within = options.protected[0] if len(options.protected) == 1 else f"{within} ({', '.join(options.protected)})"
    return f"Goal: {asked}, by {within}, with the best {lower_first(view.labels[view.objective])}{capacity}."


def _asked(view: View, goal: Goal) -> str:
    limits = {"gap": f"at most {goal.most:g}", "dir": f"from {goal.least:g} to {goal.most:g}"}
    return f"{lower_first(view.goal_label(goal))} {limits.get(goal.kind, f'at least {goal.least:g}')}"


def headline(view: View) -> str:
    verdict, basis, confidence = view.result.verdict, view.result.basis, f"{100 * view.options.confidence:g}%"
    if verdict.status == "confirmed":
        return f"Confirmed: on test rows that it never saw, the model meets the goal with {confidence} confidence."
    if basis == "nearest":
        return "Not met: no candidate meets the goal. This is the nearest one."
    if verdict.status == "not_met":
        return "Not met: the model met the goal on the validation rows, but the test rows show that it fails."
    if any(view.result.exact.candidates[view.result.chosen].test[goal.name].value is None for goal in view.goals):
        return "Estimate only: the test rows are too few to measure the goal."
    if verdict.collapsed:
        new, old = (
            cells.percent_text(each["selection_rate"].value) for each in (view.chosen.test, view.chosen.validation)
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


def effect_sentence(view: View) -> str:
    names = [
        *((view.goal_label(goal), goal.name) for goal in view.goals),
        (view.labels[view.objective], view.objective),
    ]
    old, new = view.unmitigated.test, view.chosen.test
    if view.changes_nothing:
        found = in_words(f"the {lower_first(label)} is {figure(new[name].value)}" for label, name in names)
        return f"The choice is the model with no remedy. On the test rows {found}."
    moves = (f"{lower_first(label)} from {figure(old[n].value)} to {figure(new[n].value)}" for label, n in names)
    shares = [cells.percent_text(each["selection_rate"].value) for each in (new, old)]
    return (
        f"On the test rows the fix moves {in_words(f'the {each}' for each in moves)}. "
        f"It selects {shares[0]}, against {shares[1]} with no remedy."
    )


def chosen_sentence(view: View) -> str:
    chosen = view.chosen
    use = USES[chosen.attribute_use]
    if chosen.learner == "score" and chosen.attribute_use == "training":
        use = "Its rule reads only the score; what went into that score is not known here."
    return f"Chosen: {chosen.id}, which {lower_first(view.result.remedies[chosen.remedy])} {use}"


def inference_sentence(view: View) -> str:
    found = [
        f"{each.protected} rightly for {each.accuracy:.0%} of rows (AUC {each.auc or 0.5:.2f}; always guessing the "
        f"largest group gets {each.largest_share:.0%})"
        for each in view.result.inferences
    ]
    return f"Other columns give {in_words(found)}." if found else ""


def choice_sentence(view: View) -> str:
    confidence, count = f"{100 * view.options.confidence:g}%", sum(each.offered for each in view.candidates)
    among = f"Of {cells.plural(count, 'candidate')}"
    sure = f"{among}, it is the best that meets the goal on the validation rows with {confidence} confidence."
    if view.options.confirm:
        sure += " None is far enough within the goal for these test rows to have an 80% chance of confirming it."
    return {
        "confirm": f"{among}, it is the best that the test rows had an 80% chance of confirming. {_price(view)}",
        "confidence": sure,
        "estimate": f"{among}, {_unsure(view, confidence)}. This is the best of those that are most likely to hold.",
        "within_noise": f"{among}, those that meet the goal on the validation rows are much weaker, and were "
        "passed over. This one misses it there by no more than chance could explain.",
        "nearest": f"{among}, none meets the goal on the validation rows. {_wider_search(view)}",
        "user": "",
    }[view.result.basis].strip()


def _unsure(view: View, confidence: str) -> str:
    if sure := sorted((each for each in view.candidates if each.holds), key=view.shortfall):
        cost = f"{lower_first(view.labels[view.objective])} {figure(sure[0].validation[view.objective].value)}"
        return (
            f"only much weaker ones meet the goal with {confidence} confidence, such as {sure[0].id}, with {cost}, "
            "and they were passed over"
        )
    return (
        f"none meets the goal with {confidence} confidence, as the validation rows are too few or the goal is too "
        "near to what can be reached"
    )


def _price(view: View) -> str:
    if (index := view.result.before_confirming) is None or index == view.result.chosen:
        return "That cost nothing."
    other = view.candidates[index]
    old, new = (figure(each.validation[view.objective].value) for each in (other, view.chosen))
    objective = lower_first(view.labels[view.objective])
    return f"The price: {objective} {new} on the validation rows, against {old} for {other.id}."


def _wider_search(view: View) -> str:
    direct = "" if view.options.attribute_use == "direct" else ", or allow group thresholds with --attribute-use direct"
    return f"Loosen the goal, join small groups with --merge{direct}."


def rows_sentence(view: View) -> str:
    if (needed := view.result.verdict.rows_to_confirm) is None or view.result.verdict.status == "confirmed":
        return ""
    has = f"this one has {cells.count_text(view.findings.test_rows, view.findings.rounded)}"
    was_enough = needed.rows <= view.result.exact.test_rows and not needed.if_no_gap
    if was_enough and view.result.verdict.status == "estimate_only" and view.result.basis != "user":
        has += ", so it was unlucky or is unlike the training rows"
    if needed.if_no_gap:
        return f"Even with no gap at all, confirming would take a test set of about {needed.rows:,} new rows; {has}."
    return f"To confirm it, four times in five, would take a test set of about {needed.rows:,} new rows; {has}."


def levelling_sentences(view: View) -> list[str]:
    return [
        f"On the test rows, the gap in {lower_first(view.labels[each.metric])} "
        f"by {cells.column_label(each.attributes)} closes "
        f"{each.extent} because {cells.group_label(each.attributes, each.values)} is served worse"
        + (
            f"; {cells.group_label(each.attributes, each.worst)} is served little or no better."
            if each.extent == "only"
            else "."
        )
        for each in view.result.levelling
    ]


def unjudged_sentences(view: View) -> list[str]:
    verdict, least = view.result.verdict, view.options.min_group
    unfitted = [each for each in verdict.not_fitted if each not in verdict.not_judged]
    return [
        text.format(_named(groups))
        for groups, text in (
            (verdict.not_judged, f"Fewer than {least} people among the test rows, or no rate, so not judged: {{}}."),
            (unfitted, f"Fewer than {least} training rows behind their rate, so the search did not aim at: {{}}."),
        )
        if groups
    ]


def split_sentence(view: View) -> str:
    training, test = (
        cells.count_text(n, view.findings.rounded) for n in (view.findings.training_rows, view.findings.test_rows)
    )
    outcome = f"{view.options.outcome} = {view.result.models[0].about.classes[1]}"
    return f"The outcome is {outcome}. Fitted and chosen on {training} rows, and tested on {test} others."


def own_learner_sentence(view: View) -> str:
    if not view.result.saves_rule_only:
        return ""
    return (
        "The learner is your own, so only the rule is saved. It fits the scores of `result.model`, which is the "
        "average of the folds' models, and not those of a model that you fit again."
    )


def _named(groups: Iterable[GroupKey]) -> str:
    return some_of([cells.group_label(*each) for each in groups])
