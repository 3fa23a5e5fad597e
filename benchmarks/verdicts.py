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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    runs = parser.parse_args().runs
    print("Audits of identical groups that show any gap (2 groups; 2 to 20 groups)")
    for cohort, settings in COHORTS.items():
        for design, kind in DESIGNS.items():
            rates = [simulations.false_gap_rate(runs, *settings, groups=groups, **kind) for groups in ((2, 2), (2, 20))]
            print(f"  {cohort}; {design}: {rates[0]:.1%}; {rates[1]:.1%}")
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
    print("A 15-point TPR gap with 500 positives a group is found")
    for groups in (2, 5, 20):
        print(f"  {groups} groups: {simulations.power(runs, groups, reference_tpr=0.575):.1%}")


if __name__ == "__main__":
    main()
