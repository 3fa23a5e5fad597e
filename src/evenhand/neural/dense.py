"""Training of the dense trunk without autograd, for one network or for a stack of checkpoints."""

import numpy as np
import torch
from torch import Tensor

from evenhand.neural.adam import Adam
from evenhand.neural.heads import Heads
from evenhand.neural.loss import Examples, loss_slopes
from evenhand.neural.network import State
from evenhand.neural.options import Training
from evenhand.neural.replay import Replay
from evenhand.neural.runtime import draw_kept
from evenhand.neural.trunks import Dense


class DenseLearner:
    """Every array is (networks, units, rows). All the networks see the same batches and the same masks."""

    def __init__(self, spec: Dense, heads: Heads, stack: State, examples: Examples, options: Training) -> None:
        self.spec, self.heads, self.examples, self.options = spec, heads, examples, options
        layers = [f"trunk.{2 * depth}" for depth in range(len(spec.hidden))] + ["head"]
        self.names = [f"{layer}.{part}" for part in ("weight", "bias") for layer in layers]
        self.shapes = [stack[name].shape for name in self.names]
        # One buffer behind all the weights makes Adam's step a single loop.
        flat = torch.cat([stack[name].flatten() for name in self.names])
        self.adam, self.flat_gradient = Adam([flat], options), torch.empty_like(flat)
        self.weights, self.biases = self._layers(flat)
        self.weight_gradients, self.bias_gradients = self._layers(self.flat_gradient)
        self.transposed = [weight.mT for weight in self.weights]
        self.replay = Replay(flat.device)

    def _layers(self, flat: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        parts = flat.split([shape.numel() for shape in self.shapes])
        views = [part.view(*shape[:2], -1) for part, shape in zip(parts, self.shapes, strict=True)]
        return views[: len(views) // 2], views[len(views) // 2 :]

    def stack(self) -> State:
        values = zip(self.names, self.weights + self.biases, self.shapes, strict=True)
        return {name: value.view(shape) for name, value, shape in values}

    def learn(self, rows: Tensor, random: np.random.Generator) -> None:
        self.replay.run(self._steps, rows, draw_kept(random, (self.spec.hidden[-1], len(rows)), self.spec.dropout))

    def _steps(self, rows: Tensor, kept: Tensor) -> None:
        size = self.options.batch_size
        with torch.inference_mode():
            masks = kept.view(torch.uint8).float().split(size, dim=1)
            for batch, mask in zip(self.examples.batches(rows, size), masks, strict=True):
                self._step(batch, mask)

    def _step(self, batch: Examples, mask: Tensor) -> None:
        head = len(self.weights) - 1
        scale = 1 / (1 - self.spec.dropout)
        below = [batch.inputs.T.expand(len(self.weights[0]), -1, -1)]
        for layer in range(head):
            below.append(torch.baddbmm(self.biases[layer], self.weights[layer], below[layer]).relu_())
        logits = torch.baddbmm(self.biases[head], self.weights[head], below[head].mul_(mask), alpha=scale)

        slopes = loss_slopes(logits, batch, self.heads, self.options.focal_gamma)
        for layer in range(head, -1, -1):
            torch.sum(slopes, dim=2, keepdim=True, out=self.bias_gradients[layer])
            if layer == head:
                slopes.mul_(scale)
            torch.bmm(slopes, below[layer].mT, out=self.weight_gradients[layer])
            if layer > 0:
                # A unit passes the slope on where it is above zero: neither cut by ReLU nor dropped.
                slopes = torch.bmm(self.transposed[layer], slopes).mul_(below[layer].sign_())
        self.adam.step([self.flat_gradient])
