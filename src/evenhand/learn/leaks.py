"""Columns that give the outcome away. A model given one looks perfect, and so perfectly fair."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from evenhand.core.arrays import Bools, Ints
from evenhand.core.errors import EvenhandError, listing, quoted
from evenhand.core.options.training import TrainingOptions
from evenhand.data.cohort import Cohort
from evenhand.disclosure import count_people, total_people
from evenhand.learn.choosing import FeatureChoice, UnusedColumn
from evenhand.learn.features import Feature
from evenhand.metrics.counts import divide
from evenhand.metrics.grouping import Attribute, group_name
from evenhand.metrics.ranking import Ranking, auc

LEAKS = "a copy of the outcome"
# Of the changes that chance would give. With two even classes, this allows 1 row in 100 to disagree.
_MOST_CHANGES = 0.04
_FEWEST_EXPECTED, _ENOUGH_EXPECTED = 12, 2_000
# One column alone rarely predicts a real outcome this well.
_SUSPECT_AUC = 0.9
# A category is suspect where the overall rate would give this many people the outcome that none of them has.
_FEWEST_MISSING = 40
# A category that holds this share of one outcome's rows would flatter a model, and crowd out every other finding.
_SETTLED_SHARE = 0.1


@dataclass(frozen=True)
class Leak:
    column: str
    sign: Literal["copy", "predicts", "never", "always"]
    left_out: bool
    auc: float | None = None  # Of the column alone.
    value: str | None = None  # The category in which the outcome never, or always, occurs.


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


def possible_leak(
    column: Attribute, is_banded: bool, pooled: str, y_true: Bools, cluster: Ints | None, may_leave_out: bool
) -> Leak | None:
    """A weaker sign than a copy: categories that predict too well, or one that settles the outcome.

    The last level is the blank, and the level called `pooled` is a mix that settles nothing.
    """
    name, size, codes = column.name, len(column.levels), column.codes
    negatives, positives = np.bincount(y_true * size + codes, minlength=2 * size).reshape(2, size).astype(float)
    rate, overall = divide(positives, positives + negatives, otherwise=0), y_true.mean()
    held = np.append(positives, negatives) > 0
    entries = np.tile(rate, 2)[held], np.repeat([True, False], size)[held], np.append(positives, negatives)[held]
    area = (auc(Ranking.of_rows(*entries)[0]) or (0.5,))[0]
    # The categories were put in order by these same rows, which flatters a column in a small table.
    flattery = np.sqrt(size) * (1 - area) / np.sqrt(min(overall, 1 - overall) * total_people(len(codes), cluster))
    if area - flattery >= _SUSPECT_AUC:
        return Leak(name, "predicts", may_leave_out, round(area, 2))
    expected = count_people(codes, size, cluster) * np.where(positives == 0, overall, 1 - overall)
    expected[((positives > 0) & (negatives > 0)) | (np.array(column.levels) == pooled)] = 0
    if is_banded:
        # Where risk fades towards one end of a scale, as earnings do in children, the last band is no surprise.
        steps = np.abs(np.diff(rate[:-1]))
        expected[:-1] *= np.maximum(np.append(steps, 0), np.append(0, steps)) >= min(overall, 1 - overall) / 2
    if expected[pure := int(expected.argmax())] < _FEWEST_MISSING:
        return None
    seen, other = (positives, negatives) if positives[pure] else (negatives, positives)
    left_out = may_leave_out and bool(seen[other == 0].sum() >= _SETTLED_SHARE * seen.sum())
    return Leak(name, "always" if positives[pure] else "never", left_out, value=group_name((column.levels[pure],)))
