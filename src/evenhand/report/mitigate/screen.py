"""A mitigation's first screen."""

from evenhand.jobs.mitigate.result import CandidateResult, MitigateResult
from evenhand.report.blocks import Block, Paragraph
from evenhand.report.left_out import left_out_sentences
from evenhand.report.mitigate import tables, wording
from evenhand.report.mitigate.view import View

_MOST_CANDIDATES = 7
_MOST_GROUPS = 12


def mitigate_screen(result: MitigateResult) -> list[Block]:
    view = View(result, result.exact)
    closing = [
        *left_out_sentences(result.exact.rows),
        *result.notes,
        *wording.unjudged_sentences(view),
        wording.chosen_sentence(view),
        wording.inference_sentence(view) if view.chosen.attribute_use == "inferred" else "",
        wording.own_learner_sentence(view),
        wording.choice_sentence(view),
        wording.effect_sentence(view),
    ]
    return [
        Paragraph(wording.split_sentence(view)),
        Paragraph(wording.goal_sentence(view)),
        tables.candidate_table(view, "The front, on the validation rows and then on the test rows", _few(view)),
        *([] if view.changes_nothing else [tables.change_table(view, _MOST_GROUPS)]),
        *(Paragraph(text) for text in closing if text),
        *(Paragraph(text, "warning") for text in (*result.warnings, *wording.levelling_sentences(view))),
        Paragraph(f"{wording.headline(view)} {wording.rows_sentence(view)}".strip(), "lead"),
    ]


def check_screen(result: MitigateResult) -> list[Block]:
    opening = {
        "confirmed": "Check passed.",
        "not_met": "Check failed: the goal is not met.",
        "estimate_only": "Check cannot tell.",
    }[result.verdict.status]
    return [Paragraph(" ".join([opening, *wording.unjudged_sentences(View(result, result.exact))]))]


def _few(view: View) -> list[CandidateResult]:
    """The unmitigated and the chosen, among others that are spread evenly along the front."""
    front = view.front
    spread = {round(step * (len(front) - 1) / (_MOST_CANDIDATES - 1)) for step in range(_MOST_CANDIDATES)}
    shown = [each for index, each in enumerate(front) if index in spread or each is view.chosen]
    return [view.unmitigated, *(each for each in shown if each is not view.unmitigated)]
