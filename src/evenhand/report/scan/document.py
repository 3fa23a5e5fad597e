"""The scan's report and workbook: the opening page, then the evidence."""

from functools import partial

from evenhand.jobs.scan.result import LISTED, ScannedColumn, ScanResult
from evenhand.report import cells
from evenhand.report.blocks import (
    Block,
    Bullets,
    Chart,
    Document,
    Heading,
    Item,
    Paragraph,
    Row,
    Section,
    Sheet,
    TableBlock,
)
from evenhand.report.left_out import left_out_items, left_out_table
from evenhand.report.scan import plots, tables, wording
from evenhand.report.settings import settings_table

_MOST_ROWS, _MOST_CATEGORIES, _MOST_DETAILED = 10, 30, 6
_ROUNDING = (
    "Counts are rounded to the nearest {} and rates come from the rounded counts, so that no small group can be worked "
    "out by subtraction. result.json has the exact figures."
)
_METHOD = (
    "The score is first recalibrated over all rows, so its scale and any overall error do not matter. A column is "
    "flagged when its categories' outcomes differ from what their scores then imply. Subgroups are searched for in "
    "one half of the people, and all their figures come from the other half. Where the scores are right, each of the "
    "two raises a false alarm in at most 1 scan in 20, however many columns there are. Intervals are 95%. The "
    "findings describe this table and name no cause; the outcomes are taken as they were recorded."
)


def scan_document(result: ScanResult) -> Document:
    figures = result.shared
    left_out = left_out_table(figures.rows)
    sections = [
        *_summary(result),
        Section("Who is reached", _reach(result), new_page=True),
        Section("Differences in performance", _performance(result)),
        Section("The columns that stand out", _details(result)),
        Section("The data itself", _data(result)),
        Section("How to read this", [Paragraph(_METHOD), *left_out, settings_table(result.options)]),
    ]
    subject = ", ".join(result.options.score) or f"a model of {result.options.outcome}"
    subtitle = f"{result.source or 'A table in memory'}, {cells.plural(len(figures.columns), 'column')}"
    return Document(f"Scan of {subject}", subtitle, [each for each in sections if each.blocks])


def scan_sheets(result: ScanResult) -> list[Sheet]:
    figures, everything = result.shared, len(result.shared.columns)
    summary = [
        each for part in _summary(result) if part.blocks for each in (Heading(part.title or "Scan"), *part.blocks)
    ]
    sheets = [
        Sheet("Summary", summary),
        Sheet("Categories", [tables.every_category(figures)]),
        *(Sheet(tables.NAMES[m], tables.ranked_table(figures, m, everything, everything=True)) for m in LISTED),
        Sheet("Why", _gaps(result)),
        Sheet("Proxies", _proxy_table(result)),
        Sheet("Missing", tables.every_blank(figures)),
        Sheet("Left out", left_out_table(figures.rows)),
        Sheet("Settings", [settings_table(result.options)]),
    ]
    return [sheet for sheet in sheets if sheet.blocks]


def _summary(result: ScanResult) -> list[Section]:
    figures = result.shared
    opening = [
        *(Paragraph(text, "warning") for text in result.warnings),
        Paragraph(wording.headline(result), "lead"),
        Paragraph(f"{wording.cohort_sentence(result, figures)} {wording.rule_sentence(result, figures)}"),
        *(Paragraph(note, "note") for note in (*result.notes, _ROUNDING.format(result.rounded_to))),
    ]
    confirmed = [wording.subgroup_item(each, rounded=True) for each in figures.subgroups if each.confirmed]
    subgroups = [
        Bullets(confirmed) if confirmed else Paragraph("None was confirmed."),
        *(Paragraph(text, "note") for text in [wording.unconfirmed_sentence(result)] if text),
    ]
    flagged = tables.flagged_table(figures, _MOST_ROWS)
    meaning = "Across these columns the same score means a different risk. Related columns are often flagged together."
    left_out = [
        *left_out_items(figures.rows),
        *(Item(text) for text in (*wording.unused_sentences(result), wording.hidden_sentence(result)) if text),
    ]
    return [
        Section("", opening),
        Section("Columns that may leak the outcome", _bullets(list(map(wording.leak_item, result.leaks[:30])))),
        Section("Badly served subgroups", subgroups),
        Section("Flagged columns", [Paragraph(meaning), *flagged] if flagged else [Paragraph("None is flagged.")]),
        Section("Whom the rule treats differently", _bullets(list(map(wording.short_gap_item, figures.gaps[:4])))),
        Section("Proxies", _proxies(result)),
        Section("What was left out", _bullets(left_out)),
    ]


def _bullets(items: list[Item]) -> list[Block]:
    return [Bullets(items)] if items else []


def _proxies(result: ScanResult) -> list[Block]:
    if not result.proxies:
        return [Paragraph("To look for proxies, name the protected columns with --protected.")]
    note = "An AUC of 0.5 is chance, and 1 is certainty. Beside each column is its share of what the model learnt."
    return [Bullets(list(map(wording.proxy_item, result.proxies))), Paragraph(note, "note")]


def _proxy_table(result: ScanResult) -> list[Block]:
    rows: list[Row] = [
        [
            each.protected,
            cells.decimal(each.auc.value, 2),
            c.column,
            cells.percent(c.importance, 0),
            cells.decimal(c.association, 2),
        ]
        for each in result.proxies
        for c in each.carriers
    ]
    return [TableBlock("", ["Protected column", "AUC", "Carried by", "Importance", "Cramér's V"], rows)] if rows else []


def _gaps(result: ScanResult) -> list[Block]:
    return _bullets(list(map(wording.gap_item, result.shared.gaps)))


def _reach(result: ScanResult) -> list[Block]:
    figures = result.shared
    caution = (
        "The share of those with the outcome who are selected. At one threshold it differs across any column that "
        "predicts the outcome, even under a perfect model. So this shows whom the rule misses, not that it is wrong."
    )
    table = tables.ranked_table(figures, "tpr", _MOST_ROWS) or [Paragraph("No column differs by more than chance.")]
    drawn = [each for each in figures.ranked("tpr") if each.differences["tpr"].differs][:_MOST_DETAILED]
    caption = "Each category's true positive rate, with its interval. The upright line is that of all rows."
    chart = [Chart("reach", caption, partial(plots.draw_reach, drawn, figures.whole))] if drawn else []
    return [Paragraph(caution), *table, *chart, *([Heading("Why")] if figures.gaps else []), *_gaps(result)]


def _performance(result: ScanResult) -> list[Block]:
    found = [table for metric in LISTED[1:] for table in tables.ranked_table(result.shared, metric, _MOST_DETAILED)]
    caution = (
        "The columns whose categories differ by more than chance, ranked by variance beyond noise. Precision, recall "
        "and F1 are averaged over the two outcomes by their size, so they also move with the outcome rate."
    )
    return [Paragraph(caution), *found] if found else [Paragraph("No column differs by more than chance.")]


def _details(result: ScanResult) -> list[Block]:
    flagged = [each for each in result.shared.columns if each.flagged][:_MOST_DETAILED]
    if not flagged:
        return []
    caption = "The share with the outcome (dot, with its interval) against the share that the scores imply (bar)."
    chart = Chart("calibration", caption, partial(plots.draw_calibration, flagged))
    return [chart, *_category_tables([each for each in flagged if not each.protected])]


def _data(result: ScanResult) -> list[Block]:
    figures = result.shared
    return [
        *_category_tables([each for each in figures.columns if each.protected]),
        *tables.uneven_blanks(figures, _MOST_ROWS, "Missing values that fall unevenly"),
        *(tables.blanks_overall(figures, _MOST_ROWS) or [Paragraph("No scanned column has a missing value.")]),
    ]


def _category_tables(columns: list[ScannedColumn]) -> list[Block]:
    return [table for column in columns for table in tables.category_table(column, _MOST_CATEGORIES)]
