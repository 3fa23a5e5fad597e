"""The thesis's threshold sheet: each experiment's candidates and their differences, with the winner marked."""

from collections.abc import Sequence

from evenhand.jobs.study.result import ColumnStudy, Thresholds
from evenhand.policy.threshold_sheet import ThresholdCandidate
from evenhand.report import cells
from evenhand.report.blocks import Cell, Mark, Paragraph
from evenhand.report.study import wording
from evenhand.report.study.layout import Columns, WideTable, row_names

KEY = (
    "Each candidate is Youden's threshold on the out-of-fold scores of the whole set or of one group, or a summary of "
    "the groups'. The difference is the best group less the worst, averaged over precision, recall and F1. Blue "
    "\u2605: the fairness threshold. Search: the fairest of all thresholds near the best J. The last columns apply "
    "the same thresholds to the test rows."
)
NO_THRESHOLDS = Paragraph("There is no threshold sheet: it needs one column with two groups that are large enough.")


def threshold_table(column: ColumnStudy, most_candidates: int | None = None) -> WideTable | None:
    """Past `most_candidates`, a candidate is shown only if it is the whole set's or wins somewhere."""
    found = {each: sheets for each, sheets in column.shared.thresholds.items() if sheets.chosen.winner is not None}
    if not found:
        return None
    chosen = [each.chosen for each in found.values()]
    names = [
        (each.learner, wording.SAMPLINGS[each.sampling], wording.feature_set_name(each.features, column))
        for each in found
    ]
    # Which groups have a threshold depends on their outcomes alone, so every row has the same candidates.
    positions: Sequence[int] = range(len(chosen[0].candidates))
    if most_candidates and len(positions) > most_candidates:
        positions = sorted({0, *(sheet.winner or 0 for sheet in chosen)})
    pair = ("Threshold", "Difference")
    blocks = [
        Columns(
            chosen[0].candidates[index].name if index else "Whole set",
            pair,
            [_pair(sheet.candidates[index], wins=index == sheet.winner) for sheet in chosen],
        )
        for index in positions
    ]
    blocks += [
        Columns("", ("Variance",), [[cells.significant(sheet.variance, 2)] for sheet in chosen]),
        Columns("Search", pair, [_pair(sheet.search, wins=False) for sheet in chosen]),
        Columns("Difference on the test rows", ("Whole set's", "Fairness"), list(map(_tested, found.values()))),
    ]
    return WideTable("Thresholds", row_names(("Learner", "Sampling", "Features"), names), blocks, KEY)


def _pair(candidate: ThresholdCandidate | None, wins: bool) -> list[Cell]:
    if candidate is None:
        return [cells.decimal(None)] * 2
    mark: Mark | None = "blue" if wins else None
    star = " \u2605" * wins
    threshold = Cell(f"{candidate.threshold:.4f}{star}", candidate.threshold, f'0.0000"{star}"', mark)
    return [threshold, cells.decimal(candidate.difference, 4)]


def _tested(thresholds: Thresholds) -> list[Cell]:
    sheet = thresholds.tested
    if sheet is None:
        return [cells.decimal(None)] * 2
    return [cells.decimal(sheet.candidates[index].difference, 4) for index in (0, sheet.winner or 0)]
