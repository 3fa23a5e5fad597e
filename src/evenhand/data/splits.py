"""Held-out rows and folds: seeded, stratified, and never parting one person's rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.core.arrays import Bools, Ints
from evenhand.core.errors import EvenhandError
from evenhand.data.cohort import Cohort


@dataclass(frozen=True)
class Split:
    """Positions among the cohort's rows, in rising order."""

    train: Ints
    test: Ints


def strata_of(cohort: Cohort) -> list[Ints]:
    """What a split keeps in proportion: the outcome first, and within it each protected column."""
    return [*([] if cohort.outcome is None else [cohort.outcome]), *(each.codes for each in cohort.attributes)]


def hold_out(rows: Ints, share: float, strata: Sequence[Ints], cluster: Ints | None, seed: int) -> Split:
    """Sets aside `share` of the people in `rows`. `strata` and `cluster` cover the whole cohort."""
    random = np.random.default_rng([seed, 0])
    place = _places(rows, strata, cluster, random)
    people = int(place.max()) + 1
    if people < 2:
        raise EvenhandError("All the rows belong to one person, so none can be held out.")
    wanted = min(max(round(share * people), 1), people - 1)
    # Evenly spaced places take each stratum's share to within one person.
    return _split(rows, (place * wanted + random.integers(people)) % people < wanted)


def folds(rows: Ints, count: int, strata: Sequence[Ints], cluster: Ints | None, seed: int) -> list[Split]:
    """Each of `rows` is tested in exactly one fold. A class rarer than the folds is simply absent from some."""
    place = _places(rows, strata, cluster, np.random.default_rng([seed, 1]))
    if (people := int(place.max()) + 1) < count:
        raise EvenhandError(
            f"{count} folds need at least {count} people to train on, and there are {people}. Lower --folds."
        )
    return [_split(rows, place % count == fold) for fold in range(count)]


def _split(rows: Ints, tested: Bools) -> Split:
    return Split(rows[~tested], rows[tested])


def _places(rows: Ints, strata: Sequence[Ints], cluster: Ints | None, random: np.random.Generator) -> Ints:
    """The place of each row's person in a queue that is sorted by stratum, and shuffled within each."""
    person = np.arange(len(rows)) if cluster is None else np.unique(cluster[rows], return_inverse=True)[1]
    size = np.bincount(person)
    keys = [_rarest(codes[rows], person, len(size)) for codes in strata]
    queue = np.lexsort([random.permutation(len(size)), size, *reversed(keys)])
    return np.argsort(queue)[person]


def _rarest(codes: Ints, person: Ints, people: int) -> Ints:
    """A person whose rows differ goes with their rarest value, which is the one most in need of spreading."""
    rarity = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    rarest = np.zeros(people, dtype=np.intp)
    np.maximum.at(rarest, person, rarity[codes])
    return rarest
