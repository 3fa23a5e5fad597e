"""The scan, from a table to its result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from evenhand.core.arrays import Bools, Floats
from evenhand.core.errors import EvenhandError, quoted
from evenhand.core.options.scan import ScanOptions
from evenhand.data.cohort import Cohort, Predictions, build_cohort
from evenhand.data.reading import read_table
from evenhand.data.splits import hold_out, strata_of
from evenhand.disclosure import Shared, count_people, is_large_enough, printed_threshold, singles_out, total_people
from evenhand.inference.criteria import Criteria, judged_metrics
from evenhand.inference.evaluation import evaluate
from evenhand.inference.explanations import Gap, Why
from evenhand.inference.results import Omissions
from evenhand.inference.sample import Sample
from evenhand.jobs.audit.rule import cuts_for
from evenhand.jobs.audit.warnings import input_warnings
from evenhand.jobs.scan import categories
from evenhand.jobs.scan.inputs import choose_inputs
from evenhand.jobs.scan.result import Proxies, ScannedColumn, ScanResult
from evenhand.jobs.scan.subgroups import find_subgroups
from evenhand.learn.execution import Progress
from evenhand.metrics.definitions import AUC, BASE_RATE, FPR, PPV, SELECTION_RATE, TPR, Setting, metrics_for
from evenhand.metrics.grouping import NOT_RECORDED, Attribute, Partition, Values, group_name
from evenhand.metrics.ranking import Ranking

FEWEST_OF_EACH_OUTCOME = 10
_AUDITED = (BASE_RATE, SELECTION_RATE, TPR, FPR, PPV, AUC)


class ScanRun:
    """Holds the rows. `exact` is the analyst's result, and `shared` the same scan of the rows that may be shared."""

    def __init__(self, data: Any, options: ScanOptions, progress: Progress | None = None) -> None:
        table = read_table(data, options.columns(), options, every_column=True)
        cohort = build_cohort(table, options, Predictions(options.score))
        setting = Setting(cohort.classes, scores=True, selection_is_favourable=cohort.selection_is_favourable)
        criteria = Criteria(
            options.min_group,
            cohort.with_default_references(options.min_group).reference,
            judged_metrics((), metrics_for(setting), options.tolerance, options.min_ratio),
            cohort.selection_is_favourable,
            errors_are_harms=options.favourable is None,
        )
        self._scanner = scanner = _Scanner(cohort, options, progress)
        score, folds = scanner.scores()
        [(rule, threshold)] = cuts_for(score, Ranking.of_rows(score, scanner.y_true, cohort.weight)[0], options)
        self._outline = ScanResult(
            options,
            table.file_name,
            setting,
            criteria,
            cohort.person,
            rule,
            threshold,
            folds,
            cohort.rows,
            cohort.notes,
        )
        self._search = _Search(scanner, score, threshold)
        self.exact = self._search.result(self._outline, scanner.inputs.others)

    @cached_property
    def shared(self) -> Shared[ScanResult]:
        """The scores, the threshold, and the protected columns' bands and references are those of the exact run."""
        exact, scored = self.exact, self._search.scored
        redaction = scored.sample.redaction(scored.min_group)
        outline = replace(self._outline, criteria=exact.criteria.after(redaction))
        if (search := self._search_of(redaction.keep)) is None:
            result = replace(outline, rows=outline.rows.showing((), scored.min_group))
        else:
            result = search.shared_result(outline, exact if outline.criteria == exact.criteria else None)
        if exact.rule.source != "given":
            threshold = printed_threshold(scored.threshold, (search or self._search).scored.tally, scored.min_group)
            result = replace(result, printed_threshold=threshold)
        omissions = Omissions.of(redaction, exact.findings, result.findings)
        rows, omitted = result.rows.redacted(int(redaction.keep.sum())), tuple(dict.fromkeys(_omitted(exact, result)))
        return Shared(replace(result, rows=rows, omissions=omissions, omitted=omitted))

    def _search_of(self, keep: Bools) -> "_Search | None":
        """Return `None` where too few people or columns are left to scan."""
        if keep.all():
            return self._search
        kept, cohort = self._search.scored.take(np.flatnonzero(keep)), self._scanner.cohort
        cohort = replace(
            cohort,
            table=cohort.table.filter(keep),
            outcome=kept.sample.outcome,
            score=kept.score,
            weight=kept.sample.weight,
            cluster=kept.sample.cluster,
            attributes=kept.sample.attributes,
        )
        try:
            scanner = _Scanner(cohort, self.exact.options)
        except EvenhandError:
            return None
        return _Search(scanner, kept.score, kept.threshold)


class _Scanner:
    """A cohort's columns and halves, and the models that are trained on them."""

    def __init__(self, cohort: Cohort, options: ScanOptions, progress: Progress | None = None) -> None:
        self.cohort, self.options, self._progress = cohort, options, progress
        self.y_true = np.asarray(cohort.outcome == 1)
        _refuse_too_few(cohort, self.y_true, options)
        self.inputs = choose_inputs(cohort, self.y_true, options)
        self.halves = hold_out(np.arange(len(self.y_true)), 0.5, strata_of(cohort), cohort.cluster, options.seed)

    def scores(self) -> tuple[Floats, int | None]:
        """Return the given scores, or else the default learner's and the number of its folds."""
        if self.cohort.score is not None:
            return self.cohort.score, None
        # The learners take a second to load, which a scan that trains nothing is spared.
        from evenhand.jobs.scan.models import default_scores

        return default_scores(self.cohort, self.inputs.model_inputs, self.options, self._progress)

    def proxies(self) -> tuple[Proxies, ...]:
        if not self.cohort.attributes:
            return ()
        from evenhand.jobs.scan.models import find_proxies

        return find_proxies(self.cohort, self.inputs.every, self.halves, self.options, self._progress)


class _Search:
    """The slow parts of the scan of one set of rows, each worked out once for both its exact and its shared result."""

    def __init__(self, scanner: _Scanner, score: Floats, threshold: float) -> None:
        cohort, everybody = scanner.cohort, categories.everybody(len(score))
        sample = (
            cohort.sample
            if cohort.attributes
            else Sample.of([everybody], scanner.y_true.view(np.int8), cohort.weight, cohort.cluster).as_one_group()
        )
        self.scored = scored = categories.ScoredSample(sample, score, threshold, scanner.options.min_group)
        self._cohort, self._inputs, self._proxies = cohort, scanner.inputs, scanner.proxies()
        self._measurement = scored.measure(sample.cell, sample.grouping.partitions, _AUDITED)
        [self._whole], _ = scored.categories(everybody)
        self._protected = {
            partition.attributes: _attribute(partition, sample) for partition in sample.grouping.partitions[1:]
        }
        self._subgroups = list(find_subgroups(self._inputs.cuts, scored, scanner.halves))
        self._blanks = categories.blanks_by_group(self._inputs.cuts, cohort.attributes, scored)
        self._columns: dict[tuple[str, Values, frozenset[str]], ScannedColumn] = {}

    def result(self, outline: ScanResult, others: Sequence[Attribute]) -> ScanResult:
        """Return `outline` with its figures. `others` are the categories of the columns that are not protected."""
        scored, criteria = self.scored, outline.criteria
        evaluation = evaluate(self._measurement, criteria, threshold=scored.threshold)
        gaps = [Gap(f.attributes, f.values, f.metric, f.against, f.threshold) for f in evaluation.findings]
        columns = categories.with_flags(
            [
                *(
                    self._column(
                        groups,
                        True,
                        frozenset(group_name(k.values) for k in criteria.withheld if k.attributes == names),
                    )
                    for names, groups in self._protected.items()
                ),
                *(self._column(attribute, False, frozenset()) for attribute in others),
            ]
        )
        by_name = {attribute.name: attribute for attribute in (*self._protected.values(), *others)}
        return replace(
            outline,
            rows=outline.rows.showing({group.key for group in evaluation.groups if not group.hidden}, scored.min_group),
            warnings=tuple(input_warnings(evaluation.whole, outline.setting)),
            whole=self._whole,
            evaluation=evaluation,
            explanations=Why.of(gaps, self._measurement, scored.threshold, scored.min_group).explanations(),
            columns=columns,
            gaps=tuple(categories.reach_gaps(columns, self._whole, by_name, self._cohort.reference, scored, criteria)),
            subgroups=tuple(subgroup for subgroup, _ in self._subgroups),
            proxies=self._proxies,
            blanks=tuple(self._blanks),
            leaks=self._inputs.leaks,
            unused=self._inputs.unused,
        )

    def shared_result(self, outline: ScanResult, known: ScanResult | None) -> ScanResult:
        """Return a result that singles out nobody. `known` is the exact one, where it has the same rows and groups."""
        scored, cluster = self.scored, self.scored.sample.cluster
        groups = {attribute.name: attribute for attribute in self._cohort.attributes}
        pooled = [attribute for attribute in groups.values() if singles_out(attribute.codes, cluster, scored.min_group)]
        others = [categories.shareable(attribute, scored, pooled) for attribute in self._inputs.others]
        is_same = all(new is old for new, old in zip(others, self._inputs.others, strict=True))
        result = known if known and is_same else self.result(outline, others)
        cuts = {cut.fine.name: cut for cut in self._inputs.cuts}
        blanks = tuple(
            safe
            for own in result.blanks
            for safe in categories.shareable_blanks(
                own, cuts[own.column].is_blank, groups.get(own.protected or ""), scored
            )
        )
        # Of the categories that a leak can name, only the blank may be thin.
        has_many_blanks = {own.column for own in blanks}
        leaks = tuple(
            replace(leak, value=None) if leak.value == NOT_RECORDED and leak.column not in has_many_blanks else leak
            for leak in result.leaks
        )
        return replace(result, subgroups=tuple(safe for _, safe in self._subgroups), blanks=blanks, leaks=leaks)

    def _column(self, attribute: Attribute, is_protected: bool, withheld: frozenset[str]) -> ScannedColumn:
        if (key := (attribute.name, attribute.levels, withheld)) not in self._columns:
            count = len(self._protected) + len(self._inputs.others)
            self._columns[key] = categories.scan_column(attribute, is_protected, withheld, self.scored, count)
        return self._columns[key]


def _attribute(partition: Partition, sample: Sample) -> Attribute:
    """Return a protected column, or a crossing of several, as one column."""
    levels = tuple(group_name(values) if values[1:] else values[0] for values in partition.values)
    return Attribute(" & ".join(partition.attributes), levels, partition.group_of_cell[sample.cell])


def _omitted(exact: ScanResult, shared: ScanResult) -> Iterator[str]:
    """Yield names of columns at most: the exact run's bands and rules rest on the people who were taken out."""
    flagged, with_gap = {column.column for column in shared.flagged}, {gap.column for gap in shared.gaps}
    yield from sorted(f"a flag on {column.column}" for column in exact.flagged if column.column not in flagged)
    yield from sorted(f"a gap across {gap.column}" for gap in exact.gaps if gap.column not in with_gap)
    # The halves differ, so one fault can show as another rule, even as the opposite error in everybody else.
    kept = {clause.column for subgroup in shared.confirmed for clause in subgroup.conditions}
    if any(kept.isdisjoint(clause.column for clause in subgroup.conditions) for subgroup in exact.confirmed):
        yield "a badly served subgroup"


def _refuse_too_few(cohort: Cohort, y_true: Bools, options: ScanOptions) -> None:
    if count_people(y_true.view(np.uint8), 2, cohort.cluster).min() < FEWEST_OF_EACH_OUTCOME:
        raise EvenhandError(
            f"A scan needs at least {FEWEST_OF_EACH_OUTCOME} people whose {quoted(options.outcome)} is "
            f"{quoted(cohort.classes[1])}, and as many whose is not. It finds little with fewer than some hundreds."
        )
    if not is_large_enough(total_people(len(y_true), cohort.cluster), options.min_group):
        raise EvenhandError(f"The table has fewer people than --min-group, {options.min_group}. Lower it.")
