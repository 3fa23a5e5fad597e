"""How often verdicts and intervals are right, in simulations. Run: python -m benchmarks.verdicts"""

import argparse

from tests import simulations

DESIGNS = {
    "independent rows": {},
    "weights": {"weighted": True},
    "4 rows a person, correlation 0.7": {"rows_each": 4, "correlation": 0.7},
    "10 rows a person, correlation 0.3, weights": {"rows_each": 10, "correlation": 0.3, "weighted": True},
}
COHORTS = {
    "TPR 0.6, FPR 0.3, prevalence 0.4, groups of 20 to 1,000": ((20, 1000), 0.6, 0.3, 0.4),
    "TPR 0.9, FPR 0.02, prevalence 0.1, groups of 11 to 100": ((11, 100), 0.9, 0.02, 0.1),
}


# The metric, two true rates on the widest limit that `ok` allows, and the people in each group.
ON_THE_LIMIT = [
    *(("tpr", (0.6, 0.55), size) for size in (1_000, 5_000, 50_000)),
    *(("tpr", (0.96, 0.94), size) for size in (3_000, 30_000)),
    *(("fpr", (0.02, 0.03), size) for size in (3_000, 30_000)),
    *(("fpr", (0.002, 0.007), size) for size in (1_000, 5_000)),
    ("fpr", (0.01, 0.015), 10_000),
    *(("favourable_rate", (0.5, 0.4), size) for size in (300, 3_000)),
    ("favourable_rate", (0.9, 0.85), 2_000),
    *(("outcome_at_same_score", rates, 5_000) for rates in ((0.4, 0.45), (0.1, 0.125))),
]


def false_findings(runs):
    print("Audits of identical groups that show any finding (2 groups; 2 to 20 groups)")
    undeclared = {
        f"{name}, id undeclared": kind | {"ids": "undeclared"} for name, kind in DESIGNS.items() if "rows_each" in kind
    }
    for cohort, settings in COHORTS.items():
        for design, kind in (DESIGNS | undeclared).items():
            rates = [simulations.false_gap_rate(runs, *settings, groups=groups, **kind) for groups in ((2, 2), (2, 20))]
            print(f"  {cohort}; {design}: {rates[0]:.1%}; {rates[1]:.1%}")


def spreads(runs):
    print("Calibrated scores with unequal spreads that show a finding in outcome_at_same_score")
    for spread in simulations.SPREADS:
        repeats = {rows: max(runs * 2_000 // rows, 5) for rows in (2_000, 20_000, 200_000, 2_000_000)}
        counts = {rows: round(n * simulations.false_same_score_rate(n, rows, spread)) for rows, n in repeats.items()}
        print(f"  {spread}: " + ", ".join(f"{counts[rows]} of {n} at {rows:,} rows" for rows, n in repeats.items()))


def power(runs):
    print("Found: a 15-point TPR gap with 500 positives a group; 1.5 times the risk with 300 events a group")
    for groups in (2, 10):
        rates = simulations.power(runs, groups, reference_tpr=0.575), simulations.power_at_same_score(runs, groups)
        print(f"  {groups} groups: {rates[0]:.1%}; {rates[1]:.1%}")


def false_ok(runs):
    print("`ok` where the true gap lies on the limit")
    for metric, rates, size in ON_THE_LIMIT:
        repeats = runs * (5 if metric == "outcome_at_same_score" else 15)  # Counts are cheaper to draw than rows.
        print(f"  {metric} {rates}, {size:,} a group: {simulations.false_ok_rate(repeats, metric, rates, size):.1%}")


def coverage(runs):
    print("Coverage of 95% intervals, over rates from 0.1 to 0.9")
    for design, kind in DESIGNS.items():
        for events in (30, 300):
            found = simulations.rate_coverage(runs, events, **kind)
            print(f"  {design}; {events} people: " + ", ".join(f"{name} {rate:.1%}" for name, rate in found.items()))
    print("Coverage of every metric, with 120 people a group")
    for design, kind in DESIGNS.items():
        found = simulations.metric_coverage(runs, 120, **{k: v for k, v in kind.items() if k != "correlation"})
        low, high = min(found, key=found.get), max(found, key=found.get)
        print(f"  {design}: from {found[low]:.1%} ({low}) to {found[high]:.1%} ({high})")


def main():
    parts = {part.__name__: part for part in (false_findings, spreads, power, false_ok, coverage)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.runs)


if __name__ == "__main__":
    main()
