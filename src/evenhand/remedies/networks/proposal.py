"""The networks as candidates: a baseline, reweighing, every fine-tuned epoch, and steering from the protected head."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from evenhand.core.arrays import Floats
from evenhand.decide.choice import Assessment
from evenhand.decide.common_threshold import best_threshold
from evenhand.learn.encoding import Encoder
from evenhand.neural import Checkpoints, MultitaskResult, Outputs, Progress
from evenhand.neural.runtime import one_thread
from evenhand.neural.scoring import predict_together
from evenhand.remedies.networks.examination import Entrant, Examination
from evenhand.remedies.networks.findings import BASELINE, REWEIGHING, STEERING, NetworkFindings
from evenhand.remedies.networks.scorecards import Decided
from evenhand.remedies.networks.setup import PRESETS, network_of, task_of
from evenhand.remedies.networks.task import Task
from evenhand.remedies.shared.candidate import Candidate, Inference, Proposal, Scores
from evenhand.remedies.shared.search import Search
from evenhand.remedies.steer import inference, steered
from evenhand.store.rules import Evidence
from evenhand.store.scorers.network import NetworkHead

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
    _epochs: dict[Scores, int] = field(default_factory=dict)

    def proposal(self) -> Proposal:
        task, progress = self.task, self._progress()
        rivals = {}
        for name, label, train in ((BASELINE, "baseline", task.baseline), (REWEIGHING, "reweighed", task.reweighed)):
            epochs = train(progress)
            rivals[name] = self._checkpoint(label, epochs, task.best_epoch(epochs))
        result = task.multitask(progress)
        tuned = [self._checkpoint(f"epoch {at + 1}", result.tuned, at, each) for at, each in enumerate(result.scores)]
        best = task.least_loss(result.outputs.targets[..., 0]) + 1
        steering, inferences = ([], []) if self.search.options.attribute_use == "training" else self._steering(best)
        extra = partial(self._findings, result, rivals, steering)
        return Proposal([*rivals.values(), *tuned, *steering], inferences=inferences, extra=extra)

    def _checkpoint(self, label: str, checkpoints: Checkpoints, at: int, validation: Floats | None = None) -> Candidate:
        task, network = self.task, checkpoints.network(at)
        validation = task.scores(network, task.validation) if validation is None else validation.astype(float)
        head = NetworkHead(lambda: [checkpoints.network(at)], self.encoder, tuple(task.targets)[1:])
        scores = Scores(label, head, task.validation, validation[:, :1], task.scores(network, task.test)[:, :1])
        self._epochs[scores] = at + 1
        return self.search.cut(scores)

    def _steering(self, epochs: int) -> tuple[list[Candidate], list[Inference]]:
        """A rule is only as sure as its rows are many, so the best number of epochs is trained again in each fold."""
        task, folds, train = self.task, self.search.folds, self.search.split.train
        networks = [task.with_heads(fold.train, epochs) for fold in folds]
        outputs = partial(predict_together, device=task.training.device)
        held_out = [outputs([each], task.inputs.values[fold.test]) for each, fold in zip(networks, folds, strict=True)]
        order = np.argsort(np.concatenate([fold.test for fold in folds]))
        test = outputs(networks, task.inputs.values[task.test])

        def scores_of(protected: int | None) -> Scores:
            head = NetworkHead(lambda: networks, self.encoder, tuple(task.targets)[1:], protected)
            validation = np.vstack([head.chances(each) for each in held_out])[order]
            return Scores("steered", head, train, validation, head.chances(test))

        scores, estimates = scores_of(None), [scores_of(column) for column in range(len(task.classes))]
        self._epochs[scores] = epochs
        inferences = [
            inference(attribute, groups[groups >= 0], replace(each, validation=each.validation[groups >= 0]), 1)
            for attribute, groups, each in zip(task.sample.attributes, task.groups[train].T, estimates, strict=True)
        ]
        return steered(self.search, scores, estimates, task.classes, 1), inferences

    def _findings(
        self, result: MultitaskResult, rivals: dict[str, Candidate], steering: list[Candidate], chosen: Candidate
    ) -> NetworkFindings:
        options, task = self.search.options, self.task
        metric = "balanced_accuracy" if options.objective == "net_benefit" else options.objective
        examination = Examination(task, metric, self._threshold)
        if steering:
            rivals = rivals | {STEERING: chosen if chosen in steering else max(steering, key=self._merit)}
        with one_thread():
            entrants = {name: self._entrant(each) for name, each in rivals.items()}
            shown = ("chosen model", self._entrant(chosen)) if chosen.scores in self._epochs else None
            screen = examination.screen(entrants[BASELINE].networks[0], task.test)
            columns = examination.columns(result, entrants, shown)
        return NetworkFindings(PRESETS[network_of(options)].name, options.outcome or "", metric, _RULE, screen, columns)

    def _entrant(self, candidate: Candidate) -> Entrant:
        def margin(outputs: Outputs) -> Floats:
            return candidate.rule.margin(Evidence(outputs.targets[:, 0], (), outputs.protected))

        scores = candidate.scores
        assert isinstance(scores.scorer, NetworkHead)
        shared_rows = np.searchsorted(scores.rows, self.task.validation)
        score, decision = _decided(candidate, "validation")
        validation = Decided(score[shared_rows], decision[shared_rows])
        steers = margin if candidate.estimates else None
        return Entrant(scores.scorer.networks(), validation, _decided(candidate, "test"), self._epochs[scores], steers)

    def _merit(self, candidate: Candidate) -> tuple[float, ...]:
        """The best that meets the goals, or else the nearest miss."""
        problem = self.search.problem(candidate.scores.rows)
        found = Assessment.of(problem, problem.measure(_decided(candidate, "validation").decision.view(np.uint8)), 0.5)
        return (-max([0, *(each.excess for each in found.standings)]), *found.worth)

    def _threshold(self, scores: Floats, outcomes: Floats) -> float:
        """A further outcome is cut as the main one would be."""
        problem, known = self.search.problem(self.task.validation), ~np.isnan(outcomes)
        if len(np.unique(outcomes[known])) < 2:
            return 0.5
        sample = replace(problem.sample.take(known), outcome=outcomes[known].astype(np.int8))
        return best_threshold(replace(problem, sample=sample), scores[known])

    def _progress(self) -> Progress:
        epochs, finished = self.task.training.epochs, 0

        def report(stage: str, done: int, total: int) -> None:
            nonlocal finished
            if self.search.fitter.progress:
                self.search.fitter.progress(finished * epochs + done, _STAGES * epochs)
            finished += done == total

        return report


def _decided(candidate: Candidate, part: str) -> Decided:
    score, *estimates = (getattr(each, part) for each in (candidate.scores, *candidate.estimates))
    return Decided(score[:, -1], candidate.rule.margin(Evidence(score[:, -1], (), estimates)) >= 0)
