import pytest
import torch
from torch import nn

from evenhand.neural.trunks import BlockDiagonalLSTM
from tests.neural.cases import CHANNELS, made


def separate_lstms(layer, channels, inputs):
    """One `nn.LSTM` per channel, on the layer's own parameters."""
    states, start = [], 0
    for index, channel in enumerate(channels):
        weights = {}
        for direction, suffix in enumerate(["l0", "l0_reverse"]):
            bias = layer.bias[direction, :, index].flatten()
            weights |= {
                f"weight_ih_{suffix}": layer.input_weight[direction, ..., start : start + len(channel)].flatten(0, 1),
                f"weight_hh_{suffix}": layer.state_weight[direction, :, index].flatten(0, 1),
                f"bias_ih_{suffix}": bias,
                f"bias_hh_{suffix}": torch.zeros_like(bias),
            }
        lstm = nn.LSTM(len(channel), layer.units, batch_first=True, bidirectional=True)
        output, _ = torch.func.functional_call(lstm, weights, inputs[:, :, list(channel)])
        states.append(output.unflatten(2, (2, layer.units)))
        start += len(channel)
    return torch.stack(states, dim=3).flatten(2)


@pytest.mark.parametrize(
    ("channels", "units", "rows"),
    [
        (CHANNELS, 4, 8),
        (((0,),), 1, 1),
        (((0, 1), (1,)), 40, 3),
        (tuple((c, c + 17) for c in range(17)), 4, 8),
        (tuple((c, c + 37) for c in range(37)), 4, 64),
    ],
)
def test_block_diagonal_lstm_equals_separate_lstms_in_value_and_gradient(channels, units, rows):
    layer = made(lambda: BlockDiagonalLSTM(channels, units))
    inputs = made(lambda: torch.randn(rows, 6, max(map(max, channels)) + 1, requires_grad=True))
    ours, plain = layer(inputs), separate_lstms(layer, channels, inputs)
    torch.testing.assert_close(ours, plain, atol=1e-5, rtol=0)

    slopes, by = made(lambda: torch.randn(plain.shape)), [inputs, *layer.parameters()]
    gradients = [torch.autograd.grad(output, by, slopes) for output in (ours, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
