"""The tables of the comparison with other toolkits."""

from collections import defaultdict

import numpy as np
import polars as pl

from benchmarks.mitigate.log import print_table

SETTING = ("cohort", "groups", "goal", "limit", "use")
# Test rows resolve a goal if they would fail a rule with no gap at all no more often than this.
MOST_CHANCE_MISSES = 0.1
_LEVELS = np.linspace(0, 0.4, 161)


def along_front(front):
    """The test gap and objective of what a user would take at each validation gap. No test figure decides that."""
    gap, objective, *tested = np.array(front).T
    picks = [np.where(gap <= max(level, gap.min()), objective, -1).argmax() for level in _LEVELS]
    return np.array(tested)[:, picks]


def lead_at_same_gap(fronts, theirs):
    """For each split, our objective less theirs, at the point of our front whose mean test gap is theirs.

    `None` where their mean gap is below all of ours. Above all of ours, the nearest point stands in.
    """
    gap, objective = np.moveaxis([along_front(fronts[each["seed"]]) for each in theirs], 1, 0)
    # The last level at which our mean gap is no larger than theirs, and the part of a step that is left.
    mean, target = gap.mean(axis=0), np.mean([each["gap"] for each in theirs])
    if not (within := np.flatnonzero(mean <= target)).size:
        return None
    at, after = within[-1], min(within[-1] + 1, len(mean) - 1)
    part = (target - mean[at]) / (mean[after] - mean[at]) if after > at else 0
    return (1 - part) * objective[:, at] + part * objective[:, after] - [each["objective"] for each in theirs]


def settings_of(records):
    runs, fronts = defaultdict(lambda: defaultdict(list)), defaultdict(lambda: defaultdict(list))
    for each in records:
        runs[tuple(each[name] for name in SETTING)][each["toolkit"]].append(each)
        fronts[tuple(each[name] for name in SETTING if name != "limit")][each["seed"]] += each.get("front", [])
    for setting, by_toolkit in runs.items():
        about, ours = dict(zip(SETTING, setting, strict=True)), by_toolkit["evenhand"]
        about["resolved"] = np.mean([each["chance_miss"] for each in ours]) <= MOST_CHANCE_MISSES
        for toolkit, own in by_toolkit.items():
            lead = None if own is ours else lead_at_same_gap(fronts[(*setting[:3], setting[4])], own)
            yield about | {
                "toolkit": toolkit,
                "runs": len(own),
                "misses": sum(each["gap"] > each["limit"] for each in own),
                "gap": np.mean([each["gap"] for each in own]),
                "objective": np.mean([each["objective"] for each in own]),
                "lead": None if lead is None else lead.mean(),
                "error": None if lead is None or len(lead) < 2 else lead.std(ddof=1) / np.sqrt(len(lead)),
            }


def print_standings(records):
    rows = pl.DataFrame(list(settings_of(records)), infer_schema_length=None)
    print("Every setting. The lead is evenhand's balanced accuracy less the toolkit's, at the same mean test gap.\n")
    print_table(rows)
    who = pl.format("{}, {}", "toolkit", "use").alias("who")
    missed = (pl.col("misses").sum() / pl.col("runs").sum()).round(2)
    for title, kept, value in (
        ("Share of runs that miss, where the test rows resolve the goal", rows.filter("resolved"), missed),
        ("Share of runs that miss, elsewhere", rows.filter(~pl.col("resolved")), missed),
        ("Mean lead at the same gap", rows.filter(pl.col("toolkit") != "evenhand"), pl.col("lead").mean()),
    ):
        print(f"{title}\n")
        kept = pl.concat([kept, kept.with_columns(cohort=pl.lit("all"), groups=pl.lit(""))])
        table = kept.group_by("cohort", "groups", who, maintain_order=True).agg(value=value)
        print_table(table.pivot("who", index=["cohort", "groups"], values="value"))
    lead, error = pl.col("lead"), pl.col("error")
    counts = {
        "settings": pl.len(),
        "gap out of our reach": lead.is_null().sum(),
        "ahead": (lead >= 0).sum(),
        "behind": (lead < 0).sum(),
        "behind by two standard errors": (lead < -2 * error).sum(),
        "behind by over 0.003": (lead < -0.003).sum(),
        "least lead": lead.min(),
    }
    print_table(rows.filter(pl.col("toolkit") != "evenhand").group_by(who, maintain_order=True).agg(**counts))
