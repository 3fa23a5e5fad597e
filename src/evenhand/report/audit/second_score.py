"""The audited rule beside other scores that select as many, and what each does to the gaps."""

from collections.abc import Iterator, Sequence

from evenhand.core.errors import in_words
from evenhand.inference.results import Interval
from evenhand.jobs.audit.compare import GapChange, Paired, PairedGroup, SecondScore, Selection
from evenhand.jobs.audit.result import RuleAudit
from evenhand.metrics.definitions import lower_first
from evenhand.metrics.grouping import group_name
from evenhand.report import cells
from evenhand.report.audit.view import AuditView
from evenhand.report.blocks import Block, Bullets, Cell, Heading, Item, Paragraph, TableBlock
from evenhand.report.left_out import some_of
from evenhand.report.records import Record, plain
from evenhand.report.tables import DECIMAL, FLAG, LIST, SIGNIFICANT, TEXT, DataTable, who

_MOST_ROWS = 60
_NOTE = "Differences are the first minus the second, with 95% intervals that allow for the people being the same."
_GAPS_NOTE = (
    "A gap is the group's figure less the other's, and a change is the second gap less the first. Intervals allow for "
    "the people being the same, and for the number of gaps and scores. A gap is narrowed only if it is surely smaller, "
    "whichever group it favours."
)
_LEVELS_DOWN = "mostly by serving the better-off group worse"


def second_score_record(second: SecondScore) -> Record:
    first, *others = (
        plain(rule) | {"groups": [{**plain(group), "hidden": not group.metrics} for group in rule.groups]}
        for rule in second.by_rule
    )
    names = ("metric", "attributes", "values", "against", "threshold", "scope")
    gaps = [{name: getattr(gap.finding, name) for name in names} | gap._asdict() for gap in second.gaps]
    return {
        "column": second.column,
        "rows_without": second.rows_without,
        **first,
        **({"other_rules": others} if others else {}),
        "gaps": plain([{key: value for key, value in gap.items() if key != "finding"} for gap in gaps]),
    }


def second_score_table(view: AuditView) -> DataTable:
    def under(audit: RuleAudit) -> DataTable:
        rows = [
            (*who(group.attributes, group.values), name, paired.first, paired.second, *paired.difference, second.column)
            for second in view.result.second_scores
            for own, selection in zip(view.result.by_rule, second.by_rule, strict=False)
            if own is audit
            for group in selection.groups
            for name, paired in group.metrics.items()
        ]
        kinds = {"protected group metric": TEXT, "first second difference low high": DECIMAL, "second_score": TEXT}
        return DataTable(kinds, rows, _NOTE)

    return view.by_rule(under)


def compared_gaps_table(view: AuditView) -> DataTable:
    printed = {audit.rule.threshold: audit.printed_threshold for audit in view.result.by_rule}
    rows = [
        (
            *(second.column, f.metric, *who(*f.key), _against(gap), list(f.attributes), list(f.values)),
            *(None if f.against is None else list(f.against), printed.get(f.threshold), f.scope, gap.verdict),
            *(gap.first, *gap.second, *gap.change, gap.levels_down, gap.remains, gap.is_new),
        )
        for second in view.result.second_scores
        for gap in second.gaps
        for f in [gap.finding]
    ]
    kinds = {
        "second_score metric protected group against_group": TEXT,
        "attributes values against": LIST,
        "threshold": SIGNIFICANT,
        "scope verdict": TEXT,
        "first second second_low second_high change change_low change_high": DECIMAL,
        "levels_down remains is_new": FLAG,
    }
    return DataTable(kinds, rows, _GAPS_NOTE)


def second_score_summary(view: AuditView) -> list[Block]:
    """Return a few sentences on each second score, for the first page and the screen."""
    items = [
        Item(" ".join(_sentences(view, second)), f"{view.options.label_of(second.column)}.")
        for second in view.result.second_scores
    ]
    return [Heading("Other scores, selecting as many"), Bullets(items)] if items else []


def second_score_sections(view: AuditView) -> dict[str, list[Block]]:
    return {
        f"Compared with {view.options.label_of(second.column)}": list(_section(view, second))
        for second in view.result.second_scores
    }


def _sentences(view: AuditView, second: SecondScore) -> Iterator[str]:
    name, rows = view.options.label_of(second.column), view.result.rows.used
    if not (second.by_rule and (whole := second.by_rule[0].groups[0].metrics)):
        yield f"Too few people have {name} to compare it."
        return
    if second.is_reversed:
        yield f"Warning: {name} does worse than chance. If its low values mean high risk, reverse it."
    if 2 * second.rows_without > rows:
        yield f"Warning: it is mostly blank. Only {rows - second.rows_without:,} of {rows:,} rows are compared."
    if (reach := whole["tpr"]).first is not None and reach.second is not None:
        rule = f"At {view.rule_name(view.result.by_rule[0])}, it" if view.words.thresholds else "It"
        sure = "not chance" if second.by_rule[0].groups[0].reaches_more else "perhaps by chance"
        yield (
            f"{rule} reaches {100 * reach.second:.0f} of 100 with the outcome, against {100 * reach.first:.0f} for "
            f"{view.subject}: {sure}."
        )
    clauses = [*_gap_clauses(view, second.gaps), *["it opens a gap that this copy cannot show"] * second.omits_a_gap]
    if clauses:
        yield f"{cells.upper_first('; '.join(clauses))}."


def _gap_clauses(view: AuditView, gaps: Sequence[GapChange]) -> Iterator[str]:
    def named(own: list[GapChange]) -> str:
        return some_of([cells.group_label(*key) for key in view.words.by_group([gap.finding for gap in own])], 2)

    known, parts = [gap for gap in gaps if not gap.is_new], []
    for verdict in ("widens", "reverses", "narrows"):
        if own := [gap for gap in known if gap.verdict == verdict]:
            down = sum(gap.levels_down for gap in own)
            how = f"; {f'{down} ' * (down < len(own))}{_LEVELS_DOWN}" * bool(down)
            parts.append(f"{verdict} {len(own)} ({named(own)}{how})")
    unclear = [gap.change.value is None for gap in known if gap.verdict == "unclear"]
    counts = {"told apart": unclear.count(False), "measured": unclear.count(True)}
    parts += [f"cannot be {verb} on {count}" for verb, count in counts.items() if count]
    if known:
        yield f"of {cells.plural(len(known), 'gap')}, it {in_words(parts)}"
    if opened := [gap for gap in gaps if gap.verdict == "opens"]:
        yield f"it opens {cells.plural(len(opened), 'new gap')} ({named(opened)})"
    if shared := [gap for gap in gaps if gap.is_new and gap.verdict != "opens"]:
        yield f"it has {cells.plural(len(shared), 'gap')} that {view.subject} may have too ({named(shared)})"


def _section(view: AuditView, second: SecondScore) -> Iterator[Block]:
    name = view.options.label_of(second.column)
    if second.rows_without:
        yield Paragraph(
            f"{second.rows_without:,} rows are left out of both sides of this comparison: those that lack a score, "
            "and any that it takes to hide them. So this copy does not compare combinations of columns.",
            "note",
        )
    if any(0 < selection.tied_share < 1 for selection in second.by_rule):
        yield Paragraph(f"The cut falls among people tied on {name}, who each count as selected in part.", "note")
    if rows := [_gap_row(view, gap) for gap in second.gaps[:_MOST_ROWS]]:
        header = ["", "against", "gap in", view.subject, name, "change", "verdict"]
        yield TableBlock(f"What {name} does to each gap", header, rows, _GAPS_NOTE + _more(second.gaps))
    for audit, selection in zip(view.result.by_rule, second.by_rule, strict=False):
        rule = f", at {view.rule_name(audit)}" if view.words.thresholds else ""
        for metric in selection.groups[0].metrics:
            if metric != "auc" or selection is second.by_rule[0]:
                yield _group_table(view, selection, name, metric, rule)


def _gap_row(view: AuditView, gap: GapChange) -> list[str | Cell]:
    finding, metric = gap.finding, view.metrics[gap.finding.metric]
    where = " if selected" * (finding.scope == "selected")
    if view.words.thresholds and finding.threshold is not None:
        where += f", at {view.words.thresholds[finding.threshold]}"
    verdict = "cannot be measured" if gap.change.value is None else gap.verdict.replace("unclear", "cannot tell")
    if gap.verdict == "narrows":
        verdict += f", {_LEVELS_DOWN}" * gap.levels_down + "; a gap remains" * gap.remains
    verdict += "; found under the second score alone" * (gap.is_new and gap.verdict != "opens")
    figures = (Interval(gap.first), gap.second, gap.change)
    return [
        *(cells.group_label(*finding.key), _against(gap), lower_first(metric.label) + where),
        *(cells.contrast_text(figure, "difference", metric.scale == "share") for figure in figures),
        verdict,
    ]


def _group_table(view: AuditView, selection: Selection, name: str, metric: str, rule: str) -> TableBlock:
    groups, is_share = [group for group in selection.groups if group.metrics], metric != "auc"
    ahead = {"first": view.subject, "second": name, None: "cannot tell"}

    def row(group: PairedGroup, paired: Paired) -> list[str | Cell]:
        return [
            cells.group_label(group.attributes, group.values),
            *map(cells.percent if is_share else cells.decimal, (paired.first, paired.second)),
            Cell(cells.contrast_text(paired.difference, "difference", is_share), mark="unbroken"),
            *[ahead[group.reaches_more]] * (metric == "tpr"),
        ]

    header = ["", view.subject, name, "difference", *["reaches more"] * (metric == "tpr")]
    rows = [row(group, group.metrics[metric]) for group in groups[:_MOST_ROWS]]
    return TableBlock(view.metrics[metric].label + rule * is_share, header, rows, _NOTE + _more(groups))


def _against(gap: GapChange) -> str:
    return "the ideal" if gap.finding.against is None else group_name(gap.finding.against)


def _more(rows: Sequence[object]) -> str:
    return f" {len(rows) - _MOST_ROWS:,} more are in the workbook." * (len(rows) > _MOST_ROWS)
