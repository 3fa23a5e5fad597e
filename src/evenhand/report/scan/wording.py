"""The scan in sentences, shared by the first screen and the report."""

from evenhand.core.errors import in_words
from evenhand.jobs.scan.result import Category, Proxies, ReachGap, ScanFigures, ScanResult, Subgroup
from evenhand.learn.leaks import Leak
from evenhand.metrics.grouping import group_name
from evenhand.report import cells
from evenhand.report.blocks import Item
from evenhand.report.left_out import some_of
from evenhand.report.reasons import main_reason, reasons_text

STRONG_PROXY, WEAK_PROXY = 0.8, 0.6
_LEAST_IMPORTANCE = 0.05
_STAND_IN = "That is the scan's own model, which has no protected column unless --features names it."
FAULTS = {
    "underestimated": "risk underestimated",
    "overestimated": "risk overestimated",
    "poorly_ranked": "poorly ranked",
}


def label(category: Category) -> str:
    return group_name((category.value,))


def headline(result: ScanResult) -> str:
    figures = result.exact
    confirmed, flagged = (
        sum(each.confirmed for each in figures.subgroups),
        [c.column for c in figures.columns if c.flagged],
    )
    tested = cells.plural(sum(each.p_value is not None for each in figures.columns), "tested column")
    parts = [
        f"{cells.plural(confirmed, 'badly served subgroup')} confirmed." if confirmed else "No subgroup was confirmed.",
        f"The score is miscalibrated across {len(flagged):,} of {tested}: {some_of(flagged, 4)}."
        if flagged
        else f"Of {tested}, none is flagged.",
        "" if confirmed or flagged else "A scan can miss small groups and slight faults.",
        _STAND_IN if result.folds and (confirmed or flagged) else "",
    ]
    if strong := [each.protected for each in result.proxies if (each.auc.low or 0) >= STRONG_PROXY]:
        parts.append(f"Other columns give away {some_of(strong, 4)}.")
    if result.leaks:
        parts.append(f"{cells.plural(len(result.leaks), 'column')} may leak the outcome.")
    return " ".join(filter(None, parts))


def cohort_sentence(result: ScanResult, figures: ScanFigures) -> str:
    whole, options, rounded = figures.whole, result.options, figures is result.shared
    size = f"{cells.count_text(whole.n or 0, rounded)} rows"
    size += f" from {cells.count_text(whole.people or 0, rounded)} people" if whole.people != whole.n else ""
    size += f", weighted by {options.weight}" if options.weight else ""
    share = cells.percent_text(whole.metric("base_rate"))
    scores = (
        f"No --score was given, so these are the scores of boosted trees, out of {result.folds} folds"
        if result.folds
        else f"The score is {', '.join(options.score)}"
    )
    area = "" if (auc := whole.metric("auc")) is None else f" (AUC {auc:.2f})"
    return (
        f"{size[0].upper()}{size[1:]}; {share} had the outcome, {options.outcome} = {result.positive}. {scores}{area}."
    )


def rule_sentence(result: ScanResult, figures: ScanFigures) -> str:
    rule, whole = result.rule, figures.whole
    chosen = {"capacity": ", to fit the capacity", "youden": ", Youden's threshold (set --threshold or --capacity)"}
    return (
        f"Selected means a score of at least {rule.threshold:.6g}{chosen.get(rule.source, '')}. That is "
        f"{cells.percent_text(whole.metric('selection_rate'))} of all, and {cells.percent_text(whole.metric('tpr'))} "
        "of those with the outcome."
    )


def subgroup_item(subgroup: Subgroup, rounded: bool) -> Item:
    found, fault = subgroup.figures, subgroup.fault or ""
    name, unit = ("auc", "{:.2f}") if fault == "poorly_ranked" else ("base_rate", "{:.1%}")
    implied = subgroup.expected_auc if fault == "poorly_ranked" else found.expected_rate
    if (interval := found.metrics[name]).value is None or implied is None:
        text = "Too few rows to show figures once they are rounded."
    else:
        value, low, high, expected = (unit.format(each or 0) for each in (*interval, implied))
        seen = (
            f"Its AUC is {value} ({low} to {high})" if name == "auc" else f"{value} ({low} to {high}) had the outcome"
        )
        text = f"{seen}, where the scores imply {expected}."
    detail = f"In the confirming half: {cells.count_text(found.people or 0, rounded)} people"
    detail += f", {cells.percent_text(found.share)} of its rows."
    if (tpr := found.metric("tpr")) is not None:
        detail += f" Of 100 with the outcome, {100 * tpr:.0f} were selected."
    if subgroup.merged:
        detail += f" It stands for {cells.plural(subgroup.merged, 'similar rule')} too."
    return Item(text, f"{found.value}: {FAULTS[fault]}.", detail)


def unconfirmed_sentence(result: ScanResult) -> str:
    hidden = sum(each.figures.hidden for each in result.exact.subgroups)
    failed = sum(not each.confirmed for each in result.exact.subgroups) - hidden
    parts = [
        f"{cells.plural(failed, 'rule')} found in one half did not hold in the other." if failed else "",
        f"{cells.plural(hidden, 'rule')} had fewer than {result.options.min_group} people to test." if hidden else "",
    ]
    return " ".join(filter(None, parts))


def gap_item(gap: ReachGap) -> Item:
    lead = f"{gap.column} {group_name((gap.value,))}."
    if gap.tpr is None or gap.tpr_against is None:
        return Item(f"Differs from {gap.against}, with too few rows to show once they are rounded.", lead)
    text = (
        f"Selects {100 * gap.tpr:.0f} of 100 with the outcome, against {100 * gap.tpr_against:.0f} for {gap.against}."
    )
    return Item(text, lead, reasons_text(gap.why, in_points=True))


def short_gap_item(gap: ReachGap) -> Item:
    item = gap_item(gap)
    return Item(f"{item.text} Mainly: {main_reason(gap.why)}.", item.lead)


def proxy_item(proxies: Proxies) -> Item:
    value, low, high = proxies.auc
    if value is None or low is None or high is None:
        return Item(f"Not measured: {proxies.reason or 'a group has too few held-out rows'}.", f"{proxies.protected}.")
    how = "well" if value >= STRONG_PROXY else "in part" if value >= WEAK_PROXY else "only slightly"
    how = "no better than chance" if low <= 0.5 else how
    text = f"The other columns predict it {how}: AUC {value:.2f} ({low:.2f} to {high:.2f})."
    main = (each for each in proxies.carriers[:4] if each.importance >= _LEAST_IMPORTANCE)
    if carriers := [f"{each.column} ({each.importance:.0%})" for each in main]:
        text += f" Carried by {in_words(carriers)}."
    return Item(text, f"{proxies.protected}.")


def leak_item(leak: Leak) -> Item:
    seen = {
        "copy": "It is the outcome under another name.",
        "predicts": f"Alone, it predicts the outcome with an AUC of {leak.auc or 0:.2f}.",
        "never": f"Where it is {leak.value}, the outcome never occurs.",
        "always": f"Where it is {leak.value}, the outcome always occurs.",
    }[leak.sign]
    then = (
        "It was left out; --features can keep it."
        if leak.left_out
        else "If it is known only afterwards, add it to --drop."
    )
    return Item(f"{seen} {then}", f"{leak.column}.")


def hidden_sentence(result: ScanResult) -> str:
    columns = (column for column in result.exact.columns if column.protected)
    names = [f"{column.column} {label(each)}" for column in columns for each in column.categories if each.hidden]
    return f"Fewer than {result.options.min_group} people, so not shown or tested: {some_of(names)}." if names else ""


def unused_sentences(result: ScanResult) -> list[str]:
    reasons = dict.fromkeys(each.reason for each in result.unused)
    return [
        f"Not scanned ({reason}): {some_of([each.name for each in result.unused if each.reason == reason], 12)}."
        for reason in reasons
    ]
