"""Weights the training rows so that group and outcome are independent."""

import numpy as np

from evenhand.core.arrays import Floats, Ints
from evenhand.learn.sampling import reweighing_weights
from evenhand.remedies.shared.candidate import Proposal
from evenhand.remedies.shared.search import Remedy, Search


def propose(search: Search) -> Proposal:
    sample = search.sample

    def reweighed(rows: Ints) -> tuple[Ints, Floats | None]:
        cell = sample.grouping.cell[rows].astype(np.intp)
        # Small groups are weighted as one, as their own outcome rates are noise.
        pooled = np.where(np.bincount(cell)[cell] < search.options.min_group, cell.max() + 1, cell)
        return rows, reweighing_weights(pooled, sample.outcome[rows], search.as_they_are(rows)[1])

    return Proposal([search.cut(each) for each in search.cross_fit(search.learners, search.inputs, reweighed)])


REMEDY = Remedy("Trains with weights under which every group has the same outcome rate.", propose, 40, trains=True)
