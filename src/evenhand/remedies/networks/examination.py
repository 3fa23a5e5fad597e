"""Steps 5 to 8: score the checkpoints, sort them, set uncertainty against fairness, and take the saliency."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.inference.criteria import Criteria
from evenhand.inference.screening import ScreenedPair, screen_pairs
from evenhand.neural import Checkpoints, MultitaskResult, Network
from evenhand.policy.choice import pareto_ranks
from evenhand.remedies.networks.findings import (
    BASELINE,
    MOST_UNCERTAIN,
    PUBLISHED,
    Checkpoint,
    ColumnFindings,
    Contender,
    SaliencyMaps,
    Scorecard,
)
from evenhand.remedies.networks.saliency import Margin, feature_saliency
from evenhand.remedies.networks.scorecards import ScoredDecisions, group_auc, scorecards
from evenhand.remedies.networks.task import Task


class NetworkCandidate(NamedTuple):
    """A model's scores and decisions on the validation and the test rows."""

    network: Network
    validation: ScoredDecisions
    test: ScoredDecisions
    epoch: int | None = None
    margin: Margin | None = None  # Where its rule reads more than the score.


@dataclass(frozen=True, eq=False)
class Examination:
    task: Task
    performance: str  # The metric of the front.
    threshold_for: Callable[[Floats, Floats], float]  # From a target's validation scores and outcomes.
    among_fairest: int = 1  # The method picks the best performer among this many of the front's fairest points.

    @cached_property
    def criteria(self) -> Criteria:
        """With every reference named, so that validation and test rows agree on it."""
        sample, named = self.task.sample, self.task.criteria.reference
        largest = {
            each.name: each.levels[np.bincount(each.codes[self.task.fit]).argmax()] for each in sample.attributes
        }
        return replace(self.task.criteria, reference={**largest, **named})

    def candidate(self, network: Network, epoch: int | None = None) -> NetworkCandidate:
        validation, test = (self.task.scores(network, rows)[:, 0] for rows in (self.task.validation, self.task.test))
        threshold = self._threshold(validation)
        return NetworkCandidate(
            network,
            ScoredDecisions(validation, validation >= threshold),
            ScoredDecisions(test, test >= threshold),
            epoch,
        )

    def contenders(self, name: str, candidate: NetworkCandidate) -> list[Contender]:
        """One for each protected column."""
        cards = self._cards(candidate.validation, self.task.validation), self._cards(candidate.test, self.task.test)
        return [Contender(name, *pair, candidate.epoch) for pair in zip(*cards, strict=True)]

    def screen(self, baseline: Network, rows: Ints) -> tuple[ScreenedPair, ...]:
        task, decisions = self.task, {}
        validation, scores = task.scores(baseline, task.validation), task.scores(baseline, rows)
        for index, (name, outcome) in enumerate(task.targets.items()):
            decisions[name] = scores[:, index] >= self.threshold_for(validation[:, index], outcome[task.validation])
        outcomes = {name: outcome[rows] for name, outcome in task.targets.items()}
        return screen_pairs(outcomes, decisions, task.sample.take(rows), self.criteria)

    def columns(
        self,
        result: MultitaskResult,
        rivals: Mapping[str, NetworkCandidate],
        chosen: tuple[str, NetworkCandidate] | None = None,
    ) -> tuple[ColumnFindings, ...]:
        """`rivals` holds the baseline. Saliency is that of `chosen`, or else of the method's own pick."""
        cards = self._cards_of_all(result.scores)
        others = [self.contenders(name, candidate) for name, candidate in rivals.items()]
        of_baseline, found = feature_saliency(self.task, rivals[BASELINE].network), []
        for column, attribute in enumerate(self.task.sample.attributes):
            checkpoints = self._checkpoints(result, [each[column] for each in cards], column)
            uncertainty = [each.uncertainty for each in checkpoints]
            picks = {
                PUBLISHED: self._pick([each[column] for each in cards]),
                MOST_UNCERTAIN: int(np.argmax(uncertainty)),
            }
            own = {
                name: self.candidate(result.tuned.network(at), at + 1) for name, at in picks.items() if at is not None
            }
            name, shown = chosen or next(iter(own.items()))
            # An early checkpoint's protected head has hardly been trained.
            with_head = result.checkpoints.network(-1)
            maps = (
                of_baseline,
                feature_saliency(self.task, shown.network, margin=shown.margin),
                feature_saliency(self.task, with_head, "protected", column),
            )
            found.append(
                ColumnFindings(
                    attribute.name,
                    self.criteria.reference[attribute.name],
                    checkpoints,
                    tuple(each[column] for each in (*others, *(self.contenders(*pair) for pair in own.items()))),
                    _correlation(uncertainty, [each.scorecard.dir for each in checkpoints]),
                    _correlation(uncertainty, [each.scorecard.distance for each in checkpoints]),
                    SaliencyMaps(self.task.inputs.features, name, *maps),
                )
            )
        return tuple(found)

    def picked_from(self, checkpoints: Checkpoints) -> NetworkCandidate | None:
        """The same choice among a single-task network's epochs, for the first protected column."""
        outputs = checkpoints.predict(self.task.inputs.values[self.task.validation], device=self.task.training.device)
        index = self._pick([each[0] for each in self._cards_of_all(outputs.targets)])
        return None if index is None else self.candidate(checkpoints.network(index), index + 1)

    def _front(self, cards: Sequence[Scorecard]) -> Bools:
        costs = np.array([(each.performance[self.performance], each.distance) for each in cards], dtype=float) * [-1, 1]
        # A model that selects everybody has a DIR of exactly 1, and decides nothing.
        costs[np.isnan(costs).any(axis=1) | [each.performance["selection_rate"] in (0, 1) for each in cards]] = np.nan
        return (pareto_ranks(costs) == 0) & ~np.isnan(costs[:, 0])

    def _pick(self, cards: Sequence[Scorecard]) -> int | None:
        fairest = sorted(np.flatnonzero(self._front(cards)).tolist(), key=lambda index: cards[index].distance or 0)
        # Along a front, each step away from the fairest point performs better.
        return fairest[: self.among_fairest][-1] if fairest else None

    def _cards_of_all(self, scores: Floats) -> list[list[Scorecard]]:
        """From (checkpoints, validation rows, targets), to [checkpoint][column]."""
        sample = self.task.sample.take(self.task.validation)
        decided = (ScoredDecisions(each, each >= self._threshold(each)) for each in scores[..., 0].astype(float))
        return [scorecards(each, sample, self.criteria) for each in decided]

    def _threshold(self, scores: Floats) -> float:
        return self.threshold_for(scores, self.task.sample.outcome[self.task.validation].astype(float))

    def _cards(self, decided: ScoredDecisions, rows: Ints) -> list[Scorecard]:
        return scorecards(decided, self.task.sample.take(rows), self.criteria)

    def _checkpoints(self, result: MultitaskResult, cards: list[Scorecard], column: int) -> tuple[Checkpoint, ...]:
        on_front = self._front(cards)
        groups, weight = (
            self.task.groups[self.task.validation, column],
            self.task.sample.sample_weight[self.task.validation],
        )
        return tuple(
            Checkpoint(
                index + 1,
                card,
                bool(on_front[index]),
                float(result.protected_uncertainty.value[index, column]),
                float(result.protected_uncertainty.error[index, column]),
                float(result.target_uncertainty.value[index, 0]),
                group_auc(result.probe[column][index], groups, weight),
            )
            for index, card in enumerate(cards)
        )


def _correlation(first: Sequence[float | None], second: Sequence[float | None]) -> float | None:
    pairs = np.array([first, second], dtype=float)
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    if pairs.shape[1] < 3 or not np.ptp(pairs, axis=1).all():
        return None
    return float(np.corrcoef(pairs)[0, 1])
