"""The options of training, and the checks of the numbers in them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real

from evenhand.core.errors import EvenhandError, quoted

Progress = Callable[[str, int, int], None]
"""Called with a stage ("train", "uncertainty", "fine-tune" or "score"), the work done in it, and its total."""

# With fewer passes, their spread says too little about the Monte Carlo error.
FEWEST_PASSES = 10
MOST_PASSES = 100_000


@dataclass(frozen=True)
class Training:
    """How to train. The loss weights are those of the paper's experiment on Adult."""

    epochs: int = 100
    batch_size: int = 256
    learning_rate: float = 0.001
    weight_decay: float = 0.0
    focal_gamma: float = 0.0
    target_weight: float = 4.5
    protected_weight: float = 0.25
    passes: int = 100
    tune_epochs: int = 1
    probe: bool = True
    seed: int = 0
    device: str = "auto"

    def __post_init__(self) -> None:
        for name, least in [("epochs", 1), ("batch_size", 1), ("tune_epochs", 0), ("seed", 0)]:
            object.__setattr__(self, name, whole_number(name, getattr(self, name), least))
        object.__setattr__(self, "passes", whole_number("passes", self.passes, FEWEST_PASSES, MOST_PASSES))
        for name in ["learning_rate", "weight_decay", "focal_gamma", "target_weight", "protected_weight"]:
            object.__setattr__(self, name, amount(name, getattr(self, name)))
        for name in ["learning_rate", "target_weight"]:
            if getattr(self, name) == 0:
                raise EvenhandError(f"{name} is 0, so nothing would be learnt. Give a number above 0.")


def whole_number(name: str, value: object, least: int, most: float = math.inf) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        allowed = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise EvenhandError(f"{name} is {quoted(value)}. Give a whole number {allowed}.")
    return int(value)


def amount(name: str, value: object, below: float = math.inf) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < below:
        limit = "" if below == math.inf else f" and below {below}"
        raise EvenhandError(f"{name} is {quoted(value)}. Give a number of at least 0{limit}.")
    return float(value)


def silent(stage: str, done: int, total: int) -> None:
    """The progress callback that shows nothing."""
