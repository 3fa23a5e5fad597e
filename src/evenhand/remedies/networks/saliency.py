"""Step 8 in the user's terms: saliency by feature, not by column."""

import numpy as np

from evenhand.core.arrays import Floats
from evenhand.neural import Network, saliency
from evenhand.remedies.networks.task import Task


def feature_saliency(task: Task, network: Network, head: str = "target", label: int = 0) -> Floats:
    """(steps, features) on the test rows, with each feature's columns summed."""
    inputs = task.inputs
    # A column that is constant in training has learnt nothing, so its gradient says nothing.
    varies = np.ptp(inputs.values[task.fit].reshape(-1, inputs.values.shape[-1]), axis=0) > 0
    channels = [[column for column in channel if varies[column]] for channel in inputs.channels]
    one_hot = [levels for channel in channels if (levels := [each for each in channel if inputs.is_level[each]])]
    rows, device = inputs.values[task.test], task.training.device
    by_column = np.atleast_2d(saliency(network, rows, head=head, label=label, one_hot=one_hot, device=device).values)
    return np.column_stack([by_column[:, channel].sum(axis=1) for channel in channels])
