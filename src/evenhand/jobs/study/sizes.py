"""Each group's rows by outcome: in the test rows, and in the training rows before and after sampling."""

from dataclasses import replace

import numpy as np

from evenhand.core.arrays import Ints
from evenhand.data.cohort import Cohort
from evenhand.inference.sharing import round_count
from evenhand.jobs.study.grid import ColumnFits
from evenhand.jobs.study.result import Sizes


def group_sizes(cohort: Cohort, outcome: Ints, column: ColumnFits, min_group: int) -> tuple[Sizes, ...]:
    groups, classes, final = len(column.partition.values), len(cohort.classes), column.rounds[-1]
    group = column.group.astype(np.intp)
    person = np.arange(len(group)) if cohort.cluster is None else cohort.cluster

    def counted(rows: Ints, among: Ints) -> list[tuple[int, ...] | None]:
        counts = np.bincount(group[rows] * classes + outcome[rows], minlength=groups * classes).reshape(groups, -1)
        people = np.bincount(np.unique(person[among] * groups + group[among]) % groups, minlength=groups)
        shown = (tuple(each) if size >= min_group else None for each, size in zip(counts.tolist(), people, strict=True))
        return [tuple(counts.sum(axis=0).tolist()), *shown]

    train = final.train["none"]
    by_stage = counted(final.scored, final.scored), counted(train, train), counted(final.train["balanced"], train)
    return tuple(map(Sizes, ((), *column.partition.values), *by_stage))


def rounded_sizes(sizes: Sizes, coarser_test: float, coarser_train: float) -> Sizes:
    """The balanced sample's mix comes from the rounded one: sampling up would magnify the exact counts."""
    test, train, balanced = (
        counts and tuple(round_count(count, coarser) for count in counts)
        for counts, coarser in zip(
            (sizes.test, sizes.train, sizes.balanced), (coarser_test, coarser_train, coarser_train), strict=True
        )
    )
    if sizes.values and train and sizes.balanced:
        balanced = tuple(round_count(sum(sizes.balanced) * count / max(sum(train), 1)) for count in train)
    return replace(sizes, test=test, train=train, balanced=balanced)
