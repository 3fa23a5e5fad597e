"""The audit in sentences, shared by the first screen and the report."""

from evenhand.inference.results import Comparison, Interval, Judgement
from evenhand.inference.verdicts import FAIR_RATIOS
from evenhand.metrics.grouping import group_name
from evenhand.report import cells
from evenhand.report.audit.view import View
from evenhand.report.audit.why import why_sentence
from evenhand.report.blocks import Item
from evenhand.report.left_out import some_of

# For a rate: whom it is a share of, and what happened to that share. Other metrics are given by their label.
_IN_WORDS = {
    "tpr": (" who had the outcome", "were selected"),
    "fnr": (" who had the outcome", "were missed"),
    "fpr": (" who did not have the outcome", "were selected"),
    "tnr": (" who did not have the outcome", "were not selected"),
    "ppv": (" who were selected", "had the outcome"),
    "npv": (" who were not selected", "did not have the outcome"),
    "accuracy": ("", "got the right decision"),
    "base_rate": ("", "had the outcome"),
    "selection_rate": ("", "were selected"),
    "favourable_rate": ("", "got the favourable result"),
}


def metric_title(view: View, name: str) -> str:
    label = view.metrics[name].label
    if name not in _IN_WORDS:
        return label
    among, happened = _IN_WORDS[name]
    return f"{label}: of {'those' + among if among else 'all ' + view.unit}, the share who {happened}"


def cohort_sentence(view: View) -> str:
    whole, options, classes = view.evaluation.whole, view.result.options, view.result.setting.classes
    if whole.n is None or whole.people is None:
        return f"The table has fewer than {options.min_group} people, so it gets no figures."
    size = f"{cells.count_text(whole.n, view.rounded)} rows"
    size += f" from {cells.count_text(whole.people, view.rounded)} people" if options.cluster else ""
    size += f", weighted by {options.weight}" if options.weight else ""
    size = size[0].upper() + size[1:]
    if len(classes) > 2:
        return f"{size}. The outcome {options.outcome} has {len(classes)} classes: {some_of(list(classes))}."
    if options.outcome is None:
        return f"{size}, with no outcomes: only selection rates can be compared."
    share = cells.percent_text(whole.metrics["base_rate"].value) + (" by weight" if options.weight else "")
    positives = f"{cells.count_text(whole.among['tpr'], view.rounded)} ({share})" if "tpr" in whole.among else share
    return f"{size}; {positives} had the outcome, {options.outcome} = {classes[1]}."


def rule_sentence(view: View) -> str:
    rule, options, setting = view.result.rule, view.result.options, view.result.setting
    threshold = cells.exact_text(rule.threshold or 0)
    cut = f"{options.score[0] if len(options.score) == 1 else 'the score'} >= {threshold}"
    if len(setting.classes) > 2:
        cut = f"the likeliest class other than the commonest, if its score is at least {threshold}"
    selected = options.selected or setting.classes[1]
    selected = selected if isinstance(selected, str) else " or ".join(selected)
    return {
        "given": f"Rule: select {cut}.",
        "capacity": f"Rule: select the top {100 * (rule.capacity or 0):g}% at most, which is {cut}.",
        "youden": f"Rule: select {cut}. No --threshold or --capacity was given, so this is Youden's threshold; "
        "it was chosen on these rows, which flatters the figures.",
        "likeliest": "Rule: each row gets its likeliest class.",
        "decision": f"Rule: the decisions in {options.decision}"
        + ("." if len(setting.classes) > 2 else f", where selected means predicting {selected}."),
        "none": "There are no predictions, so the outcomes themselves are compared.",
    }[rule.source]


def performance_sentence(view: View) -> str:
    metrics, setting = view.evaluation.whole.metrics, view.result.setting
    value = {name: interval.value for name, interval in metrics.items() if interval.value is not None}
    parts = []
    if "selection_rate" in value:
        reach = f", and reaches {100 * value['tpr']:.0f} of 100 with the outcome" if "tpr" in value else ""
        parts.append(f"It selects {cells.percent_text(value['selection_rate'])} of all{reach}.")
    elif "accuracy" in value:
        parts.append(f"Accuracy {cells.percent_text(value['accuracy'])}.")
    if "auc" in value:
        parts.append(f"AUC {value['auc']:.2f}.")
    if len(setting.classes) == 2:
        what = "Being selected" if setting.decisions else "Having the outcome"
        parts.append(f"{what} is taken to be {'good' if setting.selection_is_favourable else 'bad'} for the person.")
    return " ".join(parts)


def headline(view: View) -> str:
    gaps, unclear = view.with_verdict("gap"), view.with_verdict("unclear")
    left = f" Of {len(view.judged):,} comparisons, {len(unclear):,} cannot be judged." if unclear else ""
    if gaps:
        against = [cells.group_label(c.attributes, c.values) for c, judgement in gaps if judgement.worse_off]
        whom = f" Worse off than the reference group: {some_of(list(dict.fromkeys(against)), 4)}." if against else ""
        return f"{cells.plural(len(gaps), 'gap')} found.{whom}{left}"
    if not view.judged:
        return "No two groups are large enough to compare."
    if view.result.verdict == "ok":
        return "No gap: every group that is large enough to judge is within the tolerance of its reference group."
    return f"No gap was found, but that does not show that there is none.{left}"


def contrast(view: View, comparison: Comparison, judgement: Judgement) -> str:
    return cells.contrast_text(judgement.shown, judgement.basis, view.is_share(comparison.metric))


def remark(view: View, comparison: Comparison, judgement: Judgement) -> str:
    """The few words that go beside a verdict."""
    if judgement.reason:
        return judgement.reason
    if judgement.verdict == "gap":
        side = {True: "worse off", False: "better off", None: ""}[judgement.worse_off]
        affected = _affected(view, comparison, judgement)
        if affected and comparison.metric in _IN_WORDS:
            affected = f"{affected.removesuffix(view.unit)}{_IN_WORDS[comparison.metric][1].removeprefix('were ')}"
        return ": ".join(filter(None, [side, affected]))
    if judgement.verdict == "ok":
        return ""
    among = view.group(comparison.attributes, comparison.values).among.get(comparison.metric)
    size = "" if among is None else f"{cells.count_text(among, view.rounded)} {view.unit}; "
    if judgement.detectable is None:
        return f"{size}too few to detect any gap"
    smallest = (
        f"{100 * judgement.detectable:.0f} points"
        if view.is_share(comparison.metric)
        else f"{judgement.detectable:.2f}"
    )
    return f"{size}could miss a gap under {smallest}"


def finding(view: View, comparison: Comparison, judgement: Judgement) -> Item:
    """A gap, in people."""
    name, reference = comparison.metric, group_name(comparison.reference)
    own, theirs = (
        view.group(comparison.attributes, values).metrics.get(name, Interval()).value
        for values in (comparison.values, comparison.reference)
    )
    side = {True: ": worse off", False: ": better off", None: ": differs"}[judgement.worse_off]
    label = view.metrics[name].label
    if own is None or theirs is None:
        text = f"{label} differs from that of {reference}, but there are {judgement.reason}."
    elif name in _IN_WORDS:
        among, happened = _IN_WORDS[name]
        text = f"Of 100 {view.unit}{among}, {100 * own:.0f} {happened}, against {100 * theirs:.0f} for {reference}."
        text += (
            f" That is {_affected(view, comparison, judgement)} than at that rate." if judgement.rows_affected else ""
        )
    else:
        own_text, their_text = (cells.percent_text(v) if view.is_share(name) else f"{v:.3f}" for v in (own, theirs))
        text = f"{label} is {own_text}, against {their_text} for {reference}."
    lead = f"{cells.group_label(comparison.attributes, comparison.values)}{side}."
    return Item(text, lead, f"{label}: {contrast(view, comparison, judgement)}. {why_sentence(view, comparison)}")


def verdict_key(view: View) -> list[Item]:
    bases = set(view.result.criteria.judged.values())
    limits = [f"{100 * view.result.criteria.tolerance:g} points"] if "difference" in bases else []
    limits += [f"a ratio of {FAIR_RATIOS[0]} to {FAIR_RATIOS[1]}"] if "ratio" in bases else []
    return [
        Item(
            "The group differs from its reference by more than chance explains, allowing for the number of "
            f"comparisons, and the estimate is beyond the tolerance ({'; '.join(limits)}). The interval is 95%.",
            "GAP.",
        ),
        Item("The 90% interval, which is the one shown, lies within the tolerance.", "OK."),
        Item(
            "Neither can be said. Where the 95% interval alone would suggest a gap, the interval shown is widened "
            "for the number of comparisons.",
            "UNCLEAR.",
        ),
    ]


def _affected(view: View, comparison: Comparison, judgement: Judgement) -> str:
    if not judgement.rows_affected:
        return ""
    direction = "more" if (comparison.difference.value or 0) > 0 else "fewer"
    return f"about {judgement.rows_affected:,} {direction} {view.unit}"
