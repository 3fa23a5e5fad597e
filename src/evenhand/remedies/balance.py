"""Samples every group to one size."""

from functools import cache

from evenhand.data.splits import Split
from evenhand.learn.cross_fit import Prepared
from evenhand.learn.sampling import balanced_rows
from evenhand.remedies.search import Proposal, Remedy, Search


def propose(search: Search) -> Proposal:
    sample, seed, min_group = search.sample, search.options.seed, search.options.min_group

    @cache
    def balanced(fold: Split) -> Prepared:
        cell = sample.grouping.cell
        return Prepared(balanced_rows(fold.train, cell, sample.outcome, seed, min_group, sample.cluster))

    return Proposal(search.retrained(prepare=balanced))


REMEDY = Remedy("Trains on a sample in which every group has the same size.", propose, 30, trains=True)
