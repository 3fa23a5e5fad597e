"""Unknown protected features: every column tried as if it were protected."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from evenhand.core.arrays import Bools
from evenhand.inference.evaluation import has_events
from evenhand.inference.intervals import Estimates
from evenhand.inference.significance import ALPHA, holm
from evenhand.jobs.scan.categories import Both, ScoredRows
from evenhand.jobs.scan.result import LISTED, Difference, ScannedColumn
from evenhand.metrics.grouping import Attribute

# With fewer people of either outcome, a category's noise would swamp the variance across categories.
FEWEST_EVENTS = 25


def scan_columns(
    attributes: Sequence[Attribute], protected: Collection[str], scored: ScoredRows
) -> Both[tuple[ScannedColumn, ...]]:
    found = [_scanned(each, each.name in protected, scored, len(attributes)) for each in attributes]
    p = np.array([each.exact.p_value for each in found], dtype=float)
    order, tested = np.argsort(p, kind="stable"), np.isfinite(p)
    p = holm(p)

    def corrected(column: ScannedColumn, index: int) -> ScannedColumn:
        return replace(column, p_value=float(p[index]), flagged=bool(p[index] <= ALPHA)) if tested[index] else column

    return Both(*(tuple(corrected(found[index][side], index) for index in order) for side in (0, 1)))


def heterogeneity_p(estimates: Estimates, counted: Bools) -> float:
    """Cochran's test that some shares are all equal. A share of 0 or 1 is not taken to be certain."""
    value, trials = estimates.value[counted], estimates.trials[counted]
    common = np.average(value, weights=trials)
    precision = 1 / np.maximum(np.maximum(estimates.variance[counted], common * (1 - common) / trials), 1e-12)
    return float(chdtrc(len(value) - 1, precision @ (value - np.average(value, weights=precision)) ** 2))


def _scanned(attribute: Attribute, is_protected: bool, scored: ScoredRows, columns: int) -> Both[ScannedColumn]:
    measurement = scored.measured(attribute)
    shown, p, furthest = measurement.confusion.people >= scored.min_group, None, None
    if shown.sum() > 1:
        excess = scored.residuals.excess(attribute.codes, len(shown))
        p = scored.residuals.joint_p(attribute.codes, excess, shown)
        distance = np.abs(excess.observed - excess.expected)
        furthest = int(np.lexsort([-distance, excess.p_value, ~shown])[0])
    enough = shown & has_events(measurement, FEWEST_EVENTS)
    differences = {
        name: difference
        for name in LISTED
        if (difference := _difference(measurement.estimates[name], enough, columns)) is not None
    }
    exact, shared = scored.categories(attribute, measurement)
    column = ScannedColumn(attribute.name, is_protected, False, p, furthest, exact, differences)
    return Both(column, replace(column, categories=shared))


def _difference(estimates: Estimates, enough: Bools, columns: int) -> Difference | None:
    counted = enough & np.isfinite(estimates.value + estimates.trials)
    if counted.sum() < 2:
        return None
    position, value = np.flatnonzero(counted), estimates.value[counted]
    variance = float(np.var(value, ddof=1))
    return Difference(
        variance,
        variance_beyond_noise=max(variance - float(estimates.variance[counted].mean()), 0.0),
        differs=heterogeneity_p(estimates, counted) * columns <= ALPHA,
        lowest=int(position[value.argmin()]),
        highest=int(position[value.argmax()]),
    )
