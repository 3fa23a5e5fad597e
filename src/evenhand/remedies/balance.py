"""Samples every group to one size."""

from evenhand.core.arrays import Floats, Ints
from evenhand.learn.sampling import balanced_rows
from evenhand.remedies.search import Proposal, Remedy, Search


def propose(search: Search) -> Proposal:
    sample, options = search.sample, search.options

    def balanced(rows: Ints) -> tuple[Ints, Floats | None]:
        cell = sample.grouping.cell
        return search.as_they_are(
            balanced_rows(rows, cell, sample.outcome, options.seed, options.min_group, sample.cluster)
        )

    return Proposal([search.cut(each) for each in search.cross_fit(search.learners, search.inputs, balanced)])


REMEDY = Remedy("Trains on a sample in which every group has the same size.", propose, 30, trains=True)
