"""CUDA graphs: launching a small kernel takes longer than running it, so record the launches once."""

from collections.abc import Callable

import torch
from torch import Tensor


class Replay:
    """Runs one piece of work again and again, on tensors from the CPU. All else that it touches must stay in place."""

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
