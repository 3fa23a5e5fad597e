"""Weights the training rows so that group and outcome are independent."""

import numpy as np

from evenhand.core.arrays import Floats, Ints
from evenhand.inference.sample import Sample
from evenhand.learn.sampling import reweighing_weights
from evenhand.remedies.search import Proposal, Remedy, Search


def pooled_weights(sample: Sample, min_group: int) -> Floats:
    """Small groups are weighted as one, as their own outcome rates are noise."""
    cell = sample.grouping.cell.astype(np.intp)
    pooled = np.where(np.bincount(cell)[cell] < min_group, cell.max() + 1, cell)
    return reweighing_weights(pooled, sample.outcome, sample.weight)


def propose(search: Search) -> Proposal:
    def reweighed(rows: Ints) -> tuple[Ints, Floats | None]:
        return rows, pooled_weights(search.sample.take(rows), search.options.min_group)

    return Proposal([search.cut(each) for each in search.cross_fit(search.learners, search.inputs, reweighed)])


REMEDY = Remedy("Trains with weights under which every group has the same outcome rate.", propose, 40, trains=True)
