"""The paper's three trunks, each as a small description from which it can be built again."""

from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor, nn

from evenhand.core.errors import EvenhandError, listing
from evenhand.neural.channelwise import ChannelLSTMs
from evenhand.neural.options import amount, whole_number


@dataclass(frozen=True)
class Dense:
    """For (rows, columns): dense layers with ReLU, then dropout. One of them and the head are the paper's two."""

    hidden: tuple[int, ...] = (32,)
    dropout: float = 0.25

    def __post_init__(self) -> None:
        object.__setattr__(self, "hidden", _whole_numbers("hidden", self.hidden, least=1))
        _settle(self)

    def build(self, row_shape: tuple[int, ...]) -> nn.Sequential:
        sizes = pairwise((_columns(self, row_shape, "columns"), *self.hidden))
        layers = [layer for before, after in sizes for layer in (nn.Linear(before, after), nn.ReLU(inplace=True))]
        return nn.Sequential(*layers, nn.Dropout(self.dropout))


@dataclass(frozen=True)
class ChannelwiseLSTM:
    """For (rows, steps, columns): a bidirectional LSTM per channel, one LSTM over them all, then dropout.

    A channel lists the columns of one variable, such as its value and its mask.
    """

    channels: tuple[tuple[int, ...], ...]
    channel_units: int = 4
    units: int = 16
    dropout: float = 0.3

    def __post_init__(self) -> None:
        channels = tuple(_whole_numbers("A channel", channel, least=0) for channel in self.channels)
        object.__setattr__(self, "channels", channels)
        _settle(self, "channel_units", "units")

    def build(self, row_shape: tuple[int, ...]) -> nn.Sequential:
        columns = set(range(_columns(self, row_shape, "steps", "columns")))
        listed = {column for channel in self.channels for column in channel}
        if listed != columns:
            raise EvenhandError(
                f"The inputs have the columns 0 to {len(columns) - 1}, and the channels differ from that in "
                f"{listing(sorted(listed ^ columns))}. Put every column of the inputs in a channel, and no other."
            )
        joined = 2 * self.channel_units * len(self.channels)
        return nn.Sequential(
            ChannelLSTMs(self.channels, self.channel_units),
            Recurrent(nn.LSTM(joined, self.units, batch_first=True), last_step=True),
            nn.Dropout(self.dropout),
        )


@dataclass(frozen=True)
class GRU:
    """For (rows, steps, columns): two GRU layers, each followed by dropout."""

    units: int = 30
    dropout: float = 0.5

    def __post_init__(self) -> None:
        _settle(self, "units")

    def build(self, row_shape: tuple[int, ...]) -> nn.Sequential:
        columns = _columns(self, row_shape, "steps", "columns")
        return nn.Sequential(
            Recurrent(nn.GRU(columns, self.units, batch_first=True), last_step=False),
            nn.Dropout(self.dropout),
            Recurrent(nn.GRU(self.units, self.units, batch_first=True), last_step=True),
            nn.Dropout(self.dropout),
        )


Spec = Dense | ChannelwiseLSTM | GRU


class Recurrent(nn.Module):
    """A recurrent layer that returns one tensor, so that it can stand in an `nn.Sequential`."""

    def __init__(self, layer: nn.RNNBase, *, last_step: bool) -> None:
        super().__init__()
        self.layer = layer
        self.last_step = last_step

    def forward(self, inputs: Tensor) -> Tensor:
        states, _ = self.layer(inputs)
        return states[:, -1] if self.last_step else states


def _settle(spec: Spec, *sizes: str) -> None:
    """Check the numbers and store them as Python's own, which JSON can hold."""
    object.__setattr__(spec, "dropout", amount("dropout", spec.dropout, below=1))
    for name in sizes:
        object.__setattr__(spec, name, whole_number(name, getattr(spec, name), least=1))


def _whole_numbers(name: str, values: tuple[int, ...], least: int) -> tuple[int, ...]:
    if not hasattr(values, "__len__") or len(values) == 0:
        raise EvenhandError(f"{name} must list one or more whole numbers, such as (1, 2).")
    return tuple(whole_number(name, value, least) for value in values)


def _columns(spec: Spec, row_shape: tuple[int, ...], *axes: str) -> int:
    if len(row_shape) != len(axes):
        raise EvenhandError(
            f"{type(spec).__name__} reads inputs of shape (rows, {', '.join(axes)}), but each row here has the "
            f"shape {row_shape}. Reshape the inputs, or choose another trunk."
        )
    return row_shape[-1]
