"""From a search and its options to the task of the networks."""

from dataclasses import dataclass

import numpy as np

from evenhand.core.arrays import Floats
from evenhand.core.errors import EvenhandError, listing, quoted
from evenhand.core.options.mitigate import MitigateOptions
from evenhand.data.header import name_key
from evenhand.data.labels import labels
from evenhand.data.outcomes import read_outcome
from evenhand.data.sequences import to_sequences
from evenhand.data.splits import hold_out, strata_of
from evenhand.data.tables import Column
from evenhand.learn.encoding import Encoder
from evenhand.learn.network_inputs import NetworkInputs
from evenhand.neural import GRU, ChannelwiseLSTM, Dense, Spec, Training
from evenhand.neural.runtime import choose_device
from evenhand.remedies.networks.task import Task
from evenhand.remedies.search import Search

# Beyond this many rows a small network gains little, while a rule's error keeps falling: more go to validation.
AMPLE_ROWS = 10_000
VALIDATION_SHARES = (0.25, 0.5)
# A small table gets smaller batches, or it would be trained in too few steps.
FEWEST_STEPS_IN_AN_EPOCH, SMALLEST_BATCH = 16, 8


@dataclass(frozen=True)
class Preset:
    """The loss weights are the paper's. Recurrent networks overfit long before its 100 epochs."""

    name: str
    loss_weights: tuple[float, float]
    epochs: int
    batch_size: int


PRESETS = {
    "dense": Preset("A dense network", (4.5, 0.25), 100, 256),
    "lstm": Preset("A channel-wise LSTM", (5, 0.5), 30, 64),
    "gru": Preset("A two-layer GRU", (6, 0.25), 30, 64),
}


def network_of(options: MitigateOptions) -> str:
    return options.network or ("gru" if options.day else "lstm" if options.id else "dense")


def check_options(options: MitigateOptions) -> None:
    choose_device(options.device)
    training_of(options, rows=1)
    if network_of(options) != "dense" and not options.id:
        raise EvenhandError(f"--network {options.network} reads sequences. Give --id, with --events or --day.")
    roles = (options.outcome, options.weight, options.cluster, *options.protected, *options.features)
    if both := [name for name in options.also_predict if name_key(name) in {name_key(each or "") for each in roles}]:
        raise EvenhandError(f"--also-predict names {listing(both)}, which another option names too.")


def training_of(options: MitigateOptions, rows: int) -> Training:
    preset = PRESETS[network_of(options)]
    target_weight, protected_weight = options.loss_weights or preset.loss_weights
    tuned = ("focal_gamma", "learning_rate", "passes", "tune_epochs")
    return Training(
        epochs=options.epochs or preset.epochs,
        batch_size=options.batch_size or min(preset.batch_size, max(rows // FEWEST_STEPS_IN_AN_EPOCH, SMALLEST_BATCH)),
        target_weight=target_weight,
        protected_weight=protected_weight,
        seed=options.seed,
        device=options.device,
        **{name: value for name in tuned if (value := getattr(options, name)) is not None},
    )


def task_of(search: Search) -> tuple[Task, Encoder]:
    """Some training people are kept back, so that each rule is fitted to the very network that is saved.

    Folds will not do: their networks differ too much, and a rule fitted out of fold drifts on their average.
    """
    options, cohort = search.options, search.cohort
    share = float(np.clip(1 - AMPLE_ROWS / len(search.split.train), *VALIDATION_SHARES))
    inner = hold_out(search.split.train, share, strata_of(cohort), cohort.cluster, options.seed)
    # The dense network reads the summaries, as the classic learners do.
    windows = None if network_of(options) == "dense" else search.windows
    features = windows.fixed if windows else search.features.inputs
    if not (windows or features.columns):
        raise EvenhandError("The remedy 'multitask' never reads the protected columns, and the table has no others.")
    encoder = Encoder.fit(features, inner.train)
    inputs = NetworkInputs.of(encoder, features, to_sequences(windows.readings, windows.recipe) if windows else None)
    targets = {options.outcome or "": search.sample.outcome.astype(float)}
    targets |= {name: _target(cohort.table.column(name), options.positive) for name in options.also_predict}
    for name, target in targets.items():
        if not {0, 1} <= set(np.unique(target[inner.train])):
            raise EvenhandError(f"The network's training rows do not hold both outcomes of {quoted(name)}.")
    trunk, training = _trunk(network_of(options), inputs), training_of(options, len(inner.train))
    criteria = search.problem(search.split.train).criteria
    rows = inner.train, inner.test, search.split.test
    return Task(inputs, trunk, training, targets, search.sample, criteria, *rows), encoder


def _trunk(network: str, inputs: NetworkInputs) -> Spec:
    return ChannelwiseLSTM(inputs.channels) if network == "lstm" else GRU() if network == "gru" else Dense()


def _target(column: Column, positive: str | None) -> Floats:
    found = labels(column)
    try:
        codes = read_outcome(column, positive if positive and found.find(positive) is not None else None, False).codes
    except EvenhandError:
        raise EvenhandError(
            f"--also-predict {quoted(column.name)} has the values {listing(found.recorded)}. "
            "Write it as 0 and 1, as yes and no, or with the labels of the outcome."
        ) from None
    return np.where(codes < 0, np.nan, codes)
