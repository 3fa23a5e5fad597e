"""CUDA graphs: launching a small kernel takes longer than running it, so record the launches once."""

from collections.abc import Callable

import torch
from torch import Tensor


def replayed(work: Callable[..., None], device: torch.device) -> Callable[..., None]:
    """`work`, which takes tensors and acts only on tensors that stay in place, as a function of CPU tensors."""
    if device.type != "cuda":
        return work
    arguments: dict[torch.Size, list[Tensor]] = {}
    graphs: dict[torch.Size, torch.cuda.CUDAGraph] = {}

    def run(*values: Tensor) -> None:
        shape = values[0].shape
        if shape not in arguments:
            # Libraries set themselves up on first use, which must not be recorded.
            arguments[shape] = [value.to(device) for value in values]
            work(*arguments[shape])
            return
        for argument, value in zip(arguments[shape], values, strict=True):
            argument.copy_(value, non_blocking=True)
        if shape not in graphs:
            graphs[shape] = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graphs[shape], capture_error_mode="thread_local"):
                work(*arguments[shape])
        graphs[shape].replay()

    return run
