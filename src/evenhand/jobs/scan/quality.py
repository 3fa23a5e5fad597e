"""Faults in the data itself: blanks that fall unevenly."""

from collections.abc import Sequence

import numpy as np

from evenhand.inference.measurement import measure
from evenhand.inference.results import finite
from evenhand.inference.significance import ALPHA
from evenhand.jobs.scan.categories import Both, ScoredRows, partition_of
from evenhand.jobs.scan.columns import Cut
from evenhand.jobs.scan.result import Blanks
from evenhand.jobs.scan.sharing import rounded_counts, shared_values
from evenhand.jobs.scan.unknown import heterogeneity_p
from evenhand.metrics.counts import divide
from evenhand.metrics.definitions import BASE_RATE
from evenhand.metrics.grouping import Attribute
from evenhand.metrics.tally import Tally

LEAST_GAP_IN_BLANKS = 0.05


def blanks_by_group(
    cuts: Sequence[Cut], protected: Sequence[Attribute], scored: ScoredRows
) -> Both[tuple[Blanks, ...]]:
    """For each column that has blanks, one entry for each protected column. The most uneven come first."""
    everybody = Attribute("", (None,), np.zeros(len(scored.residuals.weight), dtype=np.uint8))
    pairs = [
        (cut, attribute)
        for cut in cuts
        if cut.is_blank.any()
        for attribute in [each for each in protected if each.name != cut.fine.name] or [everybody]
    ]
    found = [_blanks(*pair, scored, len(pairs)) for pair in pairs]
    found.sort(
        key=lambda each: (not each.exact.differs, -(_range(each.exact) * each.exact.differs), -(each.exact.share or 0))
    )
    return Both(tuple(each.exact for each in found), tuple(each.shared for each in found))


def _blanks(cut: Cut, attribute: Attribute, scored: ScoredRows, tests: int) -> Both[Blanks]:
    design, min_group = scored.residuals, scored.min_group
    weight = design.weight if design.is_weighted else None
    tally = Tally.of_rows(attribute.codes, cut.is_blank.view(np.int8), weight=weight, cluster=design.cluster)
    measurement = measure(tally, [partition_of(attribute)], [BASE_RATE])
    shown, estimates = measurement.confusion.people >= min_group, measurement.estimates[BASE_RATE.name]
    # Cochran's test needs a few blanks to be expected in each group, or one stray blank would look like a pattern.
    overall = np.average(cut.is_blank, weights=design.weight)
    counted = shown & (estimates.trials * min(overall, 1 - overall) >= 5)
    differs = (
        counted.sum() > 1
        and np.ptp(estimates.value[counted]) >= LEAST_GAP_IN_BLANKS
        and heterogeneity_p(estimates, counted) * tests <= ALPHA
    )
    rounded = rounded_counts(measurement, scored.coarser)
    return Both(
        *(
            Blanks(
                cut.fine.name,
                attribute.name or None,
                finite(float(divide(counts.actual[:, 1].sum(), counts.total.sum()))),
                tuple((attribute.levels[g], finite(shares[g])) for g in np.flatnonzero(shown) if attribute.name),
                bool(differs),
                tuple(attribute.levels[g] for g in np.flatnonzero(counted) if attribute.name),
            )
            for counts, shares in (
                (measurement.confusion.counts, estimates.value),
                (rounded, shared_values(BASE_RATE, measurement, scored.coarser)),
            )
        )
    )


def _range(blanks: Blanks) -> float:
    shares = blanks.tested_shares().values()
    return max(shares, default=0) - min(shares, default=0)
