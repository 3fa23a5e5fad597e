import numpy as np
import pytest
import torch
from scipy import sparse
from torch import nn

from evenhand.core.errors import EvenhandError
from evenhand.neural import GRU, ChannelwiseLSTM, Dense, Training, fit_multitask, predict
from tests.neural.cases import SPECS, cohort, quick, untrained

INPUTS, TARGET, GROUP = cohort()
SEQUENCES = cohort(GRU())[0]


def with_value(array, place, value):
    changed = array.astype(float)
    changed[place] = value
    return changed


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": with_value(INPUTS, (7, 2), np.nan)}, "nan in row 7, column 2"),
        ({"evaluation": with_value(INPUTS, (7, 2), 1e300)}, r"1e\+300 in row 7"),
        ({"inputs": with_value(SEQUENCES, (1, 2, 3), np.inf)}, r"row 1, position \(2, 3\)"),
        ({"inputs": INPUTS.astype(str)}, "not one dense array"),
        ({"inputs": sparse.csr_array(INPUTS)}, "not one dense array"),
        ({"inputs": [[1, 2], [3]]}, "not one dense array"),
        ({"inputs": INPUTS[:, 0]}, r"shape \(100,\)"),
        ({"evaluation": INPUTS[:0]}, "no empty axis"),
        ({"evaluation": INPUTS[:, :4]}, r"reads rows of shape \(5,\)"),
        ({"targets": TARGET[1:]}, "100 rows, but the targets"),
        ({"targets": with_value(TARGET, 3, 2)}, "2 in row 3"),
        ({"targets": TARGET * 0}, "both 0 and 1"),
        ({"protected": with_value(GROUP, 4, 0.5)}, "0.5 in row 4"),
        ({"protected": GROUP * 10**6}, "at most 999"),
        ({"protected": GROUP - 1}, "fewer than two groups"),
        ({"weights": with_value(TARGET, 5, -1)}, "-1 in row 5"),
        ({"weights": TARGET * 0}, "weight 0"),
        ({"weights": INPUTS**2}, "one for each row"),
        ({"trunk": "dense"}, "The trunk is 'dense'"),
        ({"trunk": GRU()}, r"GRU reads inputs of shape \(rows, steps, columns\)"),
        ({"trunk": nn.Linear(9, 2)}, r"cannot read rows of shape \(5,\)"),
        ({"trunk": nn.LSTM(5, 2)}, "returns a tuple"),
        ({"trunk": ChannelwiseLSTM([(0, 1), (2, 3)]), "inputs": SEQUENCES}, "differ from that in '4'"),
        ({"options": Training(device="gpu")}, "no device 'gpu'"),
    ],
)
def test_a_mistake_is_named_with_its_place(changes, message):
    usual = {"trunk": Dense(), "inputs": INPUTS, "targets": TARGET, "protected": GROUP, "evaluation": INPUTS}
    with pytest.raises(EvenhandError, match=message):
        fit_multitask(**usual | changes)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (Training, "epochs", 0),
        (Training, "batch_size", 2.5),
        (Training, "passes", 1),
        (Training, "passes", 10**9),
        (Training, "seed", -1),
        (Training, "learning_rate", 0),
        (Training, "focal_gamma", float("nan")),
        (Dense, "dropout", 1),
        (Dense, "hidden", 32),
        (GRU, "units", 0),
    ],
)
def test_an_impossible_option_is_named(kind, name, value):
    with pytest.raises(EvenhandError, match=name):
        kind(**{name: value})


def test_asking_for_a_gpu_that_is_not_there_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(EvenhandError, match="no CUDA GPU"):
        predict(untrained(Dense(), INPUTS), INPUTS, device="cuda")


@pytest.mark.filterwarnings("error")
def test_every_form_of_the_same_numbers_gives_the_same_result():
    def scores(inputs, target=TARGET):
        return fit_multitask(Dense(), inputs, target, GROUP, inputs, options=quick()).scores

    read_only = np.broadcast_to(INPUTS, INPUTS.shape)
    tensor = torch.tensor(INPUTS, dtype=torch.float64, requires_grad=True)
    for form in [INPUTS.tolist(), np.asfortranarray(INPUTS), INPUTS[::-1].copy()[::-1], read_only, tensor]:
        np.testing.assert_array_equal(scores(form, TARGET == 1), scores(INPUTS))


@pytest.mark.parametrize("trunk", SPECS, ids=lambda trunk: type(trunk).__name__)
def test_a_rows_score_is_the_same_to_the_last_bit_wherever_it_stands(trunk):
    inputs, _, _ = cohort(trunk, rows=700)
    network = untrained(trunk, inputs)
    whole = predict(network, inputs, device="cpu").targets
    for rows in (slice(0, 1), slice(3, 10), slice(333, 700)):
        np.testing.assert_array_equal(predict(network, inputs[rows], device="cpu").targets, whole[rows])
