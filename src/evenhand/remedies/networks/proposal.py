"""The networks as candidates: a baseline, reweighing, every fine-tuned epoch, and steering from the protected head."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from evenhand.core.arrays import Floats
from evenhand.learn.encoding import Encoder
from evenhand.neural import Checkpoints, MultitaskResult, Network, Outputs, Progress, predict
from evenhand.neural.runtime import one_thread
from evenhand.policy.choice import Assessment
from evenhand.policy.common_threshold import best_threshold
from evenhand.policy.rules import RuleInputs
from evenhand.remedies.networks.examination import Examination, NetworkCandidate
from evenhand.remedies.networks.findings import BASELINE, REWEIGHING, STEERING, NetworkFindings
from evenhand.remedies.networks.scorecards import ScoredDecisions
from evenhand.remedies.networks.setup import PRESETS, network_of, task_of
from evenhand.remedies.networks.task import Task
from evenhand.remedies.search import AttributeInference, Candidate, Proposal, Scores, Search
from evenhand.remedies.steer import inference, steered
from evenhand.store.network import NetworkHead

# The baseline, reweighing, and the method's training, passes, fine-tuning and scoring.
_STAGES = 6
_RULE = (
    "Each network is cut at its own best threshold on the validation rows, and the baseline and reweighing stop at "
    "their best epoch. Steering goes beyond the published method: it corrects the score by the protected head's "
    "estimate. The screen is of the test rows."
)


def propose_networks(search: Search) -> Proposal:
    networks = Networks(search, *task_of(search))
    with one_thread():
        return networks.proposal()


@dataclass(eq=False)
class Networks:
    search: Search
    task: Task
    encoder: Encoder
    # The weights behind each set of scores, and their epoch.
    _sources: dict[Scores, tuple[Callable[[], Network], int]] = field(default_factory=dict)

    def proposal(self) -> Proposal:
        search, task, progress = self.search, self.task, self._progress()
        rivals = {}
        for name, label, train in ((BASELINE, "baseline", task.baseline), (REWEIGHING, "reweighed", task.reweighed)):
            epochs = train(progress)
            rivals[name] = search.at_best_threshold(self._heads(label, epochs, task.best_epoch(epochs))[0])
        result = task.multitask(progress)
        tuned = [
            search.at_best_threshold(self._heads(f"epoch {at + 1}", result.tuned, at, Outputs(scores, ()))[0])
            for at, scores in enumerate(result.scores)
        ]
        steering, inferences = self._steering(result) if search.options.attribute_use != "training" else ([], [])
        extra = partial(self._findings, result, rivals, steering)
        return Proposal([*rivals.values(), *tuned, *steering], inferences=inferences, extra=extra)

    def _heads(self, label: str, checkpoints: Checkpoints, at: int, validation: Outputs | None = None) -> list[Scores]:
        """The target's scores, and then each protected head's estimates."""
        task, network = self.task, partial(checkpoints.network, at)
        outputs = partial(predict, network(), device=task.training.device)
        both = validation or outputs(task.inputs.values[task.validation]), outputs(task.inputs.values[task.test])
        target = NetworkHead(network, self.encoder, tuple(task.targets)[1:])
        heads = [target, *(replace(target, protected=index) for index in range(len(both[1].protected)))]
        found = [Scores(label, head, task.validation, *map(head.proba, both)) for head in heads]
        self._sources[found[0]] = network, at + 1
        return found

    def _steering(self, result: MultitaskResult) -> tuple[list[Candidate], list[AttributeInference]]:
        """From the epoch that is best for the target, and from the best for both heads, before fine-tuning."""
        task, candidates = self.task, []
        of_target = task.target_losses(result.outputs)
        for at in dict.fromkeys([of_target.argmin(), (of_target + task.protected_losses(result.outputs)).argmin()]):
            scores, *estimates = self._heads("steered", result.checkpoints, int(at))
            candidates += steered(self.search, scores, estimates, task.classes, 1)
        inferences = [
            inference(attribute, groups[groups >= 0], replace(each, validation=each.validation[groups >= 0]), 1)
            for attribute, groups, each in zip(
                task.sample.attributes, task.groups[task.validation].T, estimates, strict=True
            )
        ]
        return candidates, inferences

    def _findings(
        self, result: MultitaskResult, rivals: dict[str, Candidate], steering: list[Candidate], chosen: Candidate
    ) -> NetworkFindings:
        options, task = self.search.options, self.task
        metric = "balanced_accuracy" if options.objective == "net_benefit" else options.objective
        examination = Examination(task, metric, self._threshold)
        if steering:
            rivals = rivals | {STEERING: chosen if chosen in steering else max(steering, key=self._merit)}
        with one_thread():
            candidates = {name: self._network_candidate(each) for name, each in rivals.items()}
            shown = ("chosen model", self._network_candidate(chosen)) if chosen.scores in self._sources else None
            screen = examination.screen(candidates[BASELINE].network, task.test)
            columns = examination.columns(result, candidates, shown)
        return NetworkFindings(PRESETS[network_of(options)].name, options.outcome or "", metric, _RULE, screen, columns)

    def _network_candidate(self, candidate: Candidate) -> NetworkCandidate:
        def margin(outputs: Outputs) -> Floats:
            return candidate.rule.margin(RuleInputs(outputs.targets[:, 0], (), outputs.protected))

        network, epoch = self._sources[candidate.scores]
        decided = (_decided(candidate, part) for part in ("validation", "test"))
        return NetworkCandidate(network(), next(decided), next(decided), epoch, margin if candidate.estimates else None)

    def _merit(self, candidate: Candidate) -> tuple[float, ...]:
        """The best that meets the goals, or else the nearest miss."""
        problem = self.search.problem(self.task.validation)
        found = Assessment.of(problem, problem.measure(_decided(candidate, "validation").decision.view(np.uint8)), 0.5)
        return (-max([0, *(each.excess for each in found.statuses)]), *found.objective)

    def _threshold(self, scores: Floats, outcomes: Floats) -> float:
        """A further outcome is cut as the main one would be."""
        problem, known = self.search.problem(self.task.validation), ~np.isnan(outcomes)
        if len(np.unique(outcomes[known])) < 2:
            return 0.5
        sample = replace(problem.sample.take(known), outcome=outcomes[known].astype(np.int8))
        return best_threshold(replace(problem, sample=sample), scores[known]).threshold

    def _progress(self) -> Progress:
        epochs, finished = self.task.training.epochs, 0

        def report(stage: str, done: int, total: int) -> None:
            nonlocal finished
            if self.search.fitter.progress:
                self.search.fitter.progress(finished * epochs + done, _STAGES * epochs)
            finished += done == total

        return report


def _decided(candidate: Candidate, part: str) -> ScoredDecisions:
    score, *estimates = (getattr(each, part) for each in (candidate.scores, *candidate.estimates))
    return ScoredDecisions(score[:, -1], candidate.rule.margin(RuleInputs(score[:, -1], (), estimates)) >= 0)
