"""Adam as one call of torch's fused kernel."""

import torch
from torch import Tensor

from evenhand.neural.options import Training


class Adam:
    """The same update as `torch.optim.AdamW`, whose bookkeeping takes longer than a small network's whole step."""

    def __init__(self, weights: list[Tensor], options: Training) -> None:
        self.weights = weights
        self.options = options
        self.means = [torch.zeros_like(weight) for weight in weights]
        self.squares = [torch.zeros_like(weight) for weight in weights]
        # The count is a tensor so that it keeps rising when a recorded CUDA graph is replayed.
        self.count = torch.zeros((), device=weights[0].device)
        self.one = torch.ones_like(self.count)

    def step(self, gradients: list[Tensor]) -> None:
        """Call this with autograd off, and with each gradient laid out in memory like its weight."""
        self.count.add_(self.one)
        torch._fused_adamw_(
            self.weights,
            gradients,
            self.means,
            self.squares,
            [],
            [self.count] * len(gradients),
            lr=self.options.learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self.options.weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
