"""A network as one safetensors file, with its description as JSON in the header. Nothing in it is code."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import nn

from evenhand.core.errors import EvenhandError, quoted
from evenhand.core.files import write_files
from evenhand.neural.heads import Heads
from evenhand.neural.network import Network, State
from evenhand.neural.trunks import Spec

FORMAT = 1
SPECS = {spec.__name__: spec for spec in get_args(Spec)}


def save_network(network: Network, path: str | Path) -> None:
    write_files(Path(path).parent, {Path(path).name: network_to_bytes(network)})


def load_network(path: str | Path, trunk: nn.Module | None = None) -> Network:
    """A network with a user's own trunk needs `trunk`: a module of the same structure, whose copy gets the weights."""
    name = quoted(Path(path).name)
    try:
        return network_from_bytes(Path(path).read_bytes(), name, trunk)
    except OSError as error:
        raise EvenhandError(f"{name} cannot be opened. Check its path.") from error


def network_to_bytes(network: Network) -> bytes:
    description = {
        "format": FORMAT,
        "trunk": type(network.spec).__name__ if network.spec else None,
        "options": asdict(network.spec) if network.spec else None,
        "row_shape": network.row_shape,
        "heads": asdict(network.heads),
    }
    state = network.portable_state()
    return save(state, {"evenhand": json.dumps(description | {"checksum": _checksum(description, state)})})


def _checksum(description: dict[str, Any], state: State) -> str:
    """Safetensors has none of its own, and a changed bit among the weights would load as another network."""
    return hashlib.sha256(json.dumps(description).encode() + save(state)).hexdigest()


def network_from_bytes(content: bytes, name: str, trunk: nn.Module | None = None) -> Network:
    """`name` stands for the file in messages."""
    try:
        state = load(content)
        # The library reads a file's metadata only from a path. The format starts with the length of its JSON header.
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        description = json.loads(header["__metadata__"]["evenhand"])
        if description["format"] != FORMAT:
            raise EvenhandError(f"{name} was saved in another format. Load it with the evenhand that saved it.")
        if description.pop("checksum") != _checksum(description, state):
            raise ValueError("The checksum differs.")
        source = SPECS[description["trunk"]](**description["options"]) if description["trunk"] else trunk
        if source is None:
            raise EvenhandError(
                f"{name} holds the weights of your own module. Load it with load_network(path, module)."
            )
        heads = Heads(description["heads"]["targets"], tuple(description["heads"]["groups"]))
        network = Network(source, tuple(description["row_shape"]), heads)
        network.load_state_dict(state)
    except EvenhandError:
        raise
    except RuntimeError as error:
        raise EvenhandError(f"The weights in {name} do not fit the trunk. Use the one they were trained in.") from error
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise EvenhandError(f"{name} is damaged, or is not a network that evenhand saved. Save it again.") from error
    return network
