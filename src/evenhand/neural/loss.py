"""The weighted loss of all heads. Training needs only its slope, so that is all that is computed."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.core.errors import EvenhandError
from evenhand.neural.heads import Heads
from evenhand.neural.options import Training


@dataclass(frozen=True)
class Examples:
    """Training rows. `labels` and `weights` are (outputs, rows); a missing label has the weight 0."""

    inputs: Tensor
    labels: Tensor
    weights: Tensor

    def first_outputs(self, count: int) -> "Examples":
        return Examples(self.inputs, self.labels[:count], self.weights[:count])

    def batches(self, rows: Tensor, size: int) -> list["Examples"]:
        """The given rows in batches, with weights that make each batch's loss a mean."""
        weights = self.weights.index_select(1, rows) / size
        weights[:, len(rows) - len(rows) % size :] *= size / (len(rows) % size or size)
        parts = self.inputs.index_select(0, rows).split(size), self.labels.index_select(1, rows).split(size, dim=1)
        return [Examples(*batch) for batch in zip(*parts, weights.split(size, dim=1), strict=True)]


def gather_examples(inputs: Tensor, targets: Floats, protected: Ints, weights: Floats, options: Training) -> Examples:
    labels = [target == 1 for target in targets.T]
    shares = [options.target_weight * _shares(weights, ~np.isnan(target)) for target in targets.T]
    for codes in protected.T:
        groups = [1] if codes.max() == 1 else range(codes.max() + 1)
        labels += [codes == group for group in groups]
        shares += [options.protected_weight * _shares(weights, codes >= 0)] * len(groups)
    return Examples(
        inputs, *(torch.tensor(np.stack(part, dtype=np.float32)).to(inputs.device) for part in (labels, shares))
    )


def _shares(weights: Floats, known: Bools) -> Floats:
    """Weights with a mean of 1, so that neither their scale nor missing labels shift the balance of the heads."""
    shares = weights * known
    if not shares.any():
        raise EvenhandError("Every row that has a label has the weight 0. Give some of them a weight above 0.")
    return shares / shares.mean()


def loss_slopes(logits: Tensor, batch: Examples, heads: Heads, focal_gamma: float) -> Tensor:
    """The derivative of the batch's loss by logits of shape (..., outputs, rows)."""
    slopes = heads.probabilities(logits).sub_(batch.labels)
    if focal_gamma:
        slopes[..., : heads.targets, :] = _focal_slopes(
            logits[..., : heads.targets, :], batch.labels[: heads.targets], focal_gamma
        )
    return slopes.mul_(batch.weights)


def _focal_slopes(logits: Tensor, labels: Tensor, gamma: float) -> Tensor:
    """The derivative of -(1 - p)^gamma log p, where p is the probability given to the true label."""
    sign = 2 * labels - 1
    margin = logits * sign
    miss = (-margin).sigmoid()
    return sign * miss**gamma * (gamma * margin.sigmoid() * logsigmoid(margin) - miss)
