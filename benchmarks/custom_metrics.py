"""How often the intervals of a user's metrics are right, and their cost. Run: python -m benchmarks.custom_metrics"""

import argparse
import time

from fairlearn.metrics import MetricFrame
from sklearn.metrics import matthews_corrcoef, roc_auc_score

import evenhand
from evenhand.datasets.demo import demo_cohort
from tests.custom_metrics import DESIGNS, FUNCTIONS, coverage, false_finding_rate

RARE = {"centre": -3.0, "threshold": 0.05}  # About one in ten has the outcome, and most of those are selected.


def timings(size):
    rows = demo_cohort(size)
    y_true, score, group = (rows[name].to_numpy() for name in ("readmitted", "risk", "insurance"))
    for function, y_pred in ((matthews_corrcoef, 1 * (score >= 0.3)), (roc_auc_score, score)):
        start = time.process_time()
        evenhand.audit(outcome=y_true, score=score, threshold=0.3, protected=group, metric=function)
        ours = time.process_time()
        bootstrap = {"n_boot": 100, "ci_quantiles": [0.025, 0.975], "random_state": 0}
        MetricFrame(metrics=function, y_true=y_true, y_pred=y_pred, sensitive_features=group, **bootstrap)
        print(f"  {size:,} rows, {function.__name__}: {ours - start:.2f} s; {time.process_time() - ours:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--people", type=int, default=150)
    runs, size = (arguments := parser.parse_args()).runs, arguments.people
    print(f"Coverage of 95% intervals, with {size} people a group")
    for design, kind in DESIGNS.items():
        rates = coverage(FUNCTIONS, runs, size, **kind)
        print(f"  {design}: " + ", ".join(f"{name} {rate:.1%}" for name, rate in rates.items()))
    print("Audits of identical groups that have a finding (a common outcome; a rare one)")
    for design, kind in DESIGNS.items():
        for function in FUNCTIONS:
            common, rare = (false_finding_rate(function, runs // 10, **kind, **risk) for risk in ({}, RARE))
            print(f"  {design}, {function.__name__}: {common:.1%}; {rare:.1%}")
    print("CPU time of an audit; of Fairlearn's MetricFrame with 100 bootstrap samples")
    for size in (5_000, 100_000):
        timings(size)


if __name__ == "__main__":
    main()
