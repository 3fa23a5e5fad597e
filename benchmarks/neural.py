"""Time the multi-task method on Adult, and a channel-wise LSTM step, against plain PyTorch.

python -m benchmarks.neural [--device cuda] [--batch-size 32] [--epochs 10]
"""

import argparse
import copy
import os
import resource
import sys
import time
from collections import defaultdict
from statistics import median

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from evenhand.datasets.adult import load_adult
from evenhand.neural import ChannelwiseLSTM, Dense, Training, fit_multitask, fit_single_task

DATA = os.environ.get("EVENHAND_DATA", "../shared/data")
FEATURES = ["workclass", "education", "marital_status", "occupation", "relationship"]
# The columns of MIMIC-III's 17 variables, each with its mask.
CHANNEL_WIDTHS = [3, 2, 2, 9, 13, 14, 13, *[2] * 10]


class Clock:
    """Seconds by stage. It has the signature of a progress callback."""

    def __init__(self, device):
        self.device, self.seconds, self.laps = device, defaultdict(float), []
        self.last = self.now()

    def now(self):
        if self.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def __call__(self, stage, done=0, total=0):
        self.laps.append(self.now() - self.last)
        self.seconds[stage] += self.laps[-1]
        self.last += self.laps[-1]


def adult(data_dir):
    """The paper's five features, one-hot, split 75 / 25; the protected label is sex."""
    table = load_adult(data_dir).sample(fraction=1, shuffle=True, seed=0)
    columns = table.select(FEATURES).to_dummies(), table["income"] == ">50K", table["sex"] == "Male"
    return [column.to_numpy().astype(np.float32) for column in columns]


def plain_epoch(model, optimiser, inputs, labels, loss_weights, batch_size):
    """The data are already tensors on the device: a DataLoader would only slow the baseline down."""
    model.train()
    for rows in torch.randperm(len(inputs), device=inputs.device).split(batch_size):
        optimiser.zero_grad()
        cross_entropy(model(inputs[rows]), labels[rows], weight=loss_weights).backward()
        optimiser.step()


def plain_method(inputs, outcome, sex, evaluation, options, clock):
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
    clock("train")
    for state in checkpoints:
        model.load_state_dict(state)
        with torch.no_grad():
            draws = torch.stack([model(evaluation).sigmoid() for _ in range(options.passes)])
        uncertainty.append((draws - draws.mean(0)).square().mean((0, 1)).cpu().numpy())
        clock("uncertainty")
        single = network(1)
        single.load_state_dict(state | {name: state[name][:1] for name in ("3.weight", "3.bias")})
        plain_epoch(single, torch.optim.Adam(single.parameters()), inputs, labels[:, :1], None, options.batch_size)
        clock("fine-tune")
        with torch.no_grad():
            scores.append(single.eval()(evaluation).sigmoid().cpu().numpy())
        clock("score")
    return np.stack(scores), np.stack(uncertainty)[:, 1:]


def whole_method(inputs, outcome, sex, options):
    cut = len(inputs) * 3 // 4
    data = inputs[:cut], outcome[:cut], sex[:cut], inputs[cut:]
    warm_up = Training(epochs=2, passes=10, device=options.device)
    fit_multitask(Dense(), *(part[:1000] for part in data), options=warm_up)
    ours = Clock(options.device)
    result = fit_multitask(Dense(), *data, options=options, progress=ours)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)

    plain_method(*(part[:1000] for part in data), warm_up, Clock(options.device))
    plain = Clock(options.device)
    plain_results = plain_method(*data, options, plain)

    print(f"Adult: {options.epochs} epochs and fine-tunes, {options.passes} passes, batch {options.batch_size}")
    print(f"  {'':12}{'plain':>10}{'evenhand':>10}{'ratio':>8}")
    stages = [(stage, plain.seconds[stage], ours.seconds[stage]) for stage in plain.seconds]
    for stage, slow, fast in [*stages, ("total", sum(plain.laps), sum(ours.laps))]:
        print(f"  {stage:12}{slow:9.2f}s{fast:9.2f}s{slow / fast:7.1f}x")
    print(f"  evenhand's score stage also fits a probe for each checkpoint. Its peak memory: {peak:.2f} GB")
    for name, (scores, uncertainty) in [
        ("plain", plain_results),
        ("evenhand", (result.scores, result.protected_uncertainty.value)),
    ]:
        accuracy = np.mean((scores[..., 0] >= 0.5) == outcome[cut:])
        print(f"  {name}: mean accuracy {accuracy:.4f}, mean protected-head uncertainty {uncertainty.mean():.5f}")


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


def channelwise_step(device, steps=64, epochs=7, batch_size=8):
    random = np.random.default_rng(0)
    inputs = random.normal(size=(steps * batch_size, 48, sum(CHANNEL_WIDTHS))).astype(np.float32)
    labels = random.integers(2, size=(len(inputs), 1)).astype(np.float32)
    channels = np.split(np.arange(inputs.shape[2]), np.cumsum(CHANNEL_WIDTHS)[:-1])
    ours = Clock(device)
    options = Training(epochs=epochs, batch_size=batch_size, device=device)
    fit_single_task(ChannelwiseLSTM(channels), inputs, labels, options=options, progress=ours)

    model, tensors = SeparateLSTMs().to(device), [torch.as_tensor(array, device=device) for array in (inputs, labels)]
    optimiser, plain = torch.optim.Adam(model.parameters()), Clock(device)
    for _ in range(epochs):
        plain_epoch(model, optimiser, *tensors, None, batch_size)
        plain("train")
    slow, fast = (1000 * median(clock.laps) / steps for clock in (plain, ours))
    print(f"Channel-wise training step, batch {batch_size}")
    print(f"  17 LSTMs {slow:.2f} ms, evenhand {fast:.2f} ms, {slow / fast:.1f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--batch-size", type=int, default=Training.batch_size)
    parser.add_argument("--epochs", type=int, default=Training.epochs)
    arguments = parser.parse_args()
    where = torch.cuda.get_device_name() if arguments.device == "cuda" else f"{torch.get_num_threads()} CPU threads"
    print(f"PyTorch {torch.__version__}, {where}")
    options = Training(epochs=arguments.epochs, batch_size=arguments.batch_size, device=arguments.device)
    whole_method(*adult(DATA), options)
    channelwise_step(arguments.device)


if __name__ == "__main__":
    main()
