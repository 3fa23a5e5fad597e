"""The two entry points: the whole multi-task method, and the single-task fit that it is compared with."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from evenhand.core.arrays import Floats, Ints
from evenhand.neural.checkpoints import Checkpoints
from evenhand.neural.dropout import require_dropout
from evenhand.neural.heads import Heads
from evenhand.neural.inputs import Array, inputs_for, read_inputs, read_protected, read_targets, read_weights
from evenhand.neural.loss import Examples, gather_examples
from evenhand.neural.network import Network, require_rows_apart
from evenhand.neural.options import Progress, Training, silent
from evenhand.neural.probing import Probe
from evenhand.neural.runtime import choose_device
from evenhand.neural.scoring import Outputs, for_scoring, outputs_of, stack_outputs, trunk_features
from evenhand.neural.training import fine_tune, train
from evenhand.neural.trunks import Spec
from evenhand.neural.uncertainty import Uncertainty, run_passes

DEFAULTS = Training()


@dataclass(frozen=True)
class MultitaskResult:
    """Every array has the checkpoints on its first axis, and speaks of the evaluation rows."""

    checkpoints: Checkpoints
    """The multi-task network after each epoch."""
    outputs: Outputs
    """Both of its heads, with dropout off."""
    target_uncertainty: Uncertainty
    protected_uncertainty: Uncertainty
    tuned: Checkpoints
    """Each checkpoint as a single-task network after fine-tuning: the method's candidates."""
    scores: Floats
    """Their scores with dropout off: (checkpoints, rows, targets)."""
    probe: tuple[Floats, ...]
    """For each protected label, what a fresh probe of their trunks predicts: (checkpoints, rows, groups)."""


def fit_multitask(
    trunk: Spec | nn.Module,
    inputs: Array,
    targets: Array,
    protected: Array,
    evaluation: Array,
    *,
    weights: Array | None = None,
    options: Training = DEFAULTS,
    progress: Progress = silent,
) -> MultitaskResult:
    """Train with a protected head, measure every epoch's uncertainty, fine-tune every epoch, and score `evaluation`.

    `targets` holds 0, 1 or NaN, and `protected` holds groups numbered from 0, or -1. Each has one column or several.
    """
    rows = read_inputs(inputs, trunk)
    groups = read_protected(protected, len(rows))
    network, examples = _prepare(trunk, rows, targets, groups, weights, options)
    held_out = inputs_for(network, evaluation)
    require_dropout(network.trunk, examples.inputs, network.numbers_per_row)

    checkpoints = train(network, examples, options, progress)
    outputs, of_targets, of_protected = _measure_uncertainty(network, checkpoints, held_out, options, progress)
    tuned = fine_tune(network, checkpoints, examples, options, progress)
    probe = Probe(examples.inputs, groups, options.seed) if options.probe else None
    scored = stack_outputs(_score(tuned, held_out, probe, progress), len(tuned))
    return MultitaskResult(checkpoints, outputs, of_targets, of_protected, tuned, scored.targets, scored.protected)


def fit_single_task(
    trunk: Spec | nn.Module,
    inputs: Array,
    targets: Array,
    *,
    weights: Array | None = None,
    options: Training = DEFAULTS,
    progress: Progress = silent,
) -> Checkpoints:
    """The baseline, or with `weights` the reweighed model. `.network(-1)` of the result is the last epoch's."""
    rows = read_inputs(inputs, trunk)
    network, examples = _prepare(trunk, rows, targets, np.empty((len(rows), 0), np.int64), weights, options)
    return train(network, examples, options, progress)


def _prepare(
    trunk: Spec | nn.Module, rows: Tensor, targets: Array, groups: Ints, weights: Array | None, options: Training
) -> tuple[Network, Examples]:
    device = choose_device(options.device)
    outcomes = read_targets(targets, len(rows))
    heads = Heads(outcomes.shape[1], tuple(int(codes.max()) + 1 for codes in groups.T))
    network = Network(trunk, tuple(rows.shape[1:]), heads, options.seed).to(device)
    examples = gather_examples(rows.to(device), outcomes, groups, read_weights(weights, len(rows)), options)
    if network.spec is None:
        require_rows_apart(network.trunk, examples.inputs)
    return network, examples


def _measure_uncertainty(
    network: Network, checkpoints: Checkpoints, inputs: Tensor, options: Training, progress: Progress
) -> tuple[Outputs, Uncertainty, Uncertainty]:
    of_targets: list[Uncertainty] = []
    of_protected: list[Uncertainty] = []

    def visit() -> Iterator[Outputs]:
        for checkpoint in checkpoints.visit(for_scoring(network, network.device)):
            features = trunk_features(checkpoint, inputs)
            yield outputs_of(checkpoint, features)
            passes = run_passes(checkpoint, inputs, features, options)
            of_targets.append(passes.target_uncertainty)
            of_protected.append(passes.protected_uncertainty)
            progress("uncertainty", len(of_targets), len(checkpoints))

    outputs = stack_outputs(visit(), len(checkpoints))
    return outputs, _stacked(of_targets), _stacked(of_protected)


def _stacked(parts: list[Uncertainty]) -> Uncertainty:
    return Uncertainty(np.stack([part.value for part in parts]), np.stack([part.error for part in parts]))


def _score(tuned: Checkpoints, inputs: Tensor, probe: Probe | None, progress: Progress) -> Iterator[Outputs]:
    """Each network's scores, with the probe in the place of the protected head that it no longer has."""
    for done, network in enumerate(tuned.visit(for_scoring(tuned.network(0), inputs.device)), start=1):
        features = trunk_features(network, inputs)
        yield Outputs(outputs_of(network, features).targets, probe.read(network, features) if probe else ())
        progress("score", done, len(tuned))
