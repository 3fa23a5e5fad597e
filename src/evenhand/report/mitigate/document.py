"""A mitigation's report: the opening page, then the front, the groups, and the rule."""

from functools import partial

from evenhand.core.errors import in_words
from evenhand.jobs.mitigate.result import MitigateResult
from evenhand.report.blocks import Block, Bullets, Chart, Document, Item, Paragraph, Section
from evenhand.report.left_out import left_out_table
from evenhand.report.mitigate import plots, tables, wording
from evenhand.report.mitigate.summary import summary_sections
from evenhand.report.mitigate.view import View
from evenhand.report.networks.sections import network_section
from evenhand.report.settings import settings_table
from evenhand.store.model import Model

_MOST_ROWS = 60
_MOST_DRAWN = 30


def mitigate_document(result: MitigateResult) -> Document:
    view, options = View(result, result.shared), result.options
    return Document(
        f"Search for a fairer model of {options.outcome}",
        f"{result.source or 'A table in memory'}, by {', '.join(options.protected)}",
        [
            *summary_sections(view),
            Section("The front", _front_blocks(view), new_page=True),
            Section("Group by group", _group_blocks(view), new_page=True),
            *map(network_section, result.networks),
            Section("How to read this", _method_blocks(view)),
        ],
    )


def _front_blocks(view: View) -> list[Block]:
    caption = (
        "Every candidate on the validation rows. The green band meets the goal. Large points are the front: no other "
        "candidate is both better and fairer."
    )
    caption += " The choice lies inside the band by its sampling error." * view.chosen.holds
    listed = [*view.references, view.unmitigated, *(each for each in view.front if each is not view.unmitigated)]
    how = (
        f"A candidate holds if it meets the goal on the validation rows with {100 * view.options.confidence:g}% "
        "confidence. Fairness is that of the worst protected column. The saved model holds the whole front: to use "
        "another point, give its name to predict --candidate. Test figures played no part in the choice, and a point "
        "picked with them in view is an estimate only."
    )
    return [
        Chart("front", caption, partial(plots.draw_front, view)),
        tables.candidate_table(view, "", listed, intervals=True),
        Paragraph(how, "note"),
        Bullets([Item(summary, f"{name}.") for name, summary in view.result.remedies.items()]),
    ]


def _group_blocks(view: View) -> list[Block]:
    shown = [group for group in view.findings.after.groups[1:] if not group.hidden][:_MOST_DRAWN]
    caption = "Each group on the test rows, with its 95% interval."
    return [
        tables.start_table(view, _MOST_ROWS),
        *([Chart("groups", caption, partial(plots.draw_rates, view, shown))] if shown else []),
        *(tables.rate_table(view, name, _MOST_ROWS) for name in dict.fromkeys([*view.metrics, "selection_rate"])),
    ]


def _method_blocks(view: View) -> list[Block]:
    options, confidence = view.options, f"{100 * view.options.confidence:g}%"
    statuses = [
        Item(f"On the test rows every pair of groups passes a one-sided {confidence} bound.", "Confirmed."),
        Item("No candidate met the goal, or the test rows show that the chosen one fails.", "Not met."),
        Item("The test rows show neither, or the candidate was picked by hand.", "Estimate only."),
    ]
    uses = [Item(text, f"Attribute use: {use}.") for use, text in wording.USES.items()]
    scores = "Rules were fitted to the given scores of the training rows."
    if not options.score:
        scores = (
            f"Each training row was scored by a model that learnt from the other {options.folds - 1} of "
            f"{options.folds} folds, and rules were fitted to those scores. The saved model is the folds' average."
        )
    if view.result.networks:
        scores += " A network learnt from a part of the training rows, and its rules were fitted to the rest."
    method = (
        f"{scores} A largest gap is biased upward by noise, most of all with small groups. Its interval runs from the "
        f"bound that could show a failure to the one-sided {confidence} bound that could confirm the goal. Other "
        "intervals are 95%. All this holds for new rows that are like these, with outcomes as they were recorded. "
        f"The rule is in model/rule.txt, and needs {_needs(view.result.models[0])}."
    )
    inferred = [Paragraph(text)] if (text := wording.inference_sentence(view)) else []
    left_out = left_out_table(view.findings.rows)
    return [Bullets(statuses), Bullets(uses), *inferred, Paragraph(method), *left_out, settings_table(options)]


def _needs(model: Model) -> str:
    events = ["a table of events (--events)"] if model.reads_events else []
    return in_words([*model.columns(), *events]) or "only a score"
