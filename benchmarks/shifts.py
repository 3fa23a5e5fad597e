"""How often the study marks a change between two models that are equally good.

python -m benchmarks.shifts
"""

from itertools import product

import numpy as np
from scipy.special import expit

from evenhand.inference.paired import read, shift, variance_shift
from evenhand.inference.sample import Sample
from evenhand.metrics.definitions import AUC, PERFORMANCE
from evenhand.metrics.grouping import Attribute

SIMULATIONS = 500
# Rows, the groups' shares, the outcome's log odds, and the noise of both models in each group.
SETTINGS = {
    "150 rows": (150, [0.65, 0.25, 0.1], 0, [1, 1, 1]),
    "rare outcome": (1500, [0.5, 0.5], -3, [1, 1]),
    "a real gap in both": (1500, [0.5, 0.5], 0, [0.3, 2]),
    "20 groups": (3000, [0.05] * 20, 0, [1] * 20),
    "small groups with gaps": (3000, [0.9, 0.07, 0.03], -2, [0.3, 1, 2]),
}


def false_marks(random, rows, shares, log_odds, noise, correlation):
    """For each metric, the share of groups with a mark, and whether the variance has one."""
    group, (signal, common, *own) = random.choice(len(shares), rows, p=shares), random.normal(size=(4, rows))
    outcome = (random.random(rows) < expit(2 * signal + log_odds)).astype(int)
    errors = np.sqrt(correlation) * common + np.sqrt(1 - correlation) * np.array(own)
    scores = signal + log_odds / 2 + np.array(noise)[group] * errors
    sample = Sample.of([Attribute("group", tuple(map(str, range(len(shares)))), group)], outcome)
    among = np.arange(len(sample.keys)) > 0
    pairs = [[read(sample, m, s if m is AUC else s > 0, cautious=True) for s in scores] for m in (AUC, *PERFORMANCE)]
    return [
        (np.mean(shift(*pair).p_value[among] < 0.05), variance_shift(*pair, among).p_value[0] < 0.05) for pair in pairs
    ]


def main():
    random = np.random.default_rng(0)
    print("Share of false marks, for the worst of the four metrics")
    for (name, setting), correlation in product(SETTINGS.items(), (0, 0.95)):
        marks = [false_marks(random, *setting, correlation) for _ in range(SIMULATIONS)]
        group, variance = np.mean(marks, axis=0).max(axis=0)
        print(f"{name}, correlation {correlation}: groups {group:.1%}, variance {variance:.1%}", flush=True)


if __name__ == "__main__":
    main()
