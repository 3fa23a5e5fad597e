"""The thesis's Table 3.1, which quotes ProPublica: the error rates of COMPAS by race."""

from collections.abc import Callable

from evenhand.core.options.audit import AuditOptions
from evenhand.core.options.reproduce import ReproduceOptions
from evenhand.datasets.compas import load_compas
from evenhand.inference.results import Comparison
from evenhand.jobs.audit.run import AuditRun
from evenhand.jobs.reproduce.result import Claim, Figure, Reproduction

WHITE, BLACK = "Caucasian", "African-American"
PUBLISHED = {("fpr", WHITE): 0.235, ("fpr", BLACK): 0.449, ("fnr", WHITE): 0.477, ("fnr", BLACK): 0.280}
_AUDIT = {
    "outcome": "two_year_recid",
    "score": "decile_score",
    "threshold": 5,
    "protected": "race",
    "reference": {"race": WHITE},
    "metric": "fpr,fnr",
}


def run(options: ReproduceOptions, progress: Callable[[int, int], None]) -> Reproduction:
    table = load_compas(options.data_dir, download=options.download)
    found = AuditRun(table, AuditOptions.parsed(_AUDIT)).exact.evaluation
    metrics = {group.values: group.metrics for group in found.groups}
    compared = {each.metric: each for each in found.comparisons if each.values == (BLACK,)}
    return Reproduction(
        title="COMPAS: error rates by race",
        credit="Yuan 2018, Table 3.1. Data: ProPublica (Angwin et al. 2016).",
        protocol=f"An audit of all {len(table):,} people; a decile score of 5 or more counts as higher risk.",
        figures=tuple(
            Figure(f"{found.labels[metric]}, {race}", published, metrics[race,][metric].value, digits=4)
            for (metric, race), published in PUBLISHED.items()
        ),
        claims=(
            _claim("African-American defendants are more often wrongly rated higher risk.", compared["fpr"], 1),
            _claim("They are less often wrongly rated lower risk.", compared["fnr"], -1),
        ),
    )


def _claim(statement: str, comparison: Comparison, sign: int) -> Claim:
    value, low, high = (100 * (each or 0) for each in comparison.difference)
    evidence = f"{value:+.1f} points against white defendants (95% interval {low:+.1f} to {high:+.1f})."
    if comparison.verdict == "unclear":
        return Claim(statement, "cannot tell", evidence)
    return Claim(statement, "held" if comparison.verdict == "gap" and value * sign > 0 else "did not hold", evidence)
