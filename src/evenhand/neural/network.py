"""A trunk with its heads."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from evenhand.core.errors import EvenhandError, quoted
from evenhand.neural.heads import Heads
from evenhand.neural.runtime import CPU, Purpose, seeded, stream
from evenhand.neural.trunks import Spec

State = dict[str, Tensor]

TRIAL_ROWS = 16


class Network(nn.Module):
    """A trunk, and one linear layer that holds every head. Calling it gives logits of shape (rows, outputs).

    A trunk given as a module is copied, and starts from the weights that it has.
    """

    def __init__(self, trunk: Spec | nn.Module, row_shape: tuple[int, ...], heads: Heads, seed: int = 0) -> None:
        super().__init__()
        if not isinstance(trunk, Spec | nn.Module):
            raise EvenhandError(
                f"The trunk is {quoted(trunk)}. Give Dense(), GRU(), ChannelwiseLSTM(channels) or a torch.nn.Module."
            )
        self.spec = None if isinstance(trunk, nn.Module) else trunk
        self.row_shape = row_shape
        self.heads = heads
        with seeded(stream(seed, Purpose.WEIGHTS), CPU):
            own = _copy_of(trunk) if isinstance(trunk, nn.Module) else trunk.build(row_shape)
            self.trunk = own.cpu().float().eval()
            width, self.numbers_per_row = _measure(self.trunk, row_shape)
            self.head = nn.Linear(width, heads.outputs)
        self.eval()

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.trunk(inputs).reshape(len(inputs), -1))

    @property
    def device(self) -> torch.device:
        return self.head.weight.device

    def copy_to(self, device: torch.device) -> "Network":
        """A copy in eval mode. `to` also packs recurrent weights for cuDNN again, which copying undoes."""
        return copy.deepcopy(self).to(device).eval()

    def without_protected_heads(self) -> "Network":
        single = self.copy_to(self.device)
        single.heads = Heads(self.heads.targets)
        single.head.out_features = self.heads.targets
        for name, weight in self.head.named_parameters():
            setattr(single.head, name, nn.Parameter(weight.detach()[: self.heads.targets].clone()))
        return single

    def portable_state(self) -> State:
        """The weights as safetensors wants them: on the CPU, contiguous, and sharing no memory."""
        return {name: value.to(CPU, copy=True).contiguous() for name, value in self.state_dict().items()}


def reads_codes(trunk: Spec | nn.Module) -> bool:
    """Whether the trunk looks whole numbers up in an embedding, so that they must not become floats."""
    embeddings = (nn.Embedding, nn.EmbeddingBag)
    return isinstance(trunk, nn.Module) and any(isinstance(layer, embeddings) for layer in trunk.modules())


def require_rows_apart(trunk: nn.Module, inputs: Tensor) -> None:
    """With dropout off, a row must give the same features among other rows, or its score is not its own."""
    random = np.random.default_rng(0)
    first, second = torch.from_numpy(random.integers(len(inputs), size=(2, TRIAL_ROWS)))
    second[1::2] = first[1::2]
    with torch.no_grad(), seeded(random, inputs.device):
        before, after = (trunk(inputs[rows])[1::2] for rows in (first, second))
    if not torch.allclose(before, after, rtol=1e-3, atol=1e-5, equal_nan=True):
        raise EvenhandError(
            "In eval mode the trunk's output for a row depends on the other rows, or on chance. Look for a recurrent "
            "or attention layer without batch_first=True, batch norm without running statistics, or a call of "
            "functional.dropout that stays on."
        )


def _copy_of(trunk: nn.Module) -> nn.Module:
    try:
        return copy.deepcopy(trunk)
    except (RuntimeError, TypeError) as error:
        raise EvenhandError(f"The trunk cannot be copied: {error}. Give one that copy.deepcopy accepts.") from error


def _measure(trunk: nn.Module, row_shape: tuple[int, ...]) -> tuple[int, int]:
    """The trunk's width, and roughly how many numbers one row needs on its way through."""
    rows = 3
    blank = torch.zeros(rows, *row_shape)
    with _output_sizes(trunk) as sizes:
        features = _try_on(trunk, [blank, blank.long()] if reads_codes(trunk) else [blank])
    if not isinstance(features, Tensor) or features.shape[:1] != (rows,):
        found = f"the shape {tuple(features.shape)}" if isinstance(features, Tensor) else f"a {type(features).__name__}"
        raise EvenhandError(
            f"For {rows} rows the trunk returns {found}. Make it return one tensor, with the rows on its first axis."
        )
    return features[0].numel(), (blank.numel() + sum(sizes)) // rows


def _try_on(trunk: nn.Module, trials: list[Tensor]) -> object:
    for inputs in trials:
        try:
            with torch.no_grad():
                return trunk(inputs)
        except (RuntimeError, ValueError, IndexError, TypeError, AssertionError) as error:
            failure = error
    raise EvenhandError(
        f"The trunk cannot read rows of shape {tuple(trials[0].shape[1:])}: {failure}. Match its layers to the inputs."
    ) from failure


@contextmanager
def _output_sizes(trunk: nn.Module) -> Iterator[list[int]]:
    sizes: list[int] = []

    def note(layer: nn.Module, inputs: object, output: object) -> None:
        parts = output if isinstance(output, tuple) else (output,)
        sizes.extend(part.numel() for part in parts if isinstance(part, Tensor))

    hooks = [layer.register_forward_hook(note) for layer in trunk.modules()]
    try:
        yield sizes
    finally:
        for hook in hooks:
            hook.remove()
