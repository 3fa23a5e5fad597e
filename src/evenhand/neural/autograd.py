"""Training of any trunk through autograd: one network, or a stack of checkpoints where `vmap` can run the trunk."""

import warnings
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from evenhand.neural.adam import Adam
from evenhand.neural.loss import Examples, loss_slopes
from evenhand.neural.network import Network, State
from evenhand.neural.options import Training
from evenhand.neural.replay import Replay
from evenhand.neural.runtime import seeded


class AutogradLearner:
    """All the networks of a stack see the same batches and the same masks."""

    def __init__(self, network: Network, stack: State, examples: Examples, options: Training) -> None:
        self.network, self.examples, self.options = network.copy_to(network.device).train(), examples, options
        self.stacked = len(stack["head.bias"]) > 1
        if self.stacked:
            own = self.network.state_dict(keep_vars=True)
            self.state = {name: stack[name].clone().requires_grad_(own[name].requires_grad) for name in own}
        else:
            self.network.load_state_dict({name: value[0] for name, value in stack.items()})
            self.state = self.network.state_dict(keep_vars=True)
        learnt = [self.state[name] for name, weight in self.network.named_parameters() if weight.requires_grad]
        self.adam = Adam(learnt, options)
        # A user's module may branch on its data, which a recording would freeze.
        self.replay = Replay(network.device, record=network.spec is not None)

    def stack(self) -> State:
        return {name: value.detach() if self.stacked else value.detach()[None] for name, value in self.state.items()}

    def learn(self, rows: Tensor, random: np.random.Generator) -> None:
        with seeded(random, self.network.device):
            self.replay.run(self._steps, rows)

    def _steps(self, rows: Tensor) -> None:
        for batch in self.examples.batches(rows, self.options.batch_size):
            self._step(batch)

    def _step(self, batch: Examples) -> None:
        with torch.enable_grad():
            logits = self._logits(batch.inputs.clone()).mT
        with torch.no_grad():
            slopes = loss_slopes(logits, batch, self.network.heads, self.options.focal_gamma)
            gradients = torch.autograd.grad(logits, self.adam.weights, slopes, materialize_grads=True)
            self.adam.step([_laid_out_like(*pair) for pair in zip(gradients, self.adam.weights, strict=True)])

    def _logits(self, inputs: Tensor) -> Tensor:
        if not self.stacked:
            return self.network(inputs)
        return vmap(partial(functional_call, self.network), in_dims=(0, None), randomness="same")(self.state, inputs)


def can_stack(network: Network, examples: Examples, options: Training) -> bool:
    """Whether `vmap` can train the trunk. It has no rule for recurrent layers; for the rest, only a trial tells."""
    if any(isinstance(layer, nn.RNNBase) for layer in network.modules()):
        return False
    pair = {name: torch.stack([value, value]) for name, value in network.state_dict().items()}
    try:
        # A warning here says that torch would loop over the stack itself.
        with warnings.catch_warnings(action="error"):
            AutogradLearner(network, pair, examples, options).learn(torch.arange(2), np.random.default_rng(0))
    except Exception:
        # Whatever the cause, one at a time is still right, and shows the error if the trunk itself is at fault.
        return False
    return True


def _laid_out_like(gradient: Tensor, weight: Tensor) -> Tensor:
    if not gradient.is_sparse and gradient.stride() == weight.stride():
        return gradient
    return torch.empty_like(weight).copy_(gradient.to_dense())
