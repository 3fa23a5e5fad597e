"""What the multi-task method found, as plain figures. `None` is undefined."""

from collections.abc import Mapping
from dataclasses import dataclass

from evenhand.core.arrays import Floats
from evenhand.inference.screening import ScreenedPair

BASELINE, REWEIGHING, PUBLISHED, STEERING = "baseline", "reweighing", "published method", "steering"
MOST_UNCERTAIN = "most uncertain checkpoint"


@dataclass(frozen=True)
class Scorecard:
    """One model on one set of rows. The last three are those of the group whose DIR is furthest from 1."""

    performance: Mapping[str, float | None]
    dir: float | None
    fnr_difference: float | None
    fpr_difference: float | None

    @property
    def distance(self) -> float | None:
        return None if self.dir is None else abs(1 - self.dir)


@dataclass(frozen=True)
class Checkpoint:
    """One epoch's weights, on the validation rows. The scorecard and the probe are from after fine-tuning."""

    epoch: int
    scorecard: Scorecard
    on_front: bool
    uncertainty: float  # Of the protected head.
    uncertainty_error: float
    target_uncertainty: float
    probe_auc: float | None


@dataclass(frozen=True)
class Contender:
    name: str
    validation: Scorecard
    test: Scorecard
    epoch: int | None = None


@dataclass(frozen=True, eq=False)
class SaliencyMaps:
    """Each is (steps, features), on the test rows; a table has one step."""

    features: tuple[str, ...]
    model: str  # Which network `chosen` is.
    baseline: Floats
    chosen: Floats
    protected: Floats

    @property
    def shift(self) -> Floats:
        """How each cell's share of the total changed from the baseline to the chosen model."""
        return shares(self.chosen) - shares(self.baseline)


def shares(saliency: Floats) -> Floats:
    return saliency / (saliency.sum() or 1)


@dataclass(frozen=True)
class ColumnFindings:
    attribute: str
    reference: str | None
    checkpoints: tuple[Checkpoint, ...]
    contenders: tuple[Contender, ...]
    # Pearson's, over the checkpoints, of the protected head's uncertainty with DIR and with its distance from 1.
    correlation_with_dir: float | None
    correlation_with_distance: float | None
    saliency: SaliencyMaps

    def contender(self, name: str) -> Contender | None:
        return next((contender for contender in self.contenders if contender.name == name), None)


@dataclass(frozen=True)
class NetworkFindings:
    network: str  # In words.
    target: str
    performance: str  # The metric of the front.
    rule: str  # How scores became decisions, in words.
    screen: tuple[ScreenedPair, ...]
    columns: tuple[ColumnFindings, ...]
    title: str = ""  # Tells the runs of one reproduction apart.
