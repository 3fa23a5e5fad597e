"""Faults in the data itself: columns that give the outcome away, and blanks that fall unevenly."""

from collections.abc import Sequence

import numpy as np

from evenhand.core.arrays import Bools
from evenhand.inference.measurement import measure
from evenhand.inference.results import finite
from evenhand.inference.significance import ALPHA
from evenhand.jobs.scan.categories import Both, ScoredRows, partition_of
from evenhand.jobs.scan.columns import POOLED, Cut, People
from evenhand.jobs.scan.result import Blanks, Leak
from evenhand.jobs.scan.sharing import rounded_counts, shared_values
from evenhand.jobs.scan.unknown import heterogeneity_p
from evenhand.metrics.counts import divide
from evenhand.metrics.definitions import BASE_RATE
from evenhand.metrics.grouping import Attribute, group_name
from evenhand.metrics.ranking import Ranking, auc
from evenhand.metrics.tally import Tally

# One column alone rarely predicts a real outcome this well.
SUSPECT_AUC = 0.9
# A category is suspect where the overall rate would give this many people the outcome that none of them has.
FEWEST_EXPECTED = 40
# A category that holds this share of one outcome's rows would flatter a model, and crowd out every other finding.
SETTLED_SHARE = 0.1
LEAST_GAP_IN_BLANKS = 0.05


def suspect(cut: Cut, y_true: Bools, people: People, may_leave_out: bool) -> Leak | None:
    name, size, codes = cut.fine.name, len(cut.fine.levels), cut.fine.codes
    negatives, positives = np.bincount(y_true * size + codes, minlength=2 * size).reshape(2, size).astype(float)
    rate, overall = divide(positives, positives + negatives, otherwise=0), y_true.mean()
    held = np.append(positives, negatives) > 0
    entries = np.tile(rate, 2)[held], np.repeat([True, False], size)[held], np.append(positives, negatives)[held]
    area = (auc(Ranking.of_rows(*entries)[0]) or (0.5,))[0]
    # The categories were put in order by these same rows, which flatters a column in a small table.
    flattery = np.sqrt(size) * (1 - area) / np.sqrt(min(overall, 1 - overall) * people.total)
    if area - flattery >= SUSPECT_AUC:
        return Leak(name, "predicts", may_leave_out, round(area, 2))
    expected = people.by_code(codes, size) * np.where(positives == 0, overall, 1 - overall)
    expected[((positives > 0) & (negatives > 0)) | (np.array(cut.fine.levels) == POOLED)] = 0
    if cut.edges is not None:
        # Where risk fades towards one end of a scale, as earnings do in children, the last band is no surprise.
        steps = np.abs(np.diff(rate[:-1]))
        expected[:-1] *= np.maximum(np.append(steps, 0), np.append(0, steps)) >= min(overall, 1 - overall) / 2
    if expected[pure := int(expected.argmax())] < FEWEST_EXPECTED:
        return None
    seen, other = (positives, negatives) if positives[pure] else (negatives, positives)
    left_out = may_leave_out and bool(seen[other == 0].sum() >= SETTLED_SHARE * seen.sum())
    return Leak(name, "always" if positives[pure] else "never", left_out, value=group_name((cut.fine.levels[pure],)))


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
