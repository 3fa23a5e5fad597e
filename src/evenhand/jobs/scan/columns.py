"""Every column cut into a few categories: numbers banded, and rare levels pooled."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.data.groups import MOST_NUMBERS_AS_GROUPS
from evenhand.data.ids import FEWEST_ROWS_TO_SEE_AN_ID, ID_NAME, are_notes
from evenhand.data.labels import labels
from evenhand.data.tables import Column
from evenhand.learn.features import Feature
from evenhand.metrics.grouping import Attribute, Values

FREE_TEXT = "like an id or free text"
POOLED = "(rare values)"
MOST_LEVELS = 20
_QUANTILES = np.array([0.02, *np.arange(1, 20) / 20, 0.98])
_SHOWN_BANDS = 5


@dataclass(frozen=True)
class People:
    """Counts people, where some have several rows."""

    cluster: Ints | None
    total: int

    @classmethod
    def of(cls, cluster: Ints | None, rows: int) -> Self:
        return cls(cluster, rows if cluster is None else len(np.unique(cluster)))

    def by_code(self, codes: Ints, size: int) -> Ints:
        if self.cluster is not None:
            codes = np.unique(self.cluster * size + codes) % size
        return np.bincount(codes, minlength=size)

    def fewest_in_a_category(self, min_group: int) -> int:
        return max(min_group, min(max(self.total // 10, 5), 30), self.total // 500)


@dataclass(frozen=True)
class Cut:
    """A column's codes, as finely as the search for subgroups uses them. The last level is the blank."""

    fine: Attribute
    edges: Floats | None = None  # Of a column of numbers. Bands are closed on the right.
    only_values: tuple[float | None, ...] = ()  # For each band that holds one number, that number.

    @property
    def is_blank(self) -> Bools:
        return self.fine.codes == len(self.fine.levels) - 1

    def ends(self, first: int, last: int) -> tuple[float | None, float | None]:
        """What a run of bands lies above, and what it is at most."""
        edges = [None, *([] if self.edges is None else self.edges.tolist()), None]
        return edges[first], edges[last + 1]

    def band_name(self, first: int, last: int) -> str:
        if first == last and (value := self.only_values[first]) is not None:
            return number_text(value)
        above, at_most = (None if end is None else number_text(end) for end in self.ends(first, last))
        if above and at_most:
            return f"({above},{at_most}]"
        return f">{above}" if above else f"<={at_most}" if at_most else "recorded"

    def coarse(self) -> Attribute:
        """The categories that are tested and shown: up to five bands, unless each band is one number."""
        if self.edges is None:
            return self.fine
        bands = len(self.edges) + 1
        starts = np.arange(bands)
        if None in self.only_values[:-1]:
            below = np.cumsum(np.bincount(self.fine.codes, minlength=bands)[:bands])
            wanted = np.arange(1, _SHOWN_BANDS) * below[-1] / _SHOWN_BANDS
            starts = np.unique([0, *(1 + np.abs(below[:-1, None] - wanted).argmin(axis=0) if bands > 1 else [])])
        names = [self.band_name(first, end - 1) for first, end in pairwise([*starts, bands])]
        band_of = np.searchsorted([*starts, bands], np.arange(bands + 1), side="right") - 1
        return Attribute(self.fine.name, (*names, None), band_of.astype(np.uint8)[self.fine.codes])


def number_text(number: float) -> str:
    return f"{number + 0.0:.12g}"


def cut_numbers(feature: Feature, people: People, fewest: int) -> Cut:
    blank = np.isnan(feature.values)
    known = np.sort(feature.values[~blank])
    edges = _edges(known)
    codes = np.where(blank, len(edges) + 1, np.searchsorted(edges, feature.values))
    kept = _edges_between_enough(people.by_code(codes, len(edges) + 2)[:-1], fewest)
    codes = np.append(np.searchsorted(kept, np.arange(len(edges) + 1)), len(kept) + 1).astype(np.uint8)[codes]
    ends = [0, *np.searchsorted(known, edges[kept], side="right"), len(known)]
    only = tuple(float(known[a]) if b - a >= fewest and known[a] == known[b - 1] else None for a, b in pairwise(ends))
    cut = Cut(Attribute(feature.name, (), codes), edges[kept], only)
    return replace(cut, fine=replace(cut.fine, levels=(*(cut.band_name(b, b) for b in range(len(only))), None)))


def cut_levels(attribute: Attribute, people: People, fewest: int) -> Cut:
    count = people.by_code(attribute.codes, len(attribute.levels))
    blank = np.array([level is None for level in attribute.levels])
    commonest = np.argsort(-count * ~blank, kind="stable")[:MOST_LEVELS]
    kept = np.sort(commonest[(count * ~blank)[commonest] >= fewest])
    pooled = [POOLED] * bool(len(kept) < (~blank).sum())
    code_of = np.where(blank, len(kept) + len(pooled), len(kept)).astype(np.uint8)
    code_of[kept] = np.arange(len(kept))
    levels = (*(attribute.levels[level] for level in kept), *pooled, None)
    return Cut(Attribute(attribute.name, levels, code_of[attribute.codes]))


def as_spelt(feature: Feature, column: Column) -> Attribute:
    """A feature's levels, in the table's own spelling."""
    keys, spelt = feature.levels or (), labels(column)
    spelling = np.zeros(len(keys), dtype=np.intp)
    spelling[feature.values] = spelt.codes
    levels: Values = tuple(spelt.levels[code] if key else None for key, code in zip(keys, spelling, strict=True))
    return Attribute(feature.name, levels, feature.values)


def is_free_text(feature: Feature, people: People) -> bool:
    """Whether a column's values might name or describe one person, even where some of them repeat."""
    recorded = np.flatnonzero([bool(level) for level in feature.levels or ()])
    if feature.levels is None or len(recorded) <= MOST_LEVELS:
        return False
    rows = np.bincount(feature.values, minlength=len(feature.levels))[recorded]
    rare = people.by_code(feature.values, len(feature.levels))[recorded] < 5
    if rare.mean() > 0.5 and are_notes([feature.levels[level] for level in recorded[:1000]]):
        return True
    if len(recorded) <= FEWEST_ROWS_TO_SEE_AN_ID:
        return bool(rare.all())
    common_share = np.sort(rows)[-MOST_LEVELS:].sum() / rows.sum()
    return bool(ID_NAME.search(feature.name) or common_share < 0.2 or rows[rare].sum() > 0.2 * rows.sum())


def _edges(known: Floats) -> Floats:
    """Quantiles, rounded as far as their neighbours allow: easier to read, and no one person's value."""
    distinct = known[np.diff(known, prepend=-np.inf) > 0]
    if len(distinct) <= MOST_NUMBERS_AS_GROUPS:
        return distinct[:-1]
    edges = np.unique(known[(_QUANTILES * len(known)).astype(int)])
    if len(edges) > 1:
        room = np.minimum(np.diff(edges, prepend=-np.inf), np.diff(edges, append=np.inf))
        digits = (-np.floor(np.log10(room / 2))).astype(int).tolist()
        is_common = np.searchsorted(known, edges, side="right") - np.searchsorted(known, edges) >= 0.02 * len(known)
        edges = np.where(is_common, edges, [round(e, d) for e, d in zip(edges.tolist(), digits, strict=True)])
    # A pile of rows at the largest value, as where a scale is capped, gets a band of its own.
    return np.unique(np.where(edges < distinct[-1], edges, _round_number_from(*distinct[-2:].tolist())))


def _round_number_from(low: float, high: float) -> float:
    """At least `low` and below `high`, with few digits."""
    scales = (10.0**digits for digits in range(15))
    return next((number for scale in scales if low <= (number := np.ceil(low * scale) / scale) < high), low)


def _edges_between_enough(count: Ints, fewest: int) -> Ints:
    kept, gathered, left = [], 0, int(count.sum())
    for edge, people in enumerate(count[:-1].tolist()):
        gathered, left = gathered + people, left - people
        if min(gathered, left) >= fewest:
            kept.append(edge)
            gathered = 0
    return np.array(kept, dtype=np.intp)
