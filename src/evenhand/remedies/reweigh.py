"""Weights the training rows so that group and outcome are independent."""

from functools import cache

from evenhand.data.splits import Split
from evenhand.learn.cross_fit import Prepared
from evenhand.learn.sampling import reweighing_weights
from evenhand.remedies.search import Proposal, Remedy, Search


def propose(search: Search) -> Proposal:
    @cache
    def reweighed(fold: Split) -> Prepared:
        sample = search.sample.take(fold.train)
        weight = reweighing_weights(sample.grouping.cell, sample.outcome, sample.weight, search.options.min_group)
        return Prepared(fold.train, weight)

    return Proposal(search.retrained(prepare=reweighed))


REMEDY = Remedy("Trains with weights under which every group has the same outcome rate.", propose, 40, trains=True)
