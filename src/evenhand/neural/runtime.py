"""Devices, the memory budget, and randomness that leaves the caller's generators as they were."""

import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from enum import IntEnum

import numpy as np
import torch
from torch import Tensor

from evenhand.core.errors import EvenhandError, quoted

CPU = torch.device("cpu")

# Torch's layers draw from one generator per process, so two threads must not seed it at once.
_GENERATOR_LOCK = threading.RLock()


class Purpose(IntEnum):
    """Each use of a seed has its own stream, so that changing one step leaves the others' draws alone."""

    WEIGHTS = 0
    TRAINING = 1
    TUNING = 2
    PASSES = 3
    PROBE = 4


def stream(seed: int, purpose: Purpose) -> np.random.Generator:
    return np.random.default_rng([int(purpose), seed])


def choose_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise EvenhandError(f"There is no device {quoted(name)}. Choose 'auto', 'cpu' or 'cuda'.")
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if name == "cuda":
        raise EvenhandError("PyTorch finds no CUDA GPU here. Choose the device 'cpu', or install its CUDA build.")
    return CPU


def how_many_fit(size: int, device: torch.device) -> int:
    """How many things of `size` numbers to work on at once: what a CPU's cache holds, or what keeps a GPU busy."""
    return max(1, 2 ** (26 if device.type == "cuda" else 21) // size)


@contextmanager
def seeded(random: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Seed torch's generators from `random`, and put them back afterwards."""
    seed = int(random.integers(2**63))
    gpus = [device.index] if device.type == "cuda" else []
    with _GENERATOR_LOCK, torch.random.fork_rng(gpus), full_precision(device):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.default_generators[device.index].manual_seed(seed)
        yield


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums that are shared between threads round differently, so a result would depend on the number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def full_precision(device: torch.device, *, cudnn: bool = True) -> Iterator[None]:
    """Left alone, cuDNN rounds products to ten bits and may pick algorithms that differ from run to run."""
    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.backends.cudnn.flags(enabled=cudnn, deterministic=True, allow_tf32=False))
            # Autograd's own thread starts with no CUDA context, and warns the user about it.
            stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        yield


def draw_kept(random: np.random.Generator, shape: tuple[int, ...], rate: float) -> Tensor:
    """Which units dropout keeps. Sixteen raw bits a unit are ten times as fast as torch, and suit every device."""
    size = math.prod(shape)
    bits = random.bit_generator.random_raw(-(-size // 4)).view(np.uint16)[:size]
    return torch.from_numpy(bits.reshape(shape) >= int(rate * 2**16))
