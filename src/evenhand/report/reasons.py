"""The reasons for a gap, in words. They describe the scores, and name no cause."""

from evenhand.inference.explanations import Explanation
from evenhand.inference.gap_parts import PARTS
from evenhand.inference.results import Interval
from evenhand.report import cells

NAMES = dict(zip(PARTS, ("outcome rates", "miscalibration", "ranking", "where the threshold sits"), strict=True))
SEEN = {
    "outcome_rates": "the outcome is more common in one group, and the scores follow that",
    "miscalibration": "the same score means a different risk in the two groups",
    "ranking": "the score tells who has the outcome better in one group than in the other",
    "threshold": "the two groups' scores are spread differently around the threshold",
}
REMEDIES = {
    "outcome_rates": "Recalibrating cannot remove that part. Thresholds by group can, at the price of treating equal "
    "risks differently.",
    "miscalibration": "Recalibrating by group, or thresholds by group, can remove that part.",
    "ranking": "Recalibrating cannot remove that part, and a threshold only trades one error for the other. "
    "It needs better inputs where the score is weaker.",
    "threshold": "Another threshold, for everybody or by group, can change that part. Recalibrating cannot.",
}


def main_reason(found: Explanation) -> str:
    return NAMES[found.reasons[0]] if found.reasons else "cannot tell"


def reasons_text(found: Explanation, in_points: bool) -> str:
    def amount(interval: Interval) -> str:
        return cells.contrast_text(Interval(interval.value), "difference", in_points)

    if found.unexplained:
        return f"Why: the gap cannot be split into parts, as {found.unexplained}."
    if not found.reasons:
        return "Why: the sample is too small to tell which of outcome rates, calibration and ranking carries the gap."
    main, *others = found.reasons
    if not found.parts:
        return f"Why: this measure is one of {NAMES[main]} alone. {REMEDIES[main].replace('that part', 'it')}"
    also = "".join(f" Also {NAMES[name]} ({amount(found.parts[name])})." for name in others)
    return (
        f"Why: mainly {NAMES[main]} ({amount(found.parts[main])}): {SEEN[main]}. {REMEDIES[main]}{also} "
        f"Recalibrated by group, the difference would be {amount(found.after_recalibration)}."
    )
