"""The scan, from a table to its result."""

from dataclasses import replace
from typing import Any

import numpy as np

from evenhand.core.arrays import Bools, Floats
from evenhand.core.errors import EvenhandError, quoted
from evenhand.core.options.scan import ScanOptions
from evenhand.data.cohort import Cohort, Predictions
from evenhand.data.people import People
from evenhand.data.splits import Split, split_cohort
from evenhand.inference.results import Evaluation, Group
from evenhand.inference.sharing import STEP
from evenhand.jobs.audit.rule import cuts_for
from evenhand.jobs.audit.warnings import input_warnings
from evenhand.jobs.scan.categories import ScoredRows
from evenhand.jobs.scan.inputs import Inputs, choose_inputs
from evenhand.jobs.scan.quality import blanks_by_group
from evenhand.jobs.scan.reach import reach_gaps
from evenhand.jobs.scan.result import Proxies, ScanFigures, ScanResult
from evenhand.jobs.scan.sharing import coarseness
from evenhand.jobs.scan.subgroups import find_subgroups
from evenhand.jobs.scan.unknown import scan_columns
from evenhand.learn.execution import Progress
from evenhand.metrics.definitions import Setting
from evenhand.metrics.grouping import Attribute
from evenhand.metrics.ranking import Ranking
from evenhand.subgroups.residuals import Residuals

FEWEST_OF_EACH_OUTCOME = 10


def run_scan(data: Any, options: ScanOptions, progress: Progress | None = None) -> ScanResult:
    cohort, halves = split_cohort(data, None, 0.5, options, Predictions(options.score))
    y_true = np.asarray(cohort.outcome == 1)
    _refuse_too_few(cohort, y_true, options)
    inputs = choose_inputs(cohort, y_true, options)
    score, folds, proxies = _trained(cohort, y_true, inputs, halves, options, progress)
    [(rule, threshold)] = cuts_for(score, Ranking.of_rows(score, y_true, cohort.weight)[0], options)
    residuals = Residuals.of(score, y_true, cohort.weight, cohort.cluster)
    coarser = coarseness(inputs.protected, residuals, options.min_group)
    scored = ScoredRows.of(score, residuals, threshold, options.min_group, coarser)
    everybody = Attribute("", (None,), np.zeros(len(score), dtype=np.uint8))
    whole = scored.categories(everybody, scored.measured(everybody))
    attributes = [*inputs.protected, *inputs.others]
    columns = scan_columns(attributes, {each.name for each in inputs.protected}, scored)
    subgroups = find_subgroups(inputs.cuts, cohort, score, halves, scored)
    blanks = blanks_by_group(inputs.cuts, inputs.protected[: len(options.protected)], scored)
    exact, shared = (ScanFigures(cohort.rows, whole[s][0], columns[s], (), subgroups[s], blanks[s]) for s in (0, 1))
    by_name = {each.name: each for each in attributes}
    gaps = reach_gaps(exact, by_name, cohort.reference, scored, cohort.selection_is_favourable)
    groups = _protected_groups(exact)
    rows = cohort.rows.showing({g.key for g in groups.groups if not g.hidden}, options.min_group)
    return ScanResult(
        options=options,
        source=cohort.table.file_name,
        positive=cohort.classes[1],
        rule=rule,
        folds=folds,
        exact=replace(exact, rows=rows, gaps=gaps.exact),
        shared=replace(shared, rows=rows.redacted(rows.used), gaps=gaps.shared),
        rounded_to=STEP * coarser,
        proxies=proxies,
        leaks=inputs.leaks,
        unused=inputs.unused,
        warnings=tuple(input_warnings(groups.whole, Setting(cohort.classes, scores=True))),
        notes=cohort.notes,
    )


def _refuse_too_few(cohort: Cohort, y_true: Bools, options: ScanOptions) -> None:
    people = People(cohort.cluster, len(y_true))
    if people.by_code(y_true.view(np.uint8), 2).min() < FEWEST_OF_EACH_OUTCOME:
        raise EvenhandError(
            f"A scan needs at least {FEWEST_OF_EACH_OUTCOME} people whose {quoted(options.outcome)} is "
            f"{quoted(cohort.classes[1])}, and as many whose is not. It finds little with fewer than some hundreds."
        )
    if people.total < options.min_group:
        raise EvenhandError(f"The table has fewer people than --min-group, {options.min_group}. Lower it.")


def _trained(
    cohort: Cohort, y_true: Bools, inputs: Inputs, halves: Split, options: ScanOptions, progress: Progress | None
) -> tuple[Floats, int | None, tuple[Proxies, ...]]:
    """The scores, the folds behind them, and the proxies."""
    if cohort.score is not None and not cohort.attributes:
        return cohort.score, None, ()
    # The learners take a second to load, which a scan that trains nothing is spared.
    from evenhand.jobs.scan.models import default_scores, find_proxies
    from evenhand.learn.execution import open_fitter

    with open_fitter(options, progress=progress) as fitter:
        proxies = find_proxies(cohort, inputs.every, halves, fitter, options.min_group, options.seed)
        if cohort.score is not None:
            return cohort.score, None, proxies
        return *default_scores(cohort, y_true.view(np.int8), inputs.model_inputs, fitter, options.seed), proxies


def _protected_groups(figures: ScanFigures) -> Evaluation:
    """In the form that the audit's warnings, and its account of the rows left out, read."""
    keyed = [((), (), figures.whole)] + [
        ((column.column,), (each.value,), each)
        for column in figures.columns
        for each in column.categories
        if column.protected
    ]
    groups = (Group(names, values, c.hidden, c.n, c.people, {}, c.metrics, {}, {}) for names, values, c in keyed)
    return Evaluation(tuple(groups), (), (), {})
