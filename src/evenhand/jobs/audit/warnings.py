"""Signs that a score or a rule is not what the user thinks it is, and cautions on the figures."""

from collections.abc import Collection
from decimal import ROUND_UP, Context

from evenhand.core.errors import in_words, quoted
from evenhand.core.limits import MOST_ROWS_HELD
from evenhand.inference.results import Group, Interval
from evenhand.metrics.definitions import CALIBRATION_SLOPE, FOUR_FIFTHS, OBSERVED_OVER_EXPECTED, Setting
from evenhand.metrics.histogram import BinningError

# Few real clinical or social outcomes can be predicted this well.
SUSPICIOUS = 0.97
_SURELY_HIGH = 0.95


def input_warnings(whole: Group, setting: Setting) -> list[str]:
    warnings = []
    name, what = ("auc", "score") if setting.scores else ("balanced_accuracy", "decision")
    value, low, high = whole.metrics.get(name, Interval())
    if value is not None and low is not None and high is not None:
        figure = f"{'AUC' if setting.scores else 'balanced accuracy'} {value:.3f}"
        if high < 1 / (2 if setting.scores else len(setting.classes)):
            warnings.append(
                f"The {what} looks reversed: it does worse than chance ({figure}). It may predict the opposite of "
                f"{quoted(setting.classes[-1])}, as a survival score does. Check --positive before using these figures."
            )
        if (value >= SUSPICIOUS and low >= _SURELY_HIGH) or (value <= 1 - SUSPICIOUS and high <= 1 - _SURELY_HIGH):
            warnings.append(
                f"The {what} looks leaked: it matches the outcome almost perfectly ({figure}). Check that the model "
                "had no input recorded after the outcome, and was not fitted to these rows."
            )
    selected = whole.metrics.get("selection_rate", Interval()).value
    if selected in (0, 1):
        warnings.append(
            f"The rule selects {'everybody' if selected else 'nobody'}, so no group can differ from another. "
            "Check the threshold, or whether tied scores exceed the capacity."
        )
    return warnings


def calibration_notes(whole: Group, judged: Collection[str]) -> list[str]:
    """A score from 0 to 1 will be read as a probability, so a reader is told if it is far from being one."""
    faults = []
    for metric in (OBSERVED_OVER_EXPECTED, CALIBRATION_SLOPE):
        value, low, high = whole.metrics.get(metric.name, Interval())
        if metric.name in judged or value is None or low is None or high is None or low <= 1 <= high:
            continue
        if not FOUR_FIFTHS <= value <= 1 / FOUR_FIFTHS:
            spread = f"its risks are too {'extreme' if value < 1 else 'close together'} (calibration slope {value:.2f})"
            level = f"the outcome occurs {value:.2f} times as often as it predicts"
            faults.append(spread if metric is CALIBRATION_SLOPE else level)
    advice = "Recalibrate it before anybody reads it as a risk."
    return [f"The score is far off as a probability: {in_words(faults)}. {advice}"] if faults else []


def binning_notes(binning: BinningError | None, setting: Setting) -> list[str]:
    if binning is None or not setting.outcomes:
        return []
    auc, auprc = (Context(1, ROUND_UP).create_decimal(error) for error in (binning.auc, binning.auprc))
    return [
        f"With over {MOST_ROWS_HELD:,} rows, scores were pooled into {binning.bins:,} bins. Counts are exact. In any "
        f"group, AUC is off by at most {auc:f} and average precision by at most {auprc:f}. "
        "Calibration uses each bin's mean score, and Youden's and the fairness threshold lie on the bins' edges."
    ]
