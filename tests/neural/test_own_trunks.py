import threading

import numpy as np
import pytest
from torch import nn

from evenhand.core.errors import EvenhandError
from evenhand.neural import GRU, Dense, Training, fit_single_task, predict
from tests.neural.cases import DeepLSTM, cohort, made, quick


class AlwaysDrops(nn.Linear):
    def forward(self, inputs):
        return nn.functional.dropout(super().forward(inputs))


def time_first():
    trunk = DeepLSTM()
    trunk.lstm.batch_first = False
    return trunk


@pytest.mark.parametrize(
    "build", [time_first, lambda: AlwaysDrops(5, 4), lambda: nn.BatchNorm1d(4, track_running_stats=False)]
)
def test_a_trunk_whose_scores_are_not_a_rows_own_is_refused(build):
    inputs, target, _ = cohort(GRU())
    with pytest.raises(EvenhandError, match="depends on the other rows, or on chance"):
        fit_single_task(made(build), inputs, target, options=quick())


def test_a_trunk_that_cannot_be_copied_is_named():
    trunk = nn.Linear(5, 4)
    trunk.lock = threading.Lock()
    with pytest.raises(EvenhandError, match="cannot be copied"):
        fit_single_task(trunk, *cohort()[:2], options=quick())


def test_numbers_and_flags_may_come_as_objects():
    inputs, target, _ = cohort()
    mixed = inputs.astype(object)
    mixed[:, 0] = inputs[:, 0] = inputs[:, 0] > 0
    network = fit_single_task(Dense(), mixed, target, options=quick()).network(-1)
    np.testing.assert_array_equal(predict(network, mixed).targets, predict(network, inputs).targets)


def test_batch_norm_on_one_row_at_a_time_names_the_batch_size():
    inputs = np.random.default_rng(0).normal(size=(20, 3))
    trunk = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4))
    with pytest.raises(EvenhandError, match="batch_size of 2 or more"):
        fit_single_task(trunk, inputs, inputs[:, 0] > 0, options=Training(epochs=1, batch_size=1, device="cpu"))
