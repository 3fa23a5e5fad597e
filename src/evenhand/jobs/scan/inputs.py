"""Which columns a scan looks at, and which it sets aside as ids, free text or leaks."""

from dataclasses import dataclass

import numpy as np

from evenhand.core.arrays import Bools
from evenhand.core.errors import EvenhandError, listing, quoted
from evenhand.core.options.scan import ScanOptions
from evenhand.data.cohort import Cohort
from evenhand.data.header import name_key
from evenhand.data.ids import is_free_text
from evenhand.data.people import People
from evenhand.jobs.scan.categories import occupied
from evenhand.jobs.scan.columns import FREE_TEXT, POOLED, Cut, as_spelt, cut_levels, cut_numbers
from evenhand.learn.choosing import UnusedColumn, choose_features
from evenhand.learn.features import Feature, Features
from evenhand.learn.leaks import LEAKS, Leak, possible_leak, without_leaks
from evenhand.metrics.grouping import Attribute, Grouping, group_name

SUSPECT = "a possible leak of the outcome"


@dataclass(frozen=True)
class Inputs:
    every: Features
    model_inputs: Features  # Without the protected columns, unless --features names them.
    cuts: tuple[Cut, ...]  # For the search for subgroups.
    protected: tuple[Attribute, ...]  # The user's own groups, and with --intersect their combinations.
    others: tuple[Attribute, ...]
    leaks: tuple[Leak, ...]
    unused: tuple[UnusedColumn, ...]


def choose_inputs(cohort: Cohort, y_true: Bools, options: ScanOptions) -> Inputs:
    table, people = cohort.table, People(cohort.cluster, len(y_true))
    groups = {table.column_name(each.name): each for each in cohort.attributes}
    named = {*groups, *map(table.column_name, options.features)}
    offered = choose_features(table, options, never=options.score)
    choice = without_leaks(offered, cohort, np.arange(len(y_true)), options)
    unused, cuts = list(choice.unused), {}
    leaks = [Leak(each.name, "copy", left_out=True) for each in unused if each.reason == LEAKS]
    for feature in choice.every:
        if feature.name not in groups and _is_free_text(feature, people):
            unused.append(UnusedColumn(feature.name, FREE_TEXT))
            continue
        cut = _cut(feature, groups.get(feature.name), cohort, people, options)
        leak = possible_leak(cut.fine, cut.edges is not None, POOLED, y_true, people, feature.name not in named)
        leaks += [leak] if leak else []
        if leak and leak.left_out:
            unused.append(UnusedColumn(feature.name, SUSPECT))
        else:
            cuts[feature.name] = cut
    model_inputs = choice.inputs.only(cuts)
    if not cuts or not (options.score or model_inputs.columns):
        left_out = "".join(f" {quoted(each.name)} was left out as {each.reason}." for each in unused[:10])
        if cuts:
            raise EvenhandError(
                f"Only the protected columns {listing(cuts)} are left for a model to learn from. "
                f"Give --score, or name the model's inputs with --features.{left_out}"
            )
        raise EvenhandError(f"No column is left to scan.{left_out}")
    return Inputs(
        choice.every.only(cuts),
        model_inputs,
        tuple(cuts.values()),
        (*map(occupied, cohort.attributes), *(_crossed(cohort) if options.intersect else ())),
        tuple(occupied(cut.coarse()) for name, cut in cuts.items() if name not in groups),
        tuple(leaks),
        tuple(unused),
    )


def _is_free_text(feature: Feature, people: People) -> bool:
    if feature.levels is None:
        return False
    codes, size = feature.values, len(feature.levels)
    return is_free_text(feature.name, feature.levels, np.bincount(codes, minlength=size), people.by_code(codes, size))


def _cut(feature: Feature, groups: Attribute | None, cohort: Cohort, people: People, options: ScanOptions) -> Cut:
    """A protected column of numbers is searched finely too, unless the user said how to group it."""
    fewest = people.fewest_in_a_category(options.min_group)
    is_grouped = name_key(feature.name) in map(name_key, (*options.bins, *options.merge))
    if groups is not None and (is_grouped or feature.is_time or feature.levels is not None):
        return cut_levels(groups, people, fewest)
    if feature.levels is not None:
        return cut_levels(as_spelt(feature, cohort.table.column(feature.name)), people, fewest)
    return cut_numbers(feature if groups is None else Feature(groups.name, feature.values), people, fewest)


def _crossed(cohort: Cohort) -> list[Attribute]:
    grouping = Grouping.of(cohort.attributes, intersect=True)
    return [
        Attribute(" & ".join(each.attributes), tuple(map(group_name, each.values)), each.group_of_cell[grouping.cell])
        for each in grouping.partitions
        if len(each.attributes) > 1
    ]
