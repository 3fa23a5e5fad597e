"""Every column cut into a few categories: numbers banded, and rare levels pooled."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.data.bands import band_codes, band_name, rounded_edges
from evenhand.data.labels import labels
from evenhand.data.people import People
from evenhand.data.tables import Column
from evenhand.learn.features import Feature
from evenhand.metrics.grouping import Attribute, Values

FREE_TEXT = "like an id or free text"
POOLED = "(rare values)"
MOST_LEVELS = 20
_SHOWN_BANDS = 5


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
        return band_name(*(None if end is None else number_text(end) for end in self.ends(first, last)))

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
    known = np.sort(feature.values[~np.isnan(feature.values)])
    edges = rounded_edges(known)
    codes = band_codes(feature.values, edges)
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


def _edges_between_enough(count: Ints, fewest: int) -> Ints:
    kept, gathered, left = [], 0, int(count.sum())
    for edge, people in enumerate(count[:-1].tolist()):
        gathered, left = gathered + people, left - people
        if min(gathered, left) >= fewest:
            kept.append(edge)
            gathered = 0
    return np.array(kept, dtype=np.intp)
