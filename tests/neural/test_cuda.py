import numpy as np
import pytest
import torch

from evenhand.neural import GRU, ChannelwiseLSTM, Dense, fit_multitask, fit_single_task, mc_dropout, predict, saliency
from tests.neural.cases import CHANNELS, SPECS, DeepLSTM, cohort, made, quick, untrained, with_batch_norm

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="compares a CUDA GPU with the CPU"),
    pytest.mark.filterwarnings("error"),
]
DEVICES = ["cpu", "cuda"]
each_trunk = pytest.mark.parametrize(
    "trunk", [*SPECS, made(DeepLSTM), made(with_batch_norm)], ids=lambda trunk: type(trunk).__name__
)


def data_for(trunk, rows=300):
    return cohort(GRU() if isinstance(trunk, DeepLSTM) else trunk, rows)


@pytest.mark.parametrize("focal_gamma", [0, 2])
def test_the_whole_method_on_a_dense_trunk_agrees_with_the_cpu(focal_gamma):
    inputs, target, group = cohort(rows=2500)
    protected = np.column_stack([group, np.arange(2500) % 3])
    options = [quick(device=device, learning_rate=0.001, focal_gamma=focal_gamma, tune_epochs=2) for device in DEVICES]
    cpu, gpu = (fit_multitask(Dense(), inputs, target, protected, inputs, options=training) for training in options)
    np.testing.assert_allclose(gpu.scores, cpu.scores, atol=1e-4)
    np.testing.assert_allclose(gpu.probe[1], cpu.probe[1], atol=1e-3)
    np.testing.assert_allclose(gpu.protected_uncertainty.value, cpu.protected_uncertainty.value, rtol=1e-3)


@pytest.mark.parametrize("trunk", [ChannelwiseLSTM(CHANNELS, dropout=0), GRU(dropout=0)])
def test_recurrent_training_agrees_with_the_cpu_where_no_masks_are_drawn(trunk):
    inputs, target, _ = cohort(trunk, rows=2500)
    options = [quick(device=device, learning_rate=0.001) for device in DEVICES]
    cpu, gpu = (fit_single_task(trunk, inputs, target, options=training).predict(inputs) for training in options)
    np.testing.assert_allclose(gpu.targets, cpu.targets, atol=1e-4)


@each_trunk
def test_scores_saliency_and_uncertainty_agree_with_the_cpu(trunk):
    inputs, _, _ = data_for(trunk)
    network = untrained(trunk, inputs)
    np.testing.assert_allclose(*(predict(network, inputs, device=device).targets for device in DEVICES), atol=1e-5)
    np.testing.assert_allclose(*(saliency(network, inputs, device=device).values for device in DEVICES), rtol=1e-3)
    cpu, gpu = (mc_dropout(network, inputs, device=device).protected_uncertainty for device in DEVICES)
    assert (abs(gpu.value - cpu.value) < 4 * np.hypot(cpu.error, gpu.error)).all()


@each_trunk
def test_the_seed_fixes_the_result_and_the_gpus_generator_is_not_touched(trunk):
    inputs, target, group = data_for(trunk)
    before = torch.cuda.get_rng_state()
    first, again = (fit_multitask(trunk, inputs, target, group, inputs, options=quick(device="cuda")) for _ in range(2))
    assert torch.equal(torch.cuda.get_rng_state(), before)
    np.testing.assert_array_equal(first.scores, again.scores)
    np.testing.assert_array_equal(first.protected_uncertainty.value, again.protected_uncertainty.value)
