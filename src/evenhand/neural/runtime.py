"""Devices, the memory budget, CUDA graphs, and seeds that leave the caller's generators as they were."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from enum import IntEnum

import numpy as np
import torch
from torch import Tensor

from evenhand.core.errors import EvenhandError, quoted

CPU = torch.device("cpu")

# Torch's layers draw from one generator per process, so two threads must not seed it at once.
_GENERATOR_LOCK = threading.RLock()


class SeedStream(IntEnum):
    """Each use of a seed has its own stream, so that changing one step leaves the others' draws alone."""

    WEIGHTS = 0
    TRAINING = 1
    TUNING = 2
    PASSES = 3
    PROBE = 4


def seeded_rng(seed: int, purpose: SeedStream) -> np.random.Generator:
    return np.random.default_rng([int(purpose), seed])


def choose_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise EvenhandError(f"There is no device {quoted(name)}. Choose 'auto', 'cpu' or 'cuda'.")
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if name == "cuda":
        raise EvenhandError("PyTorch finds no CUDA GPU here. Choose the device 'cpu', or install its CUDA build.")
    return CPU


def chunk_size(size: int, device: torch.device) -> int:
    """How many things of `size` numbers to work on at once: what a CPU's cache holds, or what keeps a GPU busy."""
    return max(1, 2 ** (26 if device.type == "cuda" else 21) // size)


@contextmanager
def seeded(rng: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Seed torch's generators from `rng`, and put them back afterwards."""
    seed = int(rng.integers(2**63))
    gpus = [device.index] if device.type == "cuda" else []
    with _GENERATOR_LOCK, torch.random.fork_rng(gpus), full_precision(device):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.default_generators[device.index].manual_seed(seed)
        yield


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold torch to one thread: sums split between threads round differently for each number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def full_precision(device: torch.device, *, cudnn: bool = True) -> Iterator[None]:
    """Make cuDNN exact and repeatable: by default it rounds products to ten bits and varies its algorithms."""
    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.backends.cudnn.flags(enabled=cudnn, deterministic=True, allow_tf32=False))
            # Autograd's own thread starts with no CUDA context, and warns the user about it.
            stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        yield


def dropout_mask(rng: np.random.Generator, shape: tuple[int, ...], rate: float) -> Tensor:
    """Which units dropout keeps. Sixteen raw bits a unit are ten times as fast as torch, and suit every device."""
    size = math.prod(shape)
    bits = rng.bit_generator.random_raw(-(-size // 4)).view(np.uint16)[:size]
    return torch.from_numpy(bits.reshape(shape) >= int(rate * 2**16))


class CudaGraphRunner:
    """Records a function as a CUDA graph and replays it, as launching a small kernel takes longer than running it.

    The arguments come from the CPU. Every other tensor that the function touches must stay in place.
    """

    def __init__(self, device: torch.device, *, record: bool = True) -> None:
        self.device = device
        self.record = record and device.type == "cuda"
        self.arguments: dict[torch.Size, list[Tensor]] = {}
        self.graphs: dict[torch.Size, torch.cuda.CUDAGraph] = {}

    def run(self, work: Callable[..., None], *values: Tensor) -> None:
        shape = values[0].shape
        # Libraries set themselves up on first use, so the first run of each shape is never recorded.
        if not self.record or shape not in self.arguments:
            self.arguments[shape] = [value.to(self.device) for value in values]
            work(*self.arguments[shape])
            return
        for argument, value in zip(self.arguments[shape], values, strict=True):
            argument.copy_(value.pin_memory(), non_blocking=True)
        if shape not in self.graphs:
            self.graphs[shape] = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graphs[shape], capture_error_mode="thread_local"):
                work(*self.arguments[shape])
        self.graphs[shape].replay()
