"""How often the study marks a change between two models that are equally good.

python -m benchmarks.shifts
"""

from itertools import product

import numpy as np
from scipy.special import expit

from evenhand.inference.shifts import Panel
from evenhand.metrics.definitions import PERFORMANCE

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
    panel, shown = Panel(group, outcome, 2, np.ones(rows)), np.ones(len(shares), dtype=bool)
    pairs = [list(map(panel.read_auc, scores)), *([panel.read(m, s > 0) for s in scores] for m in PERFORMANCE)]
    return [
        (np.mean(panel.shifts(*pair).p_value < 0.05), panel.variance_shift(*pair, shown).p_value[0] < 0.05)
        for pair in pairs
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
