"""How often the scan finds what was planted, and what was not. Run: python -m benchmarks.discovery STUDY"""

import argparse
from collections import Counter

import numpy as np

import evenhand
from benchmarks.scan import categorical, our_subgroup, peer_subgroup
from benchmarks.timing import DATA
from evenhand.datasets.adult import load_adult
from evenhand.datasets.diabetes130 import load_readmission
from tests import planted


def subgroups(runs):
    """A subgroup of 5% with twice the risk, and then nothing, among 50 columns."""
    for design, rows, share in (("plain", 50_000, 1), ("clustered", 20_000, 0.5), ("weighted", 20_000, 0.5)):
        count, found, alarms = int(runs * share), 0, np.zeros(2, dtype=int)
        for seed in range(count // 2):
            truth = planted.correlated(seed, 50_000, times=2, design=design)
            found += planted.recovers(planted.scan(truth.data), truth)
        print(f"{design}, 50,000 rows: recovered in {found} of {count // 2}", flush=True)
        for seed in range(1000, 1000 + count):
            result = planted.scan(planted.correlated(seed, rows, design=design).data)
            alarms += [bool(planted.confirmed(result)), bool(planted.flagged(result))]
        print(
            f"{design}, {rows:,} rows, nothing planted: of {count}, {alarms[0]} confirm, {alarms[1]} flag", flush=True
        )


def reasons(runs):
    """The main reason that the audit gives for a planted gap in TPR."""
    for fault in planted.GAP_FAULTS:
        named = Counter()
        for seed in range(runs):
            data = planted.gap(fault, seed=seed)
            found = evenhand.audit(data, outcome="y", score="s", protected="g", threshold=0.35, metric="tpr")
            named.update([next(iter(each["reasons"]), "cannot tell") for each in found.to_dict()["why"]] or ["no gap"])
        print(f"{fault}: {dict(named)}", flush=True)


def peer(runs):
    """The overlap (Jaccard) of each tool's subgroup with the planted one, on 100,000 rows and 20 columns."""
    cases = ((2.0, (1, 1)), (1.5, (2, 1)), (2.0, (2, 2, 1)), (1.3, (2, 1)), (1.0, (1, 1)))
    for seed in range(runs):
        times, levels_in = cases[seed % len(cases)]
        truth = categorical(seed, times=times, levels_in=levels_in)
        found = [search(truth.data) for search in (our_subgroup, peer_subgroup)]
        said = [f"{planted.overlap(each, truth.inside):.2f} ({each.sum():,} rows)" for each in found]
        print(f"risk x{times}, levels {levels_in}: evenhand {said[0]}, bias_scan {said[1]}", flush=True)


def slight(runs):
    """How often the slightest of the cases beside the peer is found."""
    truths = (categorical(seed, times=1.3, levels_in=(2, 1)) for seed in range(100, 100 + runs))
    overlaps = np.array([planted.overlap(our_subgroup(each.data), each.inside) for each in truths])
    print(f"of {runs}, {(overlaps == 1).sum()} exact and {(overlaps == 0).sum()} not found")


def public(_):
    """Diabetes 130 and Adult, with the default learner."""
    stays = load_readmission(DATA)
    found = evenhand.scan(stays, outcome="readmitted", positive="<30", protected="age", bins="age=80", capacity=0.1)
    print(found, *found.why.filter(column="age").rows(), sep="\n")
    print(evenhand.scan(load_adult(DATA), outcome="income", positive=">50K", protected="sex"))


def main():
    studies = {each.__name__: each for each in (subgroups, reasons, peer, slight, public)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--runs", type=int, default=200)
    arguments = parser.parse_args()
    studies[arguments.study](arguments.runs)


if __name__ == "__main__":
    main()
