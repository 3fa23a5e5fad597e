"""Which groups add up to which, and so whose exact figures would give a hidden group away."""

from collections.abc import Iterator

import numpy as np

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.inference.measurement import Measurement
from evenhand.metrics.counts import divide, sums_by


def hidden_person_size(measurement: Measurement, shown: Bools, row_weight: float) -> Floats:
    """[group, (rows, weight)]: the rows' worth of one hidden person whom a group must cover for. Zero for none."""
    confusion, per_person = measurement.confusion, np.zeros((len(shown), 2))
    if shown.all():
        return per_person
    hidden = np.array([confusion.people, measurement.rows, confusion.counts.total / row_weight]) * ~shown
    links = list(_links(measurement))
    for children, parent in links:
        people, *sums = (sums_by(parent, each[children], len(shown)) for each in hidden)
        per_person = np.maximum(per_person, divide(np.array(sums), people, otherwise=0).T)
    # Coarse partitions come first, so a group that is blurred here has its own largest part blurred later.
    size = measurement.rows * shown
    for children, parent in links:
        by_size = np.argsort(-size[children], kind="stable")
        holders, first = np.unique(parent[by_size], return_index=True)
        largest = children[by_size[first]]
        per_person[largest] = np.maximum(per_person[largest], per_person[holders])
    return per_person


def _links(measurement: Measurement) -> Iterator[tuple[Ints, Ints]]:
    """Groups of one partition, and for each the group of another that it makes up together with its fellows."""
    parts = list(zip(measurement.partitions, measurement.members, strict=True))
    for coarse, parents in sorted(parts, key=lambda part: (len(part[0].attributes), len(part[0].values))):
        for fine, children in parts:
            # One column can lie inside another too, as a site does in its region.
            are_columns = len(coarse.attributes) == len(fine.attributes) == 1 and coarse is not fine
            if are_columns or set(coarse.attributes) < set(fine.attributes):
                parent = np.empty(len(children), dtype=np.intp)
                parent[fine.group_of_cell] = coarse.group_of_cell
                straddles = np.zeros(len(children), dtype=bool)
                straddles[fine.group_of_cell[parent[fine.group_of_cell] != coarse.group_of_cell]] = True
                if (adds_up := ~np.isin(parent, coarse.group_of_cell[straddles[fine.group_of_cell]])).any():
                    yield children[adds_up], parents[parent[adds_up]]
