"""The multi-task method of Zanna and Sano (2024) on arrays: networks, MC dropout, fine-tuning and saliency."""

from evenhand.core.errors import EvenhandError

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise EvenhandError(
        'Neural networks need PyTorch, which is not installed. In a clone of evenhand, run: pip install ".[neural]"'
    ) from error

from evenhand.neural.inputs import Progress, Training
from evenhand.neural.interpretation import Saliency, probe, saliency
from evenhand.neural.method import MultitaskResult, fit_multitask, fit_single_task
from evenhand.neural.network import Network, load_network, save_network
from evenhand.neural.scoring import Checkpoints, Outputs, predict
from evenhand.neural.trunks import GRU, ChannelwiseLSTM, Dense, Spec
from evenhand.neural.uncertainty import MonteCarlo, Uncertainty, dropout_on, mc_dropout

__all__ = [
    "GRU",
    "ChannelwiseLSTM",
    "Checkpoints",
    "Dense",
    "MonteCarlo",
    "MultitaskResult",
    "Network",
    "Outputs",
    "Progress",
    "Saliency",
    "Spec",
    "Training",
    "Uncertainty",
    "dropout_on",
    "fit_multitask",
    "fit_single_task",
    "load_network",
    "mc_dropout",
    "predict",
    "probe",
    "saliency",
    "save_network",
]
