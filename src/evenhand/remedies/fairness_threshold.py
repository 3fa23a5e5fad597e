"""One threshold for everybody: the thesis's, and the best ones that meet the goal."""

from evenhand.policy.common_threshold import common_thresholds, thesis_thresholds
from evenhand.remedies.search import Candidate, Proposal, Remedy, Search
from evenhand.store.rules import OneThreshold


def propose(search: Search) -> Proposal:
    if search.options.capacity is not None:
        named = bool(search.options.remedies)
        return Proposal(
            notes=["A capacity already fixes the one threshold, so fairness-threshold adds nothing."] * named
        )
    candidates = []
    for scores in search.unmitigated:
        problem = search.problem(scores.rows)
        thresholds = [
            *thesis_thresholds(problem, scores.score),
            *common_thresholds(problem, scores.score, search.goal_variants(scores)),
        ]
        candidates += [Candidate(scores, OneThreshold(each)) for each in thresholds]
    return Proposal(candidates)


REMEDY = Remedy("Moves the one threshold for everybody to where the groups fare more alike.", propose, 10)
