"""One head of a network, or its mean over the folds' networks, with the encoder of the inputs."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from evenhand.core.arrays import Floats
from evenhand.learn.encoding import Encoder
from evenhand.learn.network_inputs import NetworkInputs
from evenhand.neural import Network, Outputs
from evenhand.neural.runtime import one_thread
from evenhand.neural.saving import network_from_bytes, network_to_bytes
from evenhand.neural.scoring import predict_together
from evenhand.store.scorers import Batch, Chances, SavedScorer

_DESCRIPTION = "network.json"


@dataclass(frozen=True, eq=False)
class NetworkHead:
    networks: Callable[[], Sequence[Network]]  # Most checkpoints are never saved, so none is built before it is needed.
    encoder: Encoder
    also: tuple[str, ...] = ()  # The names of the targets after the first.
    protected: int | None = None  # The protected head to read, in place of the target's.

    @property
    def columns(self) -> tuple[str, ...]:
        return self.encoder.names

    def chances(self, outputs: Outputs) -> Floats:
        return (outputs.targets[:, :1] if self.protected is None else outputs.protected[self.protected]).astype(float)

    def read(self, batch: Batch) -> Chances:
        """On the CPU, so that a decision does not depend on the machine's GPU."""
        networks, features = self.networks(), self.encoder.read(batch.table)
        sequences = batch.sequences() if batch.sequences and len(networks[0].row_shape) > 1 else None
        inputs = NetworkInputs.of(self.encoder, features, sequences)
        with one_thread():
            outputs = predict_together(networks, inputs.values, device="cpu")
        also = dict(zip(self.also, outputs.targets.T[1:].astype(float), strict=True))
        return Chances(self.chances(outputs), self.encoder.unseen(features), also)

    def saved(self) -> SavedScorer:
        description = {"encoder": self.encoder.to_dict(), "also": self.also, "protected": self.protected}
        weights = {f"{index}.safetensors": network_to_bytes(each) for index, each in enumerate(self.networks())}
        return SavedScorer("network", {_DESCRIPTION: json.dumps(description, indent=1).encode(), **weights})


def from_files(files: Mapping[str, bytes]) -> NetworkHead:
    saved = json.loads(files[_DESCRIPTION])
    networks = [network_from_bytes(files[f"{n}.safetensors"], "The saved network") for n in range(len(files) - 1)]
    return NetworkHead(lambda: networks, Encoder.from_dict(saved["encoder"]), tuple(saved["also"]), saved["protected"])
