"""The mitigation, from tables to its result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evenhand.core.errors import EvenhandError, listing, quoted, suggestion
from evenhand.core.options.mitigate import MitigateOptions
from evenhand.inference.constraints import check_goal_names
from evenhand.inference.levelling import levelled_down
from evenhand.inference.paired import GroupChange, group_changes
from evenhand.inference.sharing import round_count
from evenhand.jobs.audit.warnings import input_warnings
from evenhand.jobs.mitigate.candidates import AssessedCandidate, CandidateSet, decisions, gather, protected_read
from evenhand.jobs.mitigate.prepare import prepare
from evenhand.jobs.mitigate.result import CandidateResult, Findings, MitigateResult, Status
from evenhand.jobs.mitigate.testing import Audited, candidate_results, measured_on
from evenhand.jobs.mitigate.verdict import verdict_of
from evenhand.learn.execution import Fitter
from evenhand.learn.learners import Learner
from evenhand.policy.choice import Basis
from evenhand.remedies.search import Search, remedies_for
from evenhand.store.groups import KnownGroups
from evenhand.store.model import About, Model


@dataclass(frozen=True, eq=False)
class Searched:
    """A finished search. Any candidate's result can be had from it, with no more fitting."""

    candidates: CandidateSet
    exact: tuple[CandidateResult, ...]
    shared: tuple[CandidateResult, ...]

    def result(self, wanted: str | None = None) -> MitigateResult:
        candidates, search = self.candidates, self.candidates.search
        training, testing, cohort = search.problem(search.split.train), search.problem(search.split.test), search.cohort
        chosen, basis = self._chosen(wanted)
        entry, unmitigated = candidates.entries[chosen], candidates.entries[candidates.unmitigated]
        start = Audited.of(search, unmitigated.candidate, "validation", "test")
        before, after = (Audited.of(search, each.candidate, "test") for each in (unmitigated, entry))
        _, pooled = measured_on(search, entry.candidate, "validation", "test")
        verdict = verdict_of(
            training, testing, after.measurement, pooled, entry.assessment.selected, basis, search.options.confidence
        )
        rows = cohort.rows.showing({g.key for g in start.exact.groups if not g.hidden}, search.options.min_group)
        sizes, changes = (len(search.split.train), len(search.split.test)), _changes(search, unmitigated, entry)
        exact = Findings(rows, *sizes, self.exact, start.exact, before.exact, after.exact, changes)
        shared = replace(exact, rows=rows.redacted(rows.used), candidates=self.shared, start=start.shared)
        if after.exact.hidden:
            audits = start.shared, before.shared, after.shared
            shared = Findings(
                shared.rows, round_count(sizes[0]), round_count(sizes[1]), self.shared, *audits, changes, True
            )
        others = [each for i, each in enumerate(candidates.entries) if candidates.choice.on_front[i] and i != chosen]
        # The test rows hold too few events of some groups to say how they fare.
        levelling = levelled_down(testing.conditions, before.measurement, after.measurement, training.criteria)
        return MitigateResult(
            options=replace(cohort.pinned(search.options), choose=wanted),
            source=cohort.table.file_name,
            selection_is_favourable=cohort.selection_is_favourable,
            clustered=cohort.cluster is not None,
            chosen=chosen,
            unmitigated=candidates.unmitigated,
            before_confirming=candidates.choice.before_confirming if basis == "confirm" else None,
            basis=basis,
            verdict=verdict,
            exact=exact,
            shared=shared,
            levelling=tuple(levelling),
            inferences=tuple(candidates.proposals[entry.remedy].inferences or _any_inferences(candidates)),
            remedies={name: remedy.summary for name, remedy in candidates.remedies.items()},
            extras={name: each.extra(entry.candidate) for name, each in candidates.proposals.items() if each.extra},
            models=(_model(search, entry, verdict.status), *(_model(search, each, "estimate_only") for each in others)),
            saves_rule_only=any(not s.built_in and s.name == entry.candidate.scores.learner for s in search.learners),
            warnings=tuple(input_warnings(after.shared.whole, after.setting)),
            notes=(
                *cohort.notes,
                *search.features.notes,
                *(n for each in candidates.proposals.values() for n in each.notes),
            ),
        )

    def _chosen(self, wanted: str | None) -> tuple[int, Basis]:
        candidates = self.candidates
        offered = {each.id: index for index, each in enumerate(candidates.entries) if candidates.offered[index]}
        if wanted is None or offered.get(wanted) == candidates.choice.chosen:
            return candidates.choice.chosen, candidates.choice.basis
        if wanted not in offered:
            front = [name for name, index in offered.items() if candidates.choice.on_front[index]]
            raise EvenhandError(
                f"No candidate {quoted(wanted)} is on offer.{suggestion(str(wanted), offered)} "
                f"The front is {listing(front, 40)}."
            )
        return offered[wanted], "user"


def run_search(
    data: Any, test: Any, options: MitigateOptions, learners: Sequence[Learner], fitter: Fitter, events: Any = None
) -> Searched:
    check_goal_names(options.goals)
    remedies = remedies_for(options)
    candidates = gather(prepare(data, test, events, options, learners, fitter), remedies)
    return Searched(candidates, *candidate_results(candidates))


def _any_inferences(candidates: CandidateSet) -> Sequence[Any]:
    return next((each.inferences for each in candidates.proposals.values() if each.inferences), ())


def _changes(search: Search, before: AssessedCandidate, after: AssessedCandidate) -> tuple[GroupChange, ...]:
    testing, favoured = search.problem(search.split.test), int(search.cohort.selection_is_favourable)
    old, new = ((decisions(search, each.candidate, "test") == favoured).view(np.uint8) for each in (before, after))
    return group_changes(testing.sample, old, new, testing.census.confusion.people >= search.options.min_group)


def _model(search: Search, entry: AssessedCandidate, status: Status) -> Model:
    options, cohort, candidate = search.options, search.cohort, entry.candidate
    about = About(
        id=entry.id,
        remedy=entry.remedy,
        learner=candidate.scores.learner,
        attribute_use=entry.attribute_use,
        status=status,
        goals=options.goal,
        meets_goals=entry.assessment.is_met,
        outcome=options.outcome or "",
        classes=cohort.classes,
        selected=round(entry.assessment.selected, 3),
        missing=options.missing,
        exclude=options.exclude,
        sequences=search.windows.recipe.to_dict() if search.windows else None,
        binary_floats=False,
    )
    groups = (KnownGroups.of(cohort.recipes[i], cohort.attributes[i]) for i in protected_read(search, candidate))
    estimators = tuple(each.scorer for each in candidate.estimates)
    return Model(about, candidate.scores.scorer, candidate.rule, estimators, tuple(groups))
