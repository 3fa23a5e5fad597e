import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

from evenhand.core.errors import EvenhandError
from evenhand.datasets.adult import load_adult
from evenhand.neural import GRU, Dense, Training, fit_multitask, fit_single_task, predict, saliency, scoring
from tests.neural.cases import SPECS, assert_same_weights, cohort, made, quick, untrained, with_batch_norm

each_trunk = pytest.mark.parametrize("trunk", [*SPECS, made(with_batch_norm)], ids=lambda trunk: type(trunk).__name__)


@each_trunk
def test_both_heads_learn_their_labels(trunk):
    inputs, target, group = cohort(trunk, rows=600)
    options = quick(epochs=8, protected_weight=3, learning_rate=0.02)
    result = fit_multitask(trunk, inputs[:400], target[:400], group[:400], inputs[400:], options=options)
    assert roc_auc_score(target[400:], result.scores[-1, :, 0]) > 0.95
    assert roc_auc_score(group[400:], result.outputs.protected[0][-1, :, 1]) > 0.9
    np.testing.assert_array_equal(result.tuned.predict(inputs[400:], device="cpu").targets, result.scores)


def test_adult_reaches_the_accuracy_of_its_five_features(data_dir):
    table = load_adult(data_dir)
    inputs = table["workclass", "education", "marital_status", "occupation", "relationship"].to_dummies().to_numpy()
    rich, male = (table["income"] == ">50K").to_numpy(), (table["sex"] == "Male").to_numpy()
    result = fit_multitask(
        Dense(), inputs[:34000], rich[:34000], male[:34000], inputs[34000:], options=Training(epochs=5)
    )
    assert np.mean((result.scores[-1, :, 0] >= 0.5) == rich[34000:]) > 0.82
    assert (result.protected_uncertainty.error < 0.02 * result.protected_uncertainty.value).all()
    assert roc_auc_score(male[34000:], result.probe[0][-1, :, 1]) > 0.85


@each_trunk
def test_the_seed_fixes_the_result_and_no_global_generator_is_touched(trunk):
    inputs, target, group = cohort(trunk)

    def run(seed):
        result = fit_multitask(trunk, inputs, target, group, inputs, options=quick(epochs=2, seed=seed))
        return np.concatenate([result.scores, result.protected_uncertainty.value, result.probe[0]], axis=None)

    before = torch.get_rng_state(), random.getstate()
    first = run(1)
    assert torch.equal(torch.get_rng_state(), before[0])
    assert random.getstate() == before[1]
    with ThreadPoolExecutor(2) as pool:
        again, other = pool.map(run, [1, 2])
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_an_own_module_on_tensors_of_any_shape_changes_neither():
    def build():
        return nn.Sequential(nn.ReLU(inplace=True), nn.Conv2d(2, 3, 3), nn.Dropout2d(0.2), nn.MaxPool2d(2))

    trunk, images = made(build), made(lambda: torch.randn(60, 2, 6, 6))
    labels, original = (images[:, 0, 2, 2] > 0), images.clone()
    result = fit_multitask(
        trunk, images, torch.stack([labels, ~labels], 1), torch.arange(60) % 4, images[:7], options=quick()
    )
    assert saliency(result.tuned.network(0), images, label=1).values.shape == (2, 6, 6)
    assert result.scores.shape == (3, 7, 2)
    assert result.outputs.protected[0].shape == result.probe[0].shape == (3, 7, 4)
    assert (result.target_uncertainty.value.shape, result.protected_uncertainty.error.shape) == ((3, 2), (3, 1))
    assert torch.equal(images, original)
    assert trunk.training
    assert_same_weights(trunk, made(build), tolerance=0)


def test_codes_reach_an_embedding_as_whole_numbers():
    codes = np.random.default_rng(0).integers(6, size=(200, 2))
    trunk = made(lambda: nn.Sequential(nn.Embedding(6, 4), nn.Flatten(), nn.Dropout(0.1)))
    result = fit_multitask(trunk, codes, codes[:, 0] % 2, codes[:, 1], codes, options=quick(epochs=8))
    assert roc_auc_score(codes[:, 0] % 2, result.scores[-1, :, 0]) > 0.99
    with pytest.raises(EvenhandError, match="embedding"):
        saliency(result.tuned.network(0), codes)


def test_equal_rows_of_a_table_get_equal_scores_wherever_they_stand():
    rows = np.random.default_rng(0).normal(size=(37, 50))
    network = untrained(Dense(), rows)
    alone = np.concatenate([predict(network, row[None]).targets for row in rows])
    np.testing.assert_array_equal(predict(network, np.tile(rows, (27, 1))).targets, np.tile(alone, (27, 1)))


def test_checkpoints_past_the_memory_limit_go_to_disk_unchanged(monkeypatch):
    inputs, target, _ = cohort()
    in_memory = fit_single_task(Dense(), inputs, target, options=quick())
    monkeypatch.setattr(scoring, "MAX_BYTES_IN_MEMORY", 1500)
    on_disk = fit_single_task(Dense(), inputs, target, options=quick())
    assert (in_memory._file._rolled, on_disk._file._rolled) == (False, True)
    np.testing.assert_array_equal(on_disk.predict(inputs).targets, in_memory.predict(inputs).targets)
    with pytest.raises(EvenhandError, match="no checkpoint 3"):
        on_disk.network(3)


def test_progress_counts_each_stage_to_its_end():
    inputs, target, group = cohort(GRU())
    calls = []
    fit_multitask(GRU(4), inputs, target, group, inputs, options=quick(epochs=2), progress=lambda *c: calls.append(c))
    assert calls == [(stage, done, 2) for stage in ("train", "uncertainty", "fine-tune", "score") for done in (1, 2)]


def test_without_torch_the_import_gives_the_install_line():
    code = "import sys; sys.modules['torch'] = None; import evenhand.neural"
    last_line = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()[-1]
    assert "EvenhandError" in last_line
    assert 'pip install ".[neural]"' in last_line
