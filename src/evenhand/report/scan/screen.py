"""The scan's first screen."""

from collections.abc import Sequence

from evenhand.jobs.scan.result import ScanResult
from evenhand.report.blocks import Block, Bullets, Heading, Item, Paragraph
from evenhand.report.left_out import left_out_sentences
from evenhand.report.scan import tables, wording

_MOST = 5


def scan_screen(result: ScanResult) -> list[Block]:
    figures = result.exact
    subgroups = [wording.subgroup_item(each, rounded=False) for each in figures.subgroups if each.confirmed]
    closing = [
        *left_out_sentences(figures.rows),
        wording.unconfirmed_sentence(result),
        wording.hidden_sentence(result),
        *wording.unused_sentences(result),
        *result.notes,
    ]
    return [
        Paragraph(wording.cohort_sentence(result, figures)),
        Paragraph(wording.rule_sentence(result, figures)),
        *(Paragraph(text, "warning") for text in result.warnings),
        *_listed("Columns that may leak the outcome", list(map(wording.leak_item, result.leaks))),
        *_listed("Subgroups found in one half of the people and confirmed in the other", subgroups),
        *tables.flagged_table(figures, _MOST, "Flagged: the same score means a different risk across these columns"),
        *tables.ranked_table(figures, "tpr", _MOST, "Who is reached (TPR); this differs even under a perfect model"),
        *_listed("Why", list(map(wording.short_gap_item, figures.gaps)), 2 * _MOST),
        *tables.ranked_table(figures, "auc", 3, "Where the ranking differs (AUC)"),
        *_listed("Proxies", list(map(wording.proxy_item, result.proxies))),
        *tables.uneven_blanks(figures, 3, "Missing values that fall unevenly"),
        *(Paragraph(text) for text in closing if text),
        Paragraph(wording.headline(result), "lead"),
    ]


def _listed(title: str, items: Sequence[Item], most: int = _MOST) -> list[Block]:
    more = [Item(f"{len(items) - most:,} more in the report.")] if len(items) > most else []
    return [Heading(title), Bullets([*(Item(item.text, item.lead) for item in items[:most]), *more])] if items else []
