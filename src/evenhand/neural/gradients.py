"""Step 8: saliency, the size of the gradient of a head's probability by each input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from evenhand.core.arrays import Floats
from evenhand.core.errors import EvenhandError, quoted
from evenhand.neural.inputs import Array, inputs_for
from evenhand.neural.network import Network
from evenhand.neural.runtime import choose_device, full_precision, how_many_fit
from evenhand.neural.scoring import Outputs


@dataclass(frozen=True)
class Saliency:
    """`values` has the shape of one row: (columns,) for a table, and (steps, columns) for a sequence."""

    values: Floats

    @property
    def per_feature(self) -> Floats:
        """The mean over every axis but the last."""
        return self.values.reshape(-1, self.values.shape[-1]).mean(axis=0)

    @property
    def per_step(self) -> Floats:
        """The mean over every axis but the first. A table has one step."""
        return self.values.reshape(len(self.values) if self.values.ndim > 1 else 1, -1).mean(axis=1)


def saliency(
    network: Network,
    inputs: Array,
    *,
    head: str = "target",
    label: int = 0,
    one_hot: Sequence[Sequence[int]] = (),
    device: str = "auto",
) -> Saliency:
    """The mean absolute gradient over the rows, with dropout off. With over two groups, also the mean over them.

    `one_hot` lists the columns of each one-hot feature. They always sum to 1, so what their gradients have in common
    is a bias and not an effect of the feature. It is taken out.
    """
    span = _outputs_of(network, head, label)
    return _mean_gradient(network, inputs, lambda probabilities, rows: probabilities[span], one_hot, device)


def rule_saliency(
    network: Network, inputs: Array, slopes: Outputs, *, one_hot: Sequence[Sequence[int]] = (), device: str = "auto"
) -> Saliency:
    """The saliency of a rule that reads several heads, given its derivative by each probability in each row."""
    # Of two groups only the second has an output, and the first is its complement.
    protected = [np.diff(each) if each.shape[1] == 2 else each for each in slopes.protected]
    by_output = torch.from_numpy(np.hstack([slopes.targets, *protected]).T)

    def of_rule(probabilities: Tensor, rows: slice) -> Tensor:
        return (probabilities * by_output[:, rows].to(probabilities)).sum(dim=0, keepdim=True)

    return _mean_gradient(network, inputs, of_rule, one_hot, device)


def _mean_gradient(
    network: Network,
    inputs: Array,
    outputs_of: Callable[[Tensor, slice], Tensor],
    one_hot: Sequence[Sequence[int]],
    device: str,
) -> Saliency:
    network = network.copy_to(choose_device(device)).requires_grad_(False)
    rows, size = inputs_for(network, inputs), how_many_fit(network.numbers_per_row, network.device)
    total = torch.zeros(network.row_shape, dtype=torch.float64, device=network.device)
    # cuDNN's recurrent layers refuse a backward pass in eval mode; torch's own kernels do not.
    with torch.enable_grad(), full_precision(network.device, cudnn=False):
        for part in (slice(start, start + size) for start in range(0, len(rows), size)):
            leaf = rows[part].clone().requires_grad_(rows.is_floating_point())
            outputs = outputs_of(network.heads.probabilities(network(leaf.clone()).T), part)
            if not outputs.requires_grad:
                raise EvenhandError(
                    "Saliency needs a gradient, and codes for an embedding have none. Use one-hot inputs."
                )
            # In eval mode no row affects another, so the gradient of the sum holds each row's own.
            for output in outputs:
                gradient = torch.autograd.grad(output.sum(), leaf, retain_graph=True)[0].clone()
                for levels in map(list, one_hot):
                    gradient[..., levels] -= gradient[..., levels].mean(dim=-1, keepdim=True)
                total += gradient.abs().sum(dim=0) / len(outputs)
    return Saliency((total / len(rows)).numpy(force=True))


def _outputs_of(network: Network, head: str, label: int) -> slice:
    heads = network.heads
    spans = {"target": heads.labels[: heads.targets], "protected": heads.protected}.get(head)
    if spans is None:
        raise EvenhandError(f"There is no head {quoted(head)}. Choose 'target' or 'protected'.")
    if not spans:
        raise EvenhandError("A single-task network has no protected head. Use a checkpoint from before fine-tuning.")
    if label not in range(len(spans)):
        raise EvenhandError(f"There is no {head} label {quoted(label)}. Choose one from 0 to {len(spans) - 1}.")
    return spans[label]
