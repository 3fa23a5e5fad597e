"""Which of a network's outputs belongs to which label."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import torch
from torch import Tensor


@dataclass(frozen=True)
class Heads:
    """The targets come first, with one logit each. A protected label has one for two groups, else one per group."""

    targets: int
    groups: tuple[int, ...] = ()

    @cached_property
    def protected(self) -> tuple[slice, ...]:
        widths = [1 if count == 2 else count for count in self.groups]
        return tuple(slice(*ends) for ends in pairwise(accumulate(widths, initial=self.targets)))

    @cached_property
    def labels(self) -> tuple[slice, ...]:
        """The outputs of each target, then of each protected label."""
        return (*(slice(target, target + 1) for target in range(self.targets)), *self.protected)

    @cached_property
    def softmaxes(self) -> tuple[slice, ...]:
        return tuple(span for span in self.protected if span.stop - span.start > 1)

    @property
    def outputs(self) -> int:
        return self.labels[-1].stop

    def probabilities(self, logits: Tensor) -> Tensor:
        """From logits of shape (..., outputs, rows). Rows come last so that the arithmetic runs along them."""
        if not self.softmaxes:
            return logits.sigmoid()
        parts = [logits[..., span, :] for span in self.labels]
        return torch.cat([part.sigmoid() if part.shape[-2] == 1 else part.softmax(-2) for part in parts], dim=-2)
