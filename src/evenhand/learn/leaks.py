"""Columns that are the outcome under another name. A model given one looks perfect, and so perfectly fair."""

from dataclasses import replace

import numpy as np

from evenhand.core.arrays import Ints
from evenhand.core.errors import EvenhandError, listing, quoted
from evenhand.core.options.training import TrainingOptions
from evenhand.data.cohort import Cohort
from evenhand.learn.choosing import FeatureChoice, UnusedColumn
from evenhand.learn.features import Feature

LEAKS = "a copy of the outcome"
# Of the changes that chance would give. With two even classes, this allows 1 row in 100 to disagree.
_MOST_CHANGES = 0.04
_FEWEST_EXPECTED, _ENOUGH_EXPECTED = 12, 2_000


def without_leaks(choice: FeatureChoice, cohort: Cohort, rows: Ints, options: TrainingOptions) -> FeatureChoice:
    """Judged on `rows`, the training rows. A column that the user named stays, with a note."""
    if cohort.outcome is None:
        return choice
    if cohort.cluster is not None:
        # A person's rows share their height, and often their outcome.
        shuffled = np.random.default_rng(0).permutation(rows)
        rows = shuffled[np.unique(cohort.cluster[shuffled], return_index=True)[1]]
    sample = _sample(cohort.outcome, rows)
    leaks = [feature.name for feature in choice.every if _gives_away(feature, cohort.outcome, sample)]
    named = {cohort.table.column_name(name) for name in (*options.features, *options.protected)}
    dropped = [name for name in leaks if name not in named]
    notes = [f"{quoted(name)} gives the outcome away, and was kept as you named it." for name in leaks if name in named]
    if dropped:
        notes.append(f"Left out as {LEAKS}: {listing(dropped, 30)}. To use such a column, name it in --features.")
    if len(dropped) == len(choice.every.columns):
        raise EvenhandError(" ".join(["No column is left for a model to learn from.", *notes]))
    return replace(
        choice,
        every=choice.every.without(dropped),
        inputs=choice.inputs.without(dropped),
        unused=(*choice.unused, *(UnusedColumn(name, LEAKS) for name in dropped)),
        notes=(*choice.notes, *notes),
    )


def _sample(outcome: Ints, rows: Ints) -> Ints:
    """Shuffled, so that ties do not keep the order of a file that is sorted by its outcome."""
    enough = _ENOUGH_EXPECTED / max(_chance_of_change(outcome[rows]), 1e-9)
    return np.random.default_rng(0).permutation(rows)[: int(enough)]


def _chance_of_change(outcome: Ints) -> float:
    return float(1 - ((np.bincount(outcome) / len(outcome)) ** 2).sum())


def _gives_away(feature: Feature, outcome: Ints, sample: Ints) -> bool:
    """A runs test: with the rows sorted by the column, the outcome hardly ever changes from one to the next.

    That finds a recoded outcome, the number that it was cut from, and a column that is filled for one class only.
    """
    in_order = outcome[sample][np.argsort(feature.values[sample], kind="stable")]
    expected, changes = len(sample) * _chance_of_change(in_order), np.count_nonzero(np.diff(in_order))
    classes = np.count_nonzero(np.bincount(in_order))
    return bool(expected >= _FEWEST_EXPECTED and changes <= classes + _MOST_CHANGES * expected)
