"""A fresh probe: how much of a protected label a linear reader can still get from the trunk."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from evenhand.core.arrays import Floats, Ints
from evenhand.neural.inputs import Array, inputs_for, read_protected
from evenhand.neural.network import Network
from evenhand.neural.options import whole_number
from evenhand.neural.runtime import Purpose, choose_device, stream
from evenhand.neural.scoring import for_scoring, trunk_features

# Ample for a linear fit to a few dozen features, and it is made for every checkpoint.
MOST_ROWS = 4000
SHRINKAGE = 1e-3


def probe(
    network: Network, inputs: Array, protected: Array, evaluation: Array, *, seed: int = 0, device: str = "auto"
) -> tuple[Floats, ...]:
    """Fit on `inputs`; for each protected label, give the groups' probabilities on `evaluation` as (rows, groups)."""
    network = for_scoring(network, choose_device(device))
    rows = inputs_for(network, inputs)
    fresh = Probe(rows, read_protected(protected, len(rows)), whole_number("seed", seed, least=0))
    return fresh.read(network, trunk_features(network, inputs_for(network, evaluation)))


class Probe:
    """Linear discriminant analysis. It has a closed form, so a weak result cannot be a fit that stopped early."""

    def __init__(self, inputs: Tensor, protected: Ints, seed: int) -> None:
        order = stream(seed, Purpose.PROBE).permutation(len(inputs))
        samples = [order[codes[order] >= 0][:MOST_ROWS] for codes in protected.T]
        rows = np.unique(np.concatenate(samples))
        self.inputs = inputs[torch.from_numpy(rows)]
        self.labels = [
            (
                torch.from_numpy(np.searchsorted(rows, sample)).to(inputs.device),
                one_hot(torch.from_numpy(codes[sample]), int(codes.max()) + 1).to(inputs.device, torch.float64),
            )
            for sample, codes in zip(samples, protected.T, strict=True)
        ]

    def read(self, network: Network, features: Tensor) -> tuple[Floats, ...]:
        known = trunk_features(network, self.inputs).double()
        return tuple(_discriminant(known[rows], members, features.double()) for rows, members in self.labels)


def _discriminant(known: Tensor, members: Tensor, features: Tensor) -> Floats:
    centre, sizes = known.mean(dim=0), members.sum(dim=0)
    known = known - centre
    means = members.T @ known / sizes.clamp(min=1)[:, None]
    total = known.T @ known / len(known)
    within = total - (means.T * sizes) @ means / len(known)
    # Shrinking in proportion to each feature's variance makes the probe blind to a trunk that only scales it down.
    spread = total.diagonal()
    within += torch.diag(SHRINKAGE * spread + (spread < 1e-24))
    directions = torch.linalg.solve(within, means.T).T
    offsets = sizes.log() - (directions * (means / 2 + centre)).sum(dim=1)
    return torch.addmm(offsets[:, None], directions, features.T).softmax(dim=0).float().numpy(force=True).T
