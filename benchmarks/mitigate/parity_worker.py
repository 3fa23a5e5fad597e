"""Runs error-parity, which needs NumPy 1 and so its own Python. One problem in, and its decisions out, on each line."""

import json
import sys

import numpy as np
from error_parity import RelaxedThresholdOptimizer

for line in sys.stdin:
    asked = json.loads(line)
    score, outcome, group, test_score, test_group = map(np.array, asked["arrays"])
    optimizer = RelaxedThresholdOptimizer(
        predictor=lambda rows: rows[:, 0],
        constraint=asked["constraint"],
        tolerance=asked["limit"],
        false_pos_cost=1 / (1 - outcome.mean()),  # These costs make it maximise balanced accuracy.
        false_neg_cost=1 / outcome.mean(),
        seed=0,
    )
    try:
        optimizer.fit(score[:, None], outcome, group=group)
        decisions = np.asarray(optimizer(test_score[:, None], group=test_group)).astype(int).tolist()
    except Exception as error:  # Its solver and its interpolation both fail now and then; the table counts that.
        print(repr(error), file=sys.stderr)
        decisions = None
    print(json.dumps(decisions), flush=True)
