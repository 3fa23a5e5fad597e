"""The opening page: what was asked, what was chosen, what it does to whom, and how sure that is."""

from evenhand.report.blocks import Block, Bullets, Item, Paragraph, Section
from evenhand.report.left_out import ROUNDING_NOTE, left_out_items
from evenhand.report.mitigate import tables, wording
from evenhand.report.mitigate.view import View

_MOST_GROUPS = 16


def summary_sections(view: View) -> list[Section]:
    opening: list[Block] = [
        *(Paragraph(text, "warning") for text in view.result.warnings),
        Paragraph(wording.headline(view), "lead"),
        Paragraph(f"{wording.goal_sentence(view)} {wording.effect_sentence(view)}"),
        *(Paragraph(text, "warning") for text in wording.levelling_sentences(view)),
    ]
    inferred = wording.inference_sentence(view) if view.chosen.attribute_use == "inferred" else ""
    about = [f"{wording.chosen_sentence(view)} {inferred}", wording.own_learner_sentence(view)]
    sure = [wording.choice_sentence(view), wording.rows_sentence(view), *wording.unjudged_sentences(view)]
    rows = [Item(wording.split_sentence(view)), *left_out_items(view.findings.rows), *map(Item, view.result.notes)]
    changes = [] if view.changes_nothing else [tables.change_table(view, _MOST_GROUPS)]
    rule = tables.rule_blocks(view, _MOST_GROUPS)
    return [
        Section("", opening),
        Section("The model", [*(Paragraph(text.strip()) for text in about if text), *changes, *rule]),
        Section("How sure this is", [Bullets([Item(text) for text in sure if text] or [Item(wording.headline(view))])]),
        Section("The rows", [Bullets(rows), *[Paragraph(ROUNDING_NOTE, "note")] * view.findings.rounded]),
    ]
