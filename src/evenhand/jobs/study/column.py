"""From one protected column's fits to its sheets and findings."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, get_args

import numpy as np

from evenhand.core.arrays import Floats
from evenhand.inference.paired import Reading
from evenhand.jobs.study.bench import EvaluationSet, Measured
from evenhand.jobs.study.changes import changes
from evenhand.jobs.study.findings import Trial, findings, rankings, trials
from evenhand.jobs.study.grid import ColumnFits, StudyGrid
from evenhand.jobs.study.result import (
    FEATURE_SETS,
    SPLITS,
    ColumnStudy,
    Experiment,
    Remedy,
    Sizes,
    SplitName,
    StudyFigures,
    StudyModel,
    Thresholds,
)
from evenhand.jobs.study.sizes import group_sizes, rounded_sizes
from evenhand.metrics.definitions import AUC
from evenhand.policy.rules import Threshold
from evenhand.policy.threshold_sheet import ThresholdSheet, ThresholdSheets


class _Scored(NamedTuple):
    """One candidate. Each pair is the exact copy and then the shared one."""

    test_score: Floats
    experiments: Mapping[SplitName, tuple[Experiment, Experiment]]
    readings: Mapping[SplitName, Mapping[str, Reading]]
    thresholds: tuple[Thresholds, Thresholds] | None


class ColumnScorer:
    def __init__(self, grid: StudyGrid, column: ColumnFits) -> None:
        self._grid, self._column = grid, column
        rows = {"cv": column.rounds[-1].train["none"], "test": column.rounds[-1].scored}
        self._benches = {
            split: EvaluationSet.of(grid.cohort, grid.outcome, rows[split], column.partition.attributes, grid.options)
            for split in SPLITS
        }

    def study(self) -> ColumnStudy:
        experiments: dict[tuple[StudyModel, SplitName], Sequence[Experiment]] = {}
        thresholds: dict[StudyModel, tuple[Thresholds, Thresholds]] = {}
        tried: dict[Remedy, list[Trial]] = {remedy: [] for remedy in get_args(Remedy)}
        auc: dict[str, Reading] = {}
        # One learner at a time, as readings hold several numbers for every row.
        for learner in self._grid.learners:
            scored = self._scored(learner.name)
            experiments |= {(each, split): self._compared(scored, each, split) for each in scored for split in SPLITS}
            thresholds |= {each: found.thresholds for each, found in scored.items() if found.thresholds}
            for remedy, found in self._trials(scored, StudyModel(learner.name)).items():
                tried[remedy] += found
            auc[learner.name] = scored[StudyModel(learner.name)].readings["test"][AUC.name]
        sizes = group_sizes(self._grid.cohort, self._grid.outcome, self._column, self._grid.options.min_group)
        hides = any(bench.hides_a_group for bench in self._benches.values())
        exact, shared = (
            StudyFigures(
                tuple(map(self._rounded, sizes)) if copy and hides else sizes,
                {key: pair[copy] for key, pair in experiments.items()},
                {key: pair[copy] for key, pair in thresholds.items()},
            )
            for copy in (0, 1)
        )
        final, ranked = self._column.rounds[-1], rankings(self._benches["test"], auc)
        attributes = self._column.partition.attributes
        return ColumnStudy(attributes, final.removed, final.proxies, exact, shared, findings(tried), *ranked)

    def _rounded(self, sizes: Sizes) -> Sizes:
        benches = self._benches["test"], self._benches["cv"]
        test, train = (bench.coarseness_of_rows.get(sizes.values, 1) for bench in benches)
        return rounded_sizes(sizes, test, train)

    def _scored(self, learner: str) -> dict[StudyModel, _Scored]:
        identities = {each: self._column.fits[each].keys for each in self._column.fits if each.learner == learner}
        distinct = {identity: candidate for candidate, identity in identities.items()}
        found = {identity: self._score(candidate) for identity, candidate in distinct.items()}
        return {candidate: found[identity] for candidate, identity in identities.items()}

    def _score(self, candidate: StudyModel) -> _Scored:
        scores = self._grid.scores(self._column.fits[candidate])
        measured = {split: bench.measure(scores[split]) for split, bench in self._benches.items()}
        return _Scored(
            scores["test"],
            {split: (Experiment(each.exact, {}), Experiment(each.shared, {})) for split, each in measured.items()},
            {split: bench.read(scores[split]) for split, bench in self._benches.items()},
            self._thresholds(measured),
        )

    def _thresholds(self, measured: Mapping[SplitName, Measured]) -> tuple[Thresholds, Thresholds] | None:
        options, test = self._grid.options, self._benches["test"]
        choosing, testing = (ThresholdSheets(measured[split].measurement, options.min_group) for split in SPLITS)
        chosen = next(iter(choosing.build(options.youden_slack)), None)
        if chosen is None:
            return None
        can_test = chosen.winner is not None and test.shown[1:].sum() > 1
        return (
            Thresholds(chosen, testing.applied(chosen) if can_test else None),
            Thresholds(chosen, testing.applied(chosen) if can_test else None),
        )

    def _compared(
        self, scored: Mapping[StudyModel, _Scored], candidate: StudyModel, split: SplitName
    ) -> list[Experiment]:
        new, bench = scored[candidate], self._benches[split]
        compared = [Experiment(each.evaluation, {}) for each in new.experiments[split]]
        for axis, baseline in candidate.baselines().items():
            old = scored[baseline]
            shifts = {
                name: bench.compare(each, old.readings[split][name]) for name, each in new.readings[split].items()
            }
            compared = [
                Experiment(after.evaluation, {**after.changes, **changes(axis, after, before, shifts, exact)})
                for after, before, exact in zip(compared, old.experiments[split], (True, False), strict=True)
            ]
        return compared

    def _trials(self, scored: Mapping[StudyModel, _Scored], baseline: StudyModel) -> dict[Remedy, list[Trial]]:
        """A remedy that gives the same tested model as an earlier one, or as none, has nothing to be tried."""
        bench, plain = self._benches["test"], scored[baseline]
        remedied: dict[Remedy, StudyModel] = {
            **{name: baseline._replace(features=name) for name in FEATURE_SETS if name != "all"},
            "balanced": baseline._replace(sampling="balanced"),
        }
        tried, seen = {}, {self._column.fits[baseline].keys[-1]}
        for remedy, candidate in remedied.items():
            if (model := self._column.fits[candidate].keys[-1]) not in seen:
                seen.add(model)
                new = scored[candidate].readings["test"]
                tried[remedy] = trials(bench, baseline.learner, new, plain.readings["test"])
        if plain.thresholds:
            tried["fairness_threshold"] = self._threshold_trials(baseline, plain.test_score, plain.thresholds[0].chosen)
        return tried

    def _threshold_trials(self, baseline: StudyModel, score: Floats, sheet: ThresholdSheet) -> list[Trial]:
        """The fairness threshold against the whole set's Youden threshold, both chosen out of fold."""
        if sheet.fairness_threshold is None:
            return []
        bench, chosen_on = self._benches["test"], self._benches["cv"].sample
        commonest = int(np.bincount(chosen_on.outcome, chosen_on.sample_weight).argmax())
        new, old = (
            bench.read_decisions(Threshold(threshold, commonest)(score))
            for threshold in (sheet.fairness_threshold, sheet.candidates[0].threshold)
        )
        return trials(bench, baseline.learner, new, old)
