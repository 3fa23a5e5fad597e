"""Whether a difference from the reference group is a `gap`, `ok` or `unclear`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import special

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.core.errors import EvenhandError, listing, quoted, suggestion
from evenhand.inference import significance
from evenhand.inference.intervals import LEVEL, ROUNDING, Bounds, Estimates, difference, ratio
from evenhand.inference.measurement import Measurement
from evenhand.inference.results import Basis, Judgement, Verdict, finite, intervals
from evenhand.metrics.counts import Counts
from evenhand.metrics.definitions import Metric, Rate

FAIR_RATIOS = (0.8, 1.25)
OK_LEVEL = 0.9
RATIO_NAMES = {"favourable_ratio": "favourable_rate", "selection_ratio": "selection_rate"}


@dataclass(frozen=True)
class Criteria:
    """Which groups are shown, which are compared with which, and what gets a verdict."""

    min_group: int = 11
    reference: Mapping[str, str | None] = field(default_factory=dict)
    judged: Mapping[str, Basis] = field(default_factory=dict)
    tolerance: float = 0.05
    selection_is_favourable: bool = True

    def band(self, basis: Basis) -> tuple[float, float]:
        return FAIR_RATIOS if basis == "ratio" else (-self.tolerance, self.tolerance)


class Pairs(NamedTuple):
    """The positions of the groups that are compared, and of each one's reference."""

    group: Ints
    reference: Ints


def judged_metrics(names: Sequence[str], metrics: Sequence[Metric]) -> dict[str, Basis]:
    """The metrics that a user named, or the default ones, and how each is judged."""
    available = [metric.name for metric in metrics]
    ratios = [name for name, rate in RATIO_NAMES.items() if rate in available]
    known = {name.casefold(): name for name in available + ratios}
    judged: dict[str, Basis] = {}
    for typed in names or [name for name in available if name.split("[")[0] in ("tpr", "fpr")] or ratios[:1]:
        if (name := known.get(typed.casefold())) is None:
            raise EvenhandError(
                f"--metric {quoted(typed)} cannot be measured from these columns.{suggestion(typed, known.values())} "
                f"The choices are {listing(known.values(), most=30)}."
            )
        basis: Basis = "ratio" if name in ratios else "difference"
        if judged.setdefault(RATIO_NAMES.get(name, name), basis) != basis:
            raise EvenhandError(f"--metric names {RATIO_NAMES.get(name, name)} and its ratio. Keep one of the two.")
    return judged


def contrast(estimates: Estimates, pairs: Pairs, basis: Basis, level: float = LEVEL) -> Bounds:
    bounds = estimates.bounds(level)
    group, reference = (Bounds(*(each[index] for each in bounds)) for index in pairs)
    return ratio(group, reference) if basis == "ratio" else difference(group, reference)


def judge(measurement: Measurement, pairs: Pairs, criteria: Criteria) -> dict[str, list[Judgement]]:
    """For each judged metric, and for its mirror image, one judgement per pair."""
    metrics = {metric.name: metric for metric in measurement.metrics}
    # A rate and its mirror image are one question, so they are tested and counted once.
    tested_as: dict[str, str] = {}
    for name in criteria.judged:
        tested_as.setdefault(name, name)
        if isinstance(metric := metrics[name], Rate) and metric.mirror and metric.mirror in metrics:
            tested_as.setdefault(metric.mirror, name)
    tested = {name: measurement.estimates[name] for name in tested_as.values()}
    if not tested or not len(pairs.group):
        return {}
    tests = max(
        1, sum(int(np.isfinite(e.value[pairs.group] + e.value[pairs.reference]).sum()) for e in tested.values())
    )
    p = np.array([significance.p_values(e[pairs.group], e[pairs.reference], tests) for e in tested.values()])
    corrected = dict(zip(tested, significance.holm(p), strict=True))
    return {
        name: _judgements(measurement, metrics[name], pairs, criteria, criteria.judged[test], corrected[test], tests)
        for name, test in tested_as.items()
    }


def excludes_parity(bounds: Bounds, basis: Basis) -> Bools:
    parity = float(basis == "ratio")
    return (bounds.low > parity) | (bounds.high < parity)


def is_within(low: Floats, high: Floats, band: tuple[float, float]) -> Bools:
    return (low >= band[0] - ROUNDING) & (high <= band[1] + ROUNDING)


def _judgements(
    measurement: Measurement, metric: Metric, pairs: Pairs, criteria: Criteria, basis: Basis, p: Floats, tests: int
) -> list[Judgement]:
    estimates, band = measurement.estimates[metric.name], criteria.band(basis)
    group, reference = estimates[pairs.group], estimates[pairs.reference]
    corrected_level = 1 - significance.ALPHA / tests
    usual, narrow, wide = (contrast(estimates, pairs, basis, level) for level in (LEVEL, OK_LEVEL, corrected_level))
    looks_like_gap = ~is_within(usual.value, usual.value, band) & excludes_parity(usual, basis)
    is_gap = looks_like_gap & (p <= significance.ALPHA)
    is_ok = is_within(narrow.low, narrow.high, band)
    if metric.scale in ("log", "linear"):
        is_ok &= np.minimum(group.trials, reference.trials) >= significance.FEWEST_FOR_T_TEST
    # Where the exact test finds nothing, "no difference" is among the values that the sample allows.
    parity = float(basis == "ratio")
    wide = Bounds(wide.value, np.minimum(wide.low, parity), np.maximum(wide.high, parity))
    choice = np.select([is_ok, looks_like_gap & ~is_gap], [1, 2], 0)
    shown = intervals(Bounds(*np.choose(choice, [usual, narrow, wide])))
    apart = group.value - reference.value
    tolerated = criteria.tolerance if basis == "difference" else reference.value * (1 - FAIR_RATIOS[0])
    # To be called a gap, the estimate must also land beyond the tolerance.
    beyond = tolerated + special.ndtri(significance.POWER) * np.sqrt(group.variance + reference.variance)
    detectable = np.maximum(significance.detectable(group, reference, tests), beyond)
    among = metric.among(Counts(measurement.confusion.rows))[pairs.group] if isinstance(metric, Rate) else np.nan
    affected, harm = np.abs(apart) * among, harm_sign(metric, criteria) * np.nan_to_num(apart)
    verdicts: list[Verdict] = np.select([is_gap, is_ok], ["gap", "ok"], "unclear").tolist()
    return [
        Judgement(
            verdict=verdict,
            basis=basis,
            shown=shown[index],
            level=(LEVEL, OK_LEVEL, corrected_level)[choice[index]],
            p_value=finite(p[index]),
            worse_off=bool(harm[index] > 0) if harm[index] else None,
            rows_affected=round(affected[index]) if np.isfinite(affected[index]) else None,
            detectable=finite(detectable[index]) if verdict == "unclear" and np.isfinite(apart[index]) else None,
            reason=_reason(metric, group.value[index], reference.value[index], usual.value[index]),
        )
        for index, verdict in enumerate(verdicts)
    ]


def harm_sign(metric: Metric, criteria: Criteria) -> int:
    """1 where a higher value is bad for a group, -1 where it is good, and 0 where it is neither."""
    of_selection = -1 if criteria.selection_is_favourable else 1
    return {"more selected": of_selection, "fewer selected": -of_selection, "better": -1, "worse": 1}.get(
        metric.higher, 0
    )


def _reason(metric: Metric, value: float, reference: float, compared: float) -> str | None:
    if np.isnan(value):
        return f"in this group {metric.undefined}"
    if np.isnan(reference):
        return f"in the reference group {metric.undefined}"
    return "both rates are zero" if np.isnan(compared) else None
