"""The weights of many epochs, kept in memory while they are small and in a temporary file beyond that."""

import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator

import torch
from safetensors.torch import load, save

from evenhand.core.errors import EvenhandError
from evenhand.neural.inputs import Array, inputs_for
from evenhand.neural.network import Network, State
from evenhand.neural.runtime import CPU, choose_device
from evenhand.neural.scoring import Outputs, for_scoring, outputs_of, stack_outputs, trunk_features

MOST_BYTES_IN_MEMORY = 2**26


class Checkpoints:
    """Checkpoint 0 holds the weights after the first epoch, and -1 those after the last."""

    def __init__(self, network: Network) -> None:
        self._template = network.copy_to(CPU)
        self._file = tempfile.SpooledTemporaryFile(MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        self._places: list[tuple[int, int]] = []
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return len(self._places)

    def network(self, index: int) -> Network:
        """A new network with that checkpoint's weights, on the CPU and with dropout off."""
        network = self._template.copy_to(CPU)
        network.load_state_dict(self._state(index))
        return network

    def predict(self, inputs: Array, *, device: str = "auto") -> Outputs:
        """Every checkpoint's outputs with dropout off. The arrays have the checkpoints on a first axis."""
        network = for_scoring(self._template, choose_device(device))
        rows = inputs_for(network, inputs)
        return stack_outputs((outputs_of(one, trunk_features(one, rows)) for one in self.visit(network)), len(self))

    def visit(self, network: Network) -> Iterator[Network]:
        """Load each checkpoint in turn into the one network."""
        for index in range(len(self)):
            network.load_state_dict(self._state(index))
            yield network

    def stack(self, indices: Iterable[int], device: torch.device) -> State:
        states = [self._state(index) for index in indices]
        return {name: torch.stack([state[name] for state in states]).to(device) for name in states[0]}

    def extend(self, stack: State) -> None:
        here = {name: values.cpu() for name, values in stack.items()}
        for index in range(len(here["head.bias"])):
            content = save({name: values[index].contiguous().clone() for name, values in here.items()})
            with self._lock:
                self._places.append((self._file.seek(0, 2), len(content)))
                self._file.write(content)

    def _state(self, index: int) -> State:
        if not -len(self) <= index < len(self):
            raise EvenhandError(f"There is no checkpoint {index}. Choose one from 0 to {len(self) - 1}.")
        start, length = self._places[index]
        with self._lock:
            self._file.seek(start)
            return load(self._file.read(length))
