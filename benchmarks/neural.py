"""Time the multi-task method on Adult, and a channel-wise LSTM step, against plain PyTorch.

python -m benchmarks neural, or on a GPU: python -m benchmarks.neural --device cuda
"""

import argparse
import copy
import sys
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from benchmarks.timing import DATA, Timing, best_of, process, show
from evenhand.datasets.adult import load_adult
from evenhand.neural import ChannelwiseLSTM, Dense, Training, fit_multitask, fit_single_task

FEATURES = ["workclass", "education", "marital_status", "occupation", "relationship"]
# The columns of MIMIC-III's 17 variables, each with its mask.
CHANNEL_WIDTHS = [3, 2, 2, 9, 13, 14, 13, *[2] * 10]


def adult():
    """The paper's five features, one-hot, split 75 / 25: inputs, outcome, sex, and the inputs to score."""
    table = load_adult(DATA).sample(fraction=1, shuffle=True, seed=0)
    columns = table.select(FEATURES).to_dummies(), table["income"] == ">50K", table["sex"] == "Male"
    inputs, outcome, sex = (column.to_numpy().astype(np.float32) for column in columns)
    cut = len(inputs) * 3 // 4
    return inputs[:cut], outcome[:cut], sex[:cut], inputs[cut:]


def plain_epoch(model, optimiser, inputs, labels, loss_weights, batch_size):
    """The data are already tensors on the device: a DataLoader would only slow the baseline down."""
    model.train()
    for rows in torch.randperm(len(inputs), device=inputs.device).split(batch_size):
        optimiser.zero_grad()
        cross_entropy(model(inputs[rows]), labels[rows], weight=loss_weights).backward()
        optimiser.step()


def plain_method(inputs, outcome, sex, evaluation, options):
    def network(outputs):
        layers = nn.Linear(inputs.shape[1], 32), nn.ReLU(), nn.Dropout(0.25), nn.Linear(32, outputs)
        return nn.Sequential(*layers).to(options.device)

    inputs, labels, evaluation = (
        torch.as_tensor(array, device=options.device) for array in (inputs, np.c_[outcome, sex], evaluation)
    )
    loss_weights = torch.tensor([options.target_weight, options.protected_weight], device=options.device)
    model, checkpoints, uncertainty, scores = network(2), [], [], []
    optimiser = torch.optim.Adam(model.parameters())
    for _ in range(options.epochs):
        plain_epoch(model, optimiser, inputs, labels, loss_weights, options.batch_size)
        checkpoints.append(copy.deepcopy(model.state_dict()))
    for state in checkpoints:
        model.load_state_dict(state)
        with torch.no_grad():
            draws = torch.stack([model(evaluation).sigmoid() for _ in range(options.passes)])
        uncertainty.append((draws - draws.mean(0)).square().mean((0, 1)).cpu().numpy())
        single = network(1)
        single.load_state_dict(state | {name: state[name][:1] for name in ("3.weight", "3.bias")})
        plain_epoch(single, torch.optim.Adam(single.parameters()), inputs, labels[:, :1], None, options.batch_size)
        with torch.no_grad():
            scores.append(single.eval()(evaluation).sigmoid().cpu().numpy())
    return np.stack(scores), np.stack(uncertainty)[:, 1:]


def whole_method(device):
    data, options = adult(), Training(device=device)
    few, warm_up = [part[:1000] for part in data], Training(epochs=2, passes=10, device=device)
    fit_multitask(Dense(), *few, options=warm_up)
    plain_method(*few, warm_up)
    ours = best_of(partial(fit_multitask, Dense(), *data, options=options))
    plain = best_of(partial(plain_method, *data, options), repeats=1)
    alone = f"from benchmarks.neural import *; fit_multitask(Dense(), *adult(), options=Training(device={device!r}))"
    note = f"Batch 256. Ours also fits 100 probes. Peak {process(sys.executable, '-c', alone).gigabytes:.2f} GB"
    return Timing("Multi-task method on Adult: 100 epochs, passes and fine-tunes", ours, "plain PyTorch", plain, note)


class SeparateLSTMs(nn.Module):
    def __init__(self):
        super().__init__()
        self.channels = nn.ModuleList(
            nn.LSTM(width, 4, batch_first=True, bidirectional=True) for width in CHANNEL_WIDTHS
        )
        self.top = nn.LSTM(8 * len(CHANNEL_WIDTHS), 16, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(0.3), nn.Linear(16, 1))

    def forward(self, inputs):
        parts = zip(self.channels, inputs.split(CHANNEL_WIDTHS, dim=2), strict=True)
        return self.head(self.top(torch.cat([lstm(part)[0] for lstm, part in parts], dim=2))[0][:, -1])


def channelwise_step(device, steps=64, batch_size=8):
    random = np.random.default_rng(0)
    inputs = random.normal(size=(steps * batch_size, 48, sum(CHANNEL_WIDTHS))).astype(np.float32)
    labels = random.integers(2, size=(len(inputs), 1)).astype(np.float32)
    trunk = ChannelwiseLSTM(np.split(np.arange(inputs.shape[2]), np.cumsum(CHANNEL_WIDTHS)[:-1]))

    def ours(epochs):
        fit_single_task(trunk, inputs, labels, options=Training(epochs=epochs, batch_size=batch_size, device=device))

    def plain(epochs):
        model = SeparateLSTMs().to(device)
        optimiser, tensors = (
            torch.optim.Adam(model.parameters()),
            [torch.tensor(a).to(device) for a in (inputs, labels)],
        )
        for _ in range(epochs):
            plain_epoch(model, optimiser, *tensors, None, batch_size)
        model.head[1].bias.item()  # Waits for a GPU to finish.

    # The difference of two runs leaves out what is paid once, such as recording a CUDA graph.
    fast, slow = ((best_of(partial(run, 8), 2) - best_of(partial(run, 2), 2)) / (6 * steps) for run in (ours, plain))
    return Timing("Channel-wise LSTM: a training step at batch 8", fast, "17 separate LSTMs", slow)


def timings(device="cpu"):
    yield whole_method(device)
    yield channelwise_step(device)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    chosen = parser.parse_args().device
    print(f"PyTorch {torch.__version__}, {torch.cuda.get_device_name() if chosen == 'cuda' else 'CPU'}")
    show(timings(chosen))
