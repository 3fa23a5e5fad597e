"""Badly served subgroups, from the columns' codes to readable rules with figures."""

from collections.abc import Sequence

import numpy as np

from evenhand.core.arrays import Floats, Ints
from evenhand.data.cohort import Cohort
from evenhand.data.splits import Split
from evenhand.jobs.scan.categories import Both, ScoredRows, occupied
from evenhand.jobs.scan.columns import Cut, number_text
from evenhand.jobs.scan.result import Category, Clause, Subgroup
from evenhand.metrics.grouping import NOT_RECORDED, Attribute
from evenhand.subgroups.conditions import BinnedColumns
from evenhand.subgroups.confirmation import Half, Tested, areas, confirm, propose
from evenhand.subgroups.residuals import Residuals


def find_subgroups(
    cuts: Sequence[Cut], cohort: Cohort, score: Floats, halves: Split, everybody: ScoredRows
) -> Both[tuple[Subgroup, ...]]:
    grid = BinnedColumns(
        np.array([cut.fine.codes for cut in cuts], dtype=np.uint8).T,
        tuple(len(cut.fine.levels) for cut in cuts),
        tuple(cut.edges is not None for cut in cuts),
    )

    def half(rows: Ints) -> Half:
        # Each half is recalibrated alone, so that nothing learnt from one reaches the other.
        weight = None if cohort.weight is None else cohort.weight[rows]
        cluster = None if cohort.cluster is None else cohort.cluster[rows]
        return Half(grid.take(rows), Residuals.of(score[rows], everybody.residuals.y_true[rows], weight, cluster))

    proposals, confirming = propose(half(halves.train)), half(halves.test)
    scored = ScoredRows.of(
        score[halves.test], confirming.residuals, everybody.threshold, everybody.min_group, everybody.coarser
    )
    tested = sorted(confirm(proposals, confirming, everybody.min_group), key=lambda each: not each.confirmed)
    found = [_subgroup(each, cuts, score[halves.test], scored) for each in tested]
    return Both(tuple(each.exact for each in found), tuple(each.shared for each in found))


def _subgroup(tested: Tested, cuts: Sequence[Cut], score: Floats, scored: ScoredRows) -> Both[Subgroup]:
    proposal = tested.proposal
    conditions = tuple(_clause(cuts[column], codes) for column, codes in sorted(proposal.rule))
    name = " and ".join(each.text for each in conditions)
    if tested.p_value is None:
        hidden = Subgroup(conditions, False, Category(name, hidden=True))
        return Both(hidden, hidden)
    sides = occupied(Attribute("", (name, None), (~tested.inside).view(np.uint8)))
    exact, shared = scored.categories(sides, scored.measured(sides))
    found = areas(scored.residuals, score, tested.inside)
    return Both(
        *(
            Subgroup(conditions, tested.confirmed, figures[0], proposal.fault, tested.p_value, auc, proposal.merged)
            for figures, auc in ((exact, found and found[1]), (shared, found and round(found[1], 2)))
        )
    )


def _clause(cut: Cut, codes: Sequence[int]) -> Clause:
    name, levels = cut.fine.name, cut.fine.levels
    if cut.edges is not None and levels[codes[0]] is not None:
        above, at_most = cut.ends(codes[0], codes[-1])
        low, high = (None if end is None else number_text(end) for end in (above, at_most))
        if len(codes) == 1 and cut.only_values[codes[0]] is not None:
            text = f"{name} = {levels[codes[0]]}"
        elif low and high:
            text = f"{low} < {name} <= {high}"
        else:
            text = f"{name} > {low}" if low else f"{name} <= {high}" if high else f"{name} is recorded"
        return Clause(name, text, above=above, at_most=at_most)
    others = [code for code in np.unique(cut.fine.codes).tolist() if code not in codes]
    verb, named = ("is not", others) if 0 < len(others) < len(codes) else ("is", list(codes))
    words = [levels[code] or NOT_RECORDED for code in named]
    text = f"{name} {verb} {words[0]}" if len(words) == 1 else f"{name} {verb} one of {{{', '.join(words)}}}"
    text = f"{name} is recorded" if verb == "is not" and words == [NOT_RECORDED] else text
    return Clause(name, text, tuple(levels[code] for code in codes))
