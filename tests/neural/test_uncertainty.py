import numpy as np
import pytest
import torch
from torch import nn

from evenhand.core.errors import EvenhandError
from evenhand.neural import GRU, Dense, dropout_on, fit_multitask, mc_dropout, runtime, uncertainty
from tests.neural.cases import SPECS, DeepLSTM, cohort, made, quick, untrained, with_batch_norm


def assert_summarises(result, logits):
    """`logits` is (passes, rows, outputs), of one target and protected labels of two and three groups."""
    target, second = logits[..., :1].sigmoid().numpy(), logits[..., 1:2].sigmoid().numpy()
    draws = [target, np.concatenate([1 - second, second], axis=2), logits[..., 2:].softmax(2).numpy()]
    means, variances = [[part.targets, *part.protected] for part in (result.mean, result.variance)]
    values = [*result.target_uncertainty.value, *result.protected_uncertainty.value]
    for label, mean, variance, value in zip(draws, means, variances, values, strict=True):
        np.testing.assert_allclose(mean, label.mean(axis=0), atol=1e-6)
        np.testing.assert_allclose(variance, label.var(axis=0), atol=1e-7)
        assert value == pytest.approx(label.var(axis=0).mean(), rel=1e-4)


@pytest.mark.parametrize("trunk", SPECS[:2], ids=["dense", "lstm"])
def test_folded_passes_equal_the_plain_loop_given_the_same_masks(trunk, monkeypatch):
    inputs, _, _ = cohort(trunk, rows=305)
    network, drawn = untrained(trunk, inputs), []
    monkeypatch.setattr(
        uncertainty, "dropout_mask", lambda *given: drawn.append(runtime.dropout_mask(*given)) or drawn[-1]
    )
    monkeypatch.setattr(uncertainty, "chunk_size", lambda *_: 40)
    result = mc_dropout(network, inputs, passes=12, device="cpu")

    by_block = torch.cat(drawn)[:, :, 0]
    assert len(by_block.unique(dim=0)) == 102
    masks = by_block.repeat_interleave(3, dim=0)[: len(inputs)].transpose(0, 1) / (1 - trunk.dropout)
    with torch.no_grad():
        logits = [network.head(network.trunk[:-1](torch.as_tensor(inputs)) * mask) for mask in masks]
    assert_summarises(result, torch.stack(logits))


def test_repeated_passes_equal_the_plain_loop_given_the_same_masks(monkeypatch):
    inputs, _, _ = cohort(GRU(), rows=9)
    network, masks = untrained(GRU(6), inputs), []

    def recorded_dropout(layer, values):
        if not layer.training:
            return values
        masks.append(torch.nn.functional.dropout(torch.ones_like(values), layer.p))
        return values * masks[-1]

    monkeypatch.setattr(nn.Dropout, "forward", recorded_dropout)
    result = mc_dropout(network, inputs, passes=12, device="cpu")
    first, _, second, _ = network.trunk
    with torch.no_grad():
        pairs = zip(masks[-2].split(9), masks[-1].split(9), strict=True)
        logits = [network.head(second(first(torch.as_tensor(inputs)) * early) * late) for early, late in pairs]
    assert_summarises(result, torch.stack(logits))


@pytest.mark.parametrize("at_once", [7, 5000])
def test_an_own_trunk_agrees_with_torchs_dropout_in_any_amount_of_memory(at_once, monkeypatch):
    inputs, _, _ = cohort(rows=20)
    network = untrained(made(with_batch_norm), inputs)
    monkeypatch.setattr(uncertainty, "chunk_size", lambda *_: at_once)
    ours = mc_dropout(network, inputs, passes=300).target_uncertainty
    network.trunk[3].train()
    plain = made(lambda: network(torch.as_tensor(inputs).repeat(3000, 1)))[:, 0].sigmoid().view(3000, -1).var(0).mean()
    assert ours.value[0] == pytest.approx(plain.item(), abs=4 * ours.error[0])
    assert ours.error[0] < 0.03 * ours.value[0]


@pytest.mark.parametrize("trunk", [Dense(), made(with_batch_norm)], ids=["folded", "repeated"])
def test_the_monte_carlo_error_is_the_spread_over_seeds(trunk):
    inputs, _, _ = cohort(rows=400)
    network = untrained(trunk, inputs)
    runs = [mc_dropout(network, inputs, passes=30, seed=seed).protected_uncertainty for seed in range(100)]
    spread = np.std([run.value for run in runs], axis=0, ddof=1)
    np.testing.assert_allclose(np.mean([run.error for run in runs], axis=0), spread, rtol=0.25)


@pytest.mark.parametrize("trunk", SPECS, ids=lambda trunk: type(trunk).__name__)
def test_every_checkpoint_gets_the_same_masks(trunk):
    inputs, target, group = cohort(trunk)
    result = fit_multitask(trunk, inputs, target, group, inputs, options=quick(seed=4))
    for index in range(3):
        alone = mc_dropout(result.checkpoints.network(index), inputs, passes=10, seed=4, device="cpu")
        np.testing.assert_array_equal(result.protected_uncertainty.value[index], alone.protected_uncertainty.value)
        np.testing.assert_array_equal(result.target_uncertainty.error[index], alone.target_uncertainty.error)


@pytest.mark.parametrize("build", [DeepLSTM, lambda: nn.TransformerEncoderLayer(6, 2, 8, batch_first=True)])
def test_dropout_inside_recurrent_and_attention_layers_is_switched_on(build):
    inputs = np.random.default_rng(0).normal(size=(10, 4, 5 if build is DeepLSTM else 6))
    assert mc_dropout(untrained(made(build), inputs), inputs).variance.targets.min() > 1e-7


def test_batch_norm_is_left_alone_and_every_mode_is_restored():
    trunk = made(with_batch_norm)
    trunk[3].eval()
    modes = [layer.training for layer in trunk.modules()]
    with pytest.raises(ZeroDivisionError), dropout_on(trunk):
        assert not torch.equal(trunk(torch.ones(50, 5)), trunk(torch.ones(50, 5)))
        _ = 1 / 0
    assert trunk[1].num_batches_tracked == 0
    assert [layer.training for layer in trunk.modules()] == modes


class UnusedDropout(DeepLSTM):
    def __init__(self):
        super().__init__(dropout=0)
        self.dropout = nn.Dropout()


@pytest.mark.parametrize("trunk", [GRU(dropout=0), DeepLSTM(dropout=0), UnusedDropout()])
def test_a_network_without_dropout_is_refused_before_any_training(trunk):
    inputs, target, group = cohort(GRU())
    with pytest.raises(EvenhandError, match="no dropout"):
        fit_multitask(trunk, inputs, target, group, inputs, progress=lambda *_: pytest.fail("it trained"))
    with pytest.raises(EvenhandError, match="no dropout"):
        mc_dropout(untrained(trunk, inputs), inputs)


def test_masks_keep_the_stated_share_of_units():
    assert runtime.dropout_mask(np.random.default_rng(0), (999, 101), 0.3).float().mean() == pytest.approx(
        0.7, abs=0.005
    )
