import numpy as np
import pytest
import torch

from evenhand.core.errors import EvenhandError
from evenhand.neural import GRU, Dense, fit_multitask, interpretation, saliency
from tests.neural.cases import SPECS, cohort, quick, untrained


def finite_differences(network, inputs, probabilities):
    network, inputs = network.double(), torch.as_tensor(inputs).double()
    nudges = 1e-6 * torch.eye(inputs[0].numel(), dtype=torch.float64).view(-1, *inputs.shape[1:])
    with torch.no_grad():
        changes = [probabilities(network(inputs + nudge)) - probabilities(network(inputs - nudge)) for nudge in nudges]
    return np.reshape([change.abs().mean() / 2e-6 for change in changes], inputs.shape[1:])


@pytest.mark.parametrize("trunk", SPECS, ids=lambda trunk: type(trunk).__name__)
@pytest.mark.parametrize(
    ("head", "label", "probabilities"),
    [
        ("target", 0, lambda logits: logits[:, 0].sigmoid()),
        ("protected", 0, lambda logits: logits[:, 1].sigmoid()),
        ("protected", 1, lambda logits: logits[:, 2:].softmax(1)),
    ],
)
def test_saliency_equals_finite_differences(trunk, head, label, probabilities, monkeypatch):
    monkeypatch.setattr(interpretation, "chunk_size", lambda *_: 8)
    inputs, _, _ = cohort(trunk, rows=20)
    network = untrained(trunk, inputs)
    result = saliency(network, inputs, head=head, label=label)
    np.testing.assert_allclose(result.values, finite_differences(network, inputs, probabilities), rtol=1e-3)


def test_each_head_points_to_the_feature_and_step_that_drive_it():
    inputs, target, group = cohort(GRU(), rows=400)
    options = quick(epochs=8, protected_weight=4)
    network = fit_multitask(GRU(8, 0.1), inputs, target, group, inputs[:5], options=options).checkpoints.network(-1)
    for head, column in [("target", 0), ("protected", 1)]:
        result = saliency(network, inputs, head=head)
        assert (result.per_feature.shape, result.per_step.shape) == ((5,), (4,))
        assert (result.per_feature.argmax(), result.per_step.argmax()) == (column, 3)


@pytest.mark.parametrize(
    ("asked", "message"),
    [({"head": "protected"}, "no protected head"), ({"head": "x"}, "no head 'x'"), ({"label": 1}, "from 0 to 0")],
)
def test_a_head_that_is_not_there_is_named(asked, message):
    inputs, _, _ = cohort()
    with pytest.raises(EvenhandError, match=message):
        saliency(untrained(Dense(), inputs, groups=()), inputs, **asked)
