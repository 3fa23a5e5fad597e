"""Step 8 in the user's terms: saliency by feature, not by column."""

from collections.abc import Callable

import numpy as np

from evenhand.core.arrays import Floats
from evenhand.neural import Network, Outputs, predict, saliency
from evenhand.neural.interpretation import rule_saliency
from evenhand.remedies.networks.task import Task

Margin = Callable[[Outputs], Floats]
_NUDGE = 1e-4


def feature_saliency(
    task: Task, network: Network, head: str = "target", label: int = 0, margin: Margin | None = None
) -> Floats:
    """(steps, features) on the test rows, with each feature's columns summed. `margin` takes the place of a head."""
    inputs = task.inputs
    # A column that is constant in training has learnt nothing, so its gradient says nothing.
    varies = np.ptp(inputs.values[task.fit].reshape(-1, inputs.values.shape[-1]), axis=0) > 0
    channels = [[column for column in channel if varies[column]] for channel in inputs.channels]
    one_hot = [levels for channel in channels if (levels := [each for each in channel if inputs.is_level[each]])]
    rows, device = inputs.values[task.test], task.training.device
    if margin is None:
        found = saliency(network, rows, head=head, label=label, one_hot=one_hot, device=device)
    else:
        slopes = _slopes(margin, predict(network, rows, device=device))
        found = rule_saliency(network, rows, slopes, one_hot=one_hot, device=device)
    return np.column_stack([np.atleast_2d(found.values)[:, channel].sum(axis=1) for channel in channels])


def _slopes(margin: Margin, outputs: Outputs) -> Outputs:
    """The margin's derivative by each probability, from a nudge that keeps it between 0 and 1."""
    parts = [each.astype(float) for each in (outputs.targets, *outputs.protected)]
    start, slopes = margin(Outputs(parts[0], tuple(parts[1:]))), [np.zeros_like(each) for each in parts]
    for part, slope in zip(parts, slopes, strict=True):
        for column in range(part.shape[1]):
            held = part[:, column].copy()
            step = _NUDGE * held * (1 - held)
            part[:, column] += step
            slope[:, column] = (margin(Outputs(parts[0], tuple(parts[1:]))) - start) / np.where(step > 0, step, 1)
            part[:, column] = held
    return Outputs(slopes[0], tuple(slopes[1:]))
