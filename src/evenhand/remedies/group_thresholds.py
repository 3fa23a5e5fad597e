"""A threshold for each group."""

import numpy as np

from evenhand.decide.group_thresholds import GroupThresholds, group_thresholds
from evenhand.measure.grouping import group_name
from evenhand.measure.sample import Sample
from evenhand.remedies.shared.candidate import Candidate, Proposal
from evenhand.remedies.shared.search import Remedy, Search
from evenhand.store.rules import GroupThreshold, ThresholdByGroup


def propose(search: Search) -> Proposal:
    return Proposal(
        [
            Candidate(scores, _rule(search.sample, found), exact=found.exact)
            for scores in search.unmitigated
            for found in group_thresholds(
                search.problem(scores.rows), scores.score, search.aims(scores), search.usual_threshold(scores)
            )
        ]
    )


def _rule(sample: Sample, found: GroupThresholds) -> ThresholdByGroup:
    thresholds = []
    for levels, threshold in zip(sample.levels_of_cells.tolist(), found.by_cell.tolist(), strict=True):
        names = (
            f"{a.name} = {group_name((a.levels[level],))}" for a, level in zip(sample.attributes, levels, strict=True)
        )
        cut = None if threshold == np.inf else max(threshold, float(np.finfo(np.float32).min))
        thresholds.append(GroupThreshold(" & ".join(names), tuple(levels), cut))
    return ThresholdByGroup(tuple(thresholds), found.common)


REMEDY = Remedy("Gives each group its own threshold.", propose, 50, attribute_use="direct")
