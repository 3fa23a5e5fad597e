"""Step 3: MC dropout. A seed gives the same masks to every network of one shape."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from evenhand.core.arrays import Floats
from evenhand.neural.dropout import dropout_on, final_dropout_rate, require_dropout, split_at_dropout
from evenhand.neural.inputs import Array, inputs_for
from evenhand.neural.network import Network
from evenhand.neural.options import Training
from evenhand.neural.runtime import CPU, Purpose, choose_device, draw_kept, how_many_fit, seeded, stream
from evenhand.neural.scoring import Outputs, by_label, for_scoring, trunk_features

# One set of masks for all rows leaves a tenth of the mean uncertainty to chance; 100 sets leave a hundredth.
FEWEST_BLOCKS = 100
LARGEST_BLOCK = 128


@dataclass(frozen=True)
class Uncertainty:
    """For each label, the variance over passes averaged over rows and groups, and its Monte Carlo standard error."""

    value: Floats
    error: Floats


@dataclass(frozen=True)
class MonteCarlo:
    """Each row's mean and variance over the passes (dividing by their number), and each head's mean uncertainty."""

    mean: Outputs
    variance: Outputs
    target_uncertainty: Uncertainty
    protected_uncertainty: Uncertainty


def mc_dropout(
    network: Network, inputs: Array, *, passes: int = 100, seed: int = 0, device: str = "auto"
) -> MonteCarlo:
    """Run the network `passes` times with dropout on."""
    options = Training(passes=passes, seed=seed)
    network = for_scoring(network, choose_device(device))
    rows = inputs_for(network, inputs)
    require_dropout(network.trunk, rows, network.numbers_per_row)
    return run_passes(network, rows, trunk_features(network, rows), options)


def run_passes(network: Network, inputs: Tensor, features: Tensor, options: Training) -> MonteCarlo:
    """`features` is what the trunk makes of `inputs` with dropout off."""
    random = stream(options.seed, Purpose.PASSES)
    rate = final_dropout_rate(network.trunk)
    with torch.no_grad():
        if rate is None:
            return _summarise(network, _repeated_passes(network, inputs, options.passes, random))
        return _summarise(network, _folded_passes(network, features.float(), rate, options.passes, random))


def _folded_passes(
    network: Network, features: Tensor, rate: float, passes: int, random: np.random.Generator
) -> Iterator[Tensor]:
    """Masking the features equals masking the heads' weights, which makes all passes over a block one product."""
    weight, bias = network.head.weight.float() / (1 - rate), network.head.bias.float()
    outputs, width = weight.shape
    block = max(1, min(len(features) // FEWEST_BLOCKS, LARGEST_BLOCK, how_many_fit(passes * outputs, CPU)))
    # The CPU's budget sets the order of the draws on every device, so that all draw the same masks.
    together = how_many_fit(passes * outputs * (block + width), CPU)
    whole = len(features) - len(features) % block
    slabs = list(features[:whole].view(-1, block, width).split(together))
    if whole < len(features):
        slabs.append(features[None, whole:])
    for blocks in slabs:
        kept = draw_kept(random, (len(blocks), passes, 1, width), rate).to(weight.device)
        folded = (kept.view(torch.uint8).float() * weight).flatten(1, 2)
        yield torch.bmm(folded, blocks.mT).unflatten(1, (passes, outputs)).add_(bias[:, None])


def _repeated_passes(network: Network, inputs: Tensor, passes: int, random: np.random.Generator) -> Iterator[Tensor]:
    """The layers before the first dropout run once; the rest run on many copies of the rows, each with its mask."""
    # Between a user's own layers the rows may be on any axis, so there the copies are made of the inputs.
    fixed, varying = split_at_dropout(network.trunk) if network.spec else (nn.Identity(), network.trunk)
    at_once = how_many_fit(network.numbers_per_row, network.device)
    for rows in inputs.split(max(1, at_once // passes)):
        with dropout_on(network), seeded(random, network.device):
            start = fixed(rows)
            logits = []
            for done in range(0, passes, at_once):
                copies = min(at_once, passes - done)
                features = varying(torch.cat([start] * copies))
                logits.append(network.head(features.reshape(copies, len(rows), -1)))
        yield torch.cat(logits).mT[None].contiguous()


def _summarise(network: Network, slabs: Iterator[Tensor]) -> MonteCarlo:
    """From logits of shape (blocks, passes, outputs, rows), where no two blocks share a mask."""
    heads = network.heads
    means, variances, noises = [], [], []
    for logits in slabs:
        passes = logits.shape[1]
        draws = heads.probabilities(logits)
        mean = draws.mean(dim=1, keepdim=True)
        squares = draws.sub_(mean).square_()
        means.append(mean[:, 0].transpose(0, 1).flatten(1))
        variances.append(squares.mean(dim=1).transpose(0, 1).flatten(1))
        # A block's sum of variances is a mean over independent passes, so their spread gives its error.
        by_pass = _label_means(squares.sum(dim=3), network)
        noises.append((by_pass - by_pass.mean(dim=1, keepdim=True)).square().sum(dim=(0, 1)) / (passes * (passes - 1)))
    variance = torch.cat(variances, dim=1)
    value = _label_means(variance.mean(dim=1), network).double().numpy(force=True)
    error = (torch.stack(noises).sum(dim=0).sqrt() / variance.shape[1]).double().numpy(force=True)
    return MonteCarlo(
        by_label(torch.cat(means, dim=1), heads),
        by_label(variance, heads, complement=False),
        Uncertainty(value[: heads.targets], error[: heads.targets]),
        Uncertainty(value[heads.targets :], error[heads.targets :]),
    )


def _label_means(by_output: Tensor, network: Network) -> Tensor:
    if not network.heads.softmaxes:
        return by_output
    return torch.stack([by_output[..., span].mean(dim=-1) for span in network.heads.labels], dim=-1)
