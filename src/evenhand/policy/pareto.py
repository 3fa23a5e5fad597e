"""Non-dominated sorting."""

import numpy as np

from evenhand.core.arrays import Floats, Ints


def pareto_ranks(costs: Floats) -> Ints:
    """0 for the rows of `costs` that no other beats, 1 for those that only these beat, and so on.

    A row beats another if it is no higher in any column and lower in one. Undefined counts as the highest cost.
    """
    costs = np.where(np.isnan(costs), np.inf, costs)
    beats = np.asarray((costs[:, None] <= costs).all(axis=-1) & (costs[:, None] < costs).any(axis=-1))
    ranks = np.full(len(costs), -1)
    while (left := ranks < 0).any():
        ranks[left & ~beats[left].any(axis=0)] = ranks.max() + 1
    return ranks
