"""Which columns a scan looks at, each cut into a few categories, and which it sets aside as ids, free text or leaks."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.core.errors import EvenhandError, listing, quoted
from evenhand.core.options.commands import ScanOptions
from evenhand.data.bands import band_codes, band_name, rounded_edges
from evenhand.data.cohort import Cohort
from evenhand.data.header import name_key
from evenhand.data.ids import is_free_text
from evenhand.data.labels import labels
from evenhand.data.numbers import MOST_NUMBERS_AS_GROUPS
from evenhand.data.tables import Column
from evenhand.disclosure import count_people, is_large_enough, total_people
from evenhand.learn.choosing import UnusedColumn, choose_features
from evenhand.learn.features import Feature, Features
from evenhand.learn.leaks import LEAKS, Leak, possible_leak, without_leaks
from evenhand.metrics.grouping import Attribute

FREE_TEXT, SUSPECT = "like an id or free text", "a possible leak of the outcome"
POOLED = "(rare values)"
MOST_LEVELS, FEWEST_OF_EACH_OUTCOME = 20, 10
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


@dataclass(frozen=True)
class Inputs:
    every: Features
    model_inputs: Features  # Without the protected columns, unless --features names them.
    cuts: tuple[Cut, ...]  # For the search for subgroups.
    others: tuple[Attribute, ...]  # The categories of the columns that are not protected.
    leaks: tuple[Leak, ...]
    unused: tuple[UnusedColumn, ...]


def choose_inputs(cohort: Cohort, options: ScanOptions) -> Inputs:
    table, y_true = cohort.table, np.asarray(cohort.outcome == 1)
    _refuse_too_few(cohort, y_true, options)
    people = total_people(len(y_true), cohort.cluster)
    fewest = max(options.min_group, min(max(people // 10, 5), 30), people // 500)
    groups = {table.column_name(attribute.name): attribute for attribute in cohort.attributes}
    named = {*groups, *map(table.column_name, options.features)}
    offered = choose_features(table, options, never=options.score)
    choice = without_leaks(offered, cohort, np.arange(len(y_true)), options)
    unused, cuts = list(choice.unused), {}
    leaks = [Leak(column.name, "copy", left_out=True) for column in unused if column.reason == LEAKS]
    for feature in choice.every:
        if feature.name not in groups and _is_free_text(feature, cohort.cluster):
            unused.append(UnusedColumn(feature.name, FREE_TEXT))
            continue
        cut = _cut(feature, groups.get(feature.name), cohort, fewest, options)
        leak = possible_leak(cut.fine, cut.edges is not None, POOLED, y_true, cohort.cluster, feature.name not in named)
        leaks += [leak] if leak else []
        if leak and leak.left_out:
            unused.append(UnusedColumn(feature.name, SUSPECT))
        else:
            cuts[feature.name] = cut
    model_inputs = choice.inputs.only(cuts)
    if not cuts or (cohort.score is None and not model_inputs.columns):
        left_out = "".join(f" {quoted(column.name)} was left out as {column.reason}." for column in unused[:10])
        if cuts:
            raise EvenhandError(
                f"Only the protected columns {listing(cuts)} are left for a model to learn from. "
                f"Give --score, or name the model's inputs with --features.{left_out}"
            )
        raise EvenhandError(f"No column is left to scan.{left_out}")
    others = tuple(occupied(cut.coarse()) for name, cut in cuts.items() if name not in groups)
    return Inputs(choice.every.only(cuts), model_inputs, tuple(cuts.values()), others, tuple(leaks), tuple(unused))


def occupied(attribute: Attribute) -> Attribute:
    """Return it without the levels that no row has."""
    has_rows = np.bincount(attribute.codes, minlength=len(attribute.levels)) > 0
    levels = tuple(level for level, kept in zip(attribute.levels, has_rows, strict=True) if kept)
    return Attribute(attribute.name, levels, (np.cumsum(has_rows) - 1).astype(attribute.codes.dtype)[attribute.codes])


def cut_numbers(feature: Feature, cluster: Ints | None, fewest: int) -> Cut:
    """Return bands of at least `fewest` people."""
    known = np.sort(feature.values[~np.isnan(feature.values)])
    edges = rounded_edges(known)
    codes = band_codes(feature.values, edges)
    kept = _edges_between_enough(count_people(codes, len(edges) + 2, cluster)[:-1], fewest)
    codes = np.append(np.searchsorted(kept, np.arange(len(edges) + 1)), len(kept) + 1).astype(np.uint8)[codes]
    ends = [0, *np.searchsorted(known, edges[kept], side="right"), len(known)]
    is_common = is_large_enough(count_people(codes, len(kept) + 2, cluster)[:-1], fewest)
    only = tuple(
        float(known[first]) if common and known[first] == known[end - 1] else None
        for (first, end), common in zip(pairwise(ends), is_common, strict=True)
    )
    printed = np.array([_impersonal_edge(edge, known, feature.values, cluster, fewest) for edge in edges[kept]])
    cut = Cut(Attribute(feature.name, (), codes), printed, only)
    return replace(cut, fine=replace(cut.fine, levels=(*(cut.band_name(b, b) for b in range(len(only))), None)))


def _impersonal_edge(edge: float, known: Floats, values: Floats, cluster: Ints | None, fewest: int) -> float:
    """Return an edge that parts the same rows, and is not the long number that a few people have."""
    first, end = np.searchsorted(known, edge), np.searchsorted(known, edge, side="right")
    if first == end or float(f"{edge:.3g}") == edge:
        return edge
    is_unrounded = end - first >= 0.02 * len(known) or np.count_nonzero(np.diff(known)) < MOST_NUMBERS_AS_GROUPS
    if not is_unrounded or is_large_enough(count_people((values == edge).view(np.uint8), 2, cluster)[1], fewest):
        return edge
    half = float(known[end] - edge) / 2
    return round(float(edge) + half, -int(np.floor(np.log10(half))))


def _refuse_too_few(cohort: Cohort, y_true: Bools, options: ScanOptions) -> None:
    if count_people(y_true.view(np.uint8), 2, cohort.cluster).min() < FEWEST_OF_EACH_OUTCOME:
        raise EvenhandError(
            f"A scan needs at least {FEWEST_OF_EACH_OUTCOME} people whose {quoted(options.outcome)} is "
            f"{quoted(cohort.classes[1])}, and as many whose is not. It finds little with fewer than some hundreds."
        )
    if not is_large_enough(total_people(len(y_true), cohort.cluster), options.min_group):
        raise EvenhandError(f"The table has fewer people than --min-group, {options.min_group}. Lower it.")


def _edges_between_enough(people: Ints, fewest: int) -> Ints:
    kept, gathered, left = [], 0, int(people.sum())
    for edge, in_band in enumerate(people[:-1].tolist()):
        gathered, left = gathered + in_band, left - in_band
        if min(gathered, left) >= fewest:
            kept.append(edge)
            gathered = 0
    return np.array(kept, dtype=np.intp)


def _cut_levels(attribute: Attribute, cluster: Ints | None, fewest: int) -> Cut:
    blank = np.array([level is None for level in attribute.levels])
    people = count_people(attribute.codes, len(blank), cluster) * ~blank
    commonest = np.argsort(-people, kind="stable")[:MOST_LEVELS]
    kept = np.sort(commonest[is_large_enough(people[commonest], fewest)])
    pooled = [POOLED] * bool(len(kept) < (~blank).sum())
    code_of = np.where(blank, len(kept) + len(pooled), len(kept)).astype(np.uint8)
    code_of[kept] = np.arange(len(kept))
    levels = (*(attribute.levels[level] for level in kept), *pooled, None)
    return Cut(Attribute(attribute.name, levels, code_of[attribute.codes]))


def _as_spelt(feature: Feature, column: Column) -> Attribute:
    """Return a feature's levels, in the table's own spelling."""
    keys, spelt = feature.levels or (), labels(column)
    spelling = np.zeros(len(keys), dtype=np.intp)
    spelling[feature.values] = spelt.codes
    levels = tuple(spelt.levels[code] if key else None for key, code in zip(keys, spelling, strict=True))
    return Attribute(feature.name, levels, feature.values)


def _is_free_text(feature: Feature, cluster: Ints | None) -> bool:
    if feature.levels is None:
        return False
    rows, people = (count_people(feature.values, len(feature.levels), by) for by in (None, cluster))
    return is_free_text(feature.name, feature.levels, rows, people)


def _cut(feature: Feature, groups: Attribute | None, cohort: Cohort, fewest: int, options: ScanOptions) -> Cut:
    """A protected column of numbers is searched finely too, unless the user said how to group it."""
    is_grouped = name_key(feature.name) in map(name_key, (*options.bins, *options.merge))
    if groups is not None and (is_grouped or feature.is_time or feature.levels is not None):
        return _cut_levels(groups, cohort.cluster, fewest)
    if feature.levels is not None:
        return _cut_levels(_as_spelt(feature, cohort.table.column(feature.name)), cohort.cluster, fewest)
    return cut_numbers(feature if groups is None else Feature(groups.name, feature.values), cohort.cluster, fewest)
