import numpy as np
import pytest
from safetensors.numpy import save_file

from evenhand.core.errors import EvenhandError
from evenhand.neural import GRU, Dense, fit_multitask, load_network, predict, save_network
from evenhand.neural.network import network_from_bytes, network_to_bytes
from tests.neural.cases import SPECS, DeepLSTM, cohort, made, quick, untrained, with_batch_norm


@pytest.mark.parametrize("trunk", [*SPECS, made(with_batch_norm)], ids=lambda trunk: type(trunk).__name__)
def test_a_saved_checkpoint_gives_the_scores_that_it_was_chosen_on(trunk, tmp_path):
    inputs, target, group = cohort(trunk)
    result = fit_multitask(trunk, inputs, target, group, inputs, options=quick())
    own, path = None if trunk in SPECS else with_batch_norm(), tmp_path / "network.safetensors"

    save_network(result.tuned.network(1), path)
    np.testing.assert_array_equal(predict(load_network(path, own), inputs, device="cpu").targets, result.scores[1])
    save_network(result.checkpoints.network(1), path)
    loaded = load_network(path, own)
    np.testing.assert_array_equal(predict(loaded, inputs, device="cpu").protected[0], result.outputs.protected[0][1])
    assert loaded.spec == (None if own else trunk)


def test_an_own_trunk_needs_a_module_of_the_same_structure(tmp_path):
    save_network(untrained(DeepLSTM(), cohort(GRU())[0]), tmp_path / "own")
    with pytest.raises(EvenhandError, match="your own module"):
        load_network(tmp_path / "own")
    with pytest.raises(EvenhandError, match="do not fit the trunk"):
        load_network(tmp_path / "own", GRU().build((4, 5)))


def test_files_that_hold_no_network_are_named(tmp_path):
    save_network(untrained(GRU(), cohort(GRU())[0]), tmp_path / "good")
    content = (tmp_path / "good").read_bytes()
    (tmp_path / "cut").write_bytes(content[:-10])
    (tmp_path / "newer").write_bytes(content.replace(b'format\\": 1', b'format\\": 2'))
    save_file({"weight": np.ones(2)}, tmp_path / "foreign")
    messages = {"cut": "is damaged", "foreign": "is damaged", "newer": "was saved in another", "absent": "cannot be"}
    for name, message in messages.items():
        with pytest.raises(EvenhandError, match=f"'{name}' {message}"):
            load_network(tmp_path / name)


def test_no_changed_bit_loads_as_another_network():
    content = network_to_bytes(untrained(Dense((2,)), cohort()[0]))
    for place in range(len(content)):
        damaged = bytearray(content)
        damaged[place] ^= 1
        with pytest.raises(EvenhandError):
            network_from_bytes(bytes(damaged), "The file")


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(EvenhandError, match="is a folder"):
        save_network(untrained(Dense(), cohort()[0]), tmp_path)
