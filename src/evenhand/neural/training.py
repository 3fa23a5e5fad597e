"""The one training loop: steps 1 and 2 for a single network, and step 4 for a stack of checkpoints."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from evenhand.core.errors import EvenhandError
from evenhand.neural.autograd import AutogradLearner, can_stack
from evenhand.neural.checkpoints import Checkpoints
from evenhand.neural.dense import DenseLearner
from evenhand.neural.loss import Examples
from evenhand.neural.network import Network, State
from evenhand.neural.options import Progress, Training
from evenhand.neural.runtime import CPU, Purpose, how_many_fit, stream
from evenhand.neural.trunks import Dense

# Rows are gathered, and masks drawn, for a stretch of batches at a time. A CUDA graph holds one stretch.
LONGEST_STRETCH = 32


def train(network: Network, examples: Examples, options: Training, progress: Progress) -> Checkpoints:
    """Train from the network's weights, and keep those of every epoch."""
    checkpoints = Checkpoints(network)
    start = {name: value[None] for name, value in network.state_dict().items()}
    epochs = run_epochs(network, start, examples, options, stream(options.seed, Purpose.TRAINING))
    for epoch in range(options.epochs):
        checkpoints.extend(next(epochs))
        progress("train", epoch + 1, options.epochs)
    return checkpoints


def fine_tune(
    network: Network, checkpoints: Checkpoints, examples: Examples, options: Training, progress: Progress
) -> Checkpoints:
    """Move each checkpoint of `network` into a single-task network, and train it on the targets with a fresh Adam."""
    targets = network.heads.targets
    single, examples = network.without_protected_heads(), examples.first_outputs(targets)
    tuned = Checkpoints(single)
    together = _stack_size(single, examples, options)
    for first in range(0, len(checkpoints), together):
        stack = checkpoints.stack(range(first, min(first + together, len(checkpoints))), network.device)
        stack |= {name: stack[name][:, :targets].contiguous() for name in ("head.weight", "head.bias")}
        # Every stack starts the stream again, so checkpoints differ by their weights and not by their luck.
        epochs = run_epochs(single, stack, examples, options, stream(options.seed, Purpose.TUNING))
        for _ in range(options.tune_epochs):
            stack = next(epochs)
        tuned.extend(stack)
        progress("fine-tune", len(tuned), len(checkpoints))
    return tuned


def run_epochs(
    network: Network, stack: State, examples: Examples, options: Training, random: np.random.Generator
) -> Iterator[State]:
    """The stack's weights after each epoch, for as long as the caller asks. The next epoch overwrites them."""
    learner = (
        DenseLearner(network.spec, network.heads, stack, examples, options)
        if isinstance(network.spec, Dense)
        else AutogradLearner(network, stack, examples, options)
    )
    rows, size = len(examples.inputs), options.batch_size
    stretch = size * min(LONGEST_STRETCH, how_many_fit(size * examples.inputs[0].numel(), CPU))
    # Batch norm cannot train on one row, so a lone last row sits that epoch out.
    used = rows - 1 if rows % size == 1 else rows
    while True:
        for chosen in torch.from_numpy(random.permutation(rows)[:used]).split(stretch):
            with _lone_rows_explained():
                learner.learn(chosen, random)
        stack = learner.stack()
        # Any overflow in the trunk reaches the head within a step.
        if not stack["head.weight"].isfinite().all():
            raise EvenhandError("Training overflowed. Scale the inputs to about -3..3, or lower learning_rate.")
        yield stack


def _stack_size(network: Network, examples: Examples, options: Training) -> int:
    if not isinstance(network.spec, Dense) and not can_stack(network, examples, options):
        return 1
    weights = sum(value.numel() for value in network.state_dict().values())
    rows = min(options.batch_size, len(examples.inputs))
    # A weight comes with its gradient and Adam's two averages.
    return how_many_fit(4 * weights + rows * network.numbers_per_row, network.device)


@contextmanager
def _lone_rows_explained() -> Iterator[None]:
    """Only a trial tells: over the steps of a sequence, batch norm does train on one row."""
    try:
        yield
    except ValueError as error:
        if "more than 1 value per channel" not in str(error):
            raise
        raise EvenhandError("Batch norm cannot train on one row at a time. Give a batch_size of 2 or more.") from error
