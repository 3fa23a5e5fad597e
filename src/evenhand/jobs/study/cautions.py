"""What would make a study meaningless, and what its reader should be warned of."""

from collections.abc import Mapping

import numpy as np

from evenhand.core.arrays import Ints
from evenhand.core.errors import EvenhandError, listing, quoted
from evenhand.core.options.study import StudyOptions
from evenhand.data.cohort import Cohort
from evenhand.data.numbers import is_number
from evenhand.data.splits import Split
from evenhand.jobs.audit.warnings import SUSPICIOUS
from evenhand.jobs.study.result import ColumnStudy, StudyModel
from evenhand.metrics.definitions import AUC

# A model that decides the rarer outcome less often than this, for each time it occurs, hardly decides at all.
_HARDLY_EVER = 0.1


def check_split(cohort: Cohort, outcome: Ints, split: Split, options: StudyOptions) -> list[str]:
    """Refuses rows that no study can be made of, before any fit. Returns notes."""
    counts = np.bincount(outcome[split.train], minlength=len(cohort.classes))
    if np.count_nonzero(counts) < 2:
        raise EvenhandError(f"Every training row has the same {quoted(options.outcome)}, so there is nothing to learn.")
    _refuse_stray_outcome(cohort, outcome, options)
    for name, rows in (("test", split.test), ("training", split.train)):
        if len(rows if cohort.cluster is None else np.unique(cohort.cluster[rows])) < options.min_group:
            raise EvenhandError(
                f"The {name} rows hold fewer than {options.min_group} people, so no figure could be shown. "
                "Use more rows, or change --test-share or --min-group."
            )
    rare = [name for name, count in zip(cohort.classes, counts, strict=True) if count < options.folds]
    notes = [f"Fewer training rows than folds have the outcome {listing(rare)}, so some folds lack it."] if rare else []
    if options.reference:
        notes.append("--reference plays no part in a study, which compares all the groups by their variance.")
    return notes


def _refuse_stray_outcome(cohort: Cohort, outcome: Ints, options: StudyOptions) -> None:
    """One word among numbered classes is a slip, or a row of units, and would change every metric's meaning."""
    words = [index for index, name in enumerate(cohort.classes) if not is_number(name)]
    if len(cohort.classes) > 2 and len(words) == 1 and len(rows := np.flatnonzero(outcome == words[0])) == 1:
        column = cohort.table.column(options.outcome or "")
        raise column.fault(rows[0], "where every other row has a number. Correct it, or add it to --missing.")


def study_warnings(column: ColumnStudy, importance: Mapping[str, float]) -> list[str]:
    best = column.by_auc.learners[0]
    experiment, warnings = column.exact.experiments[StudyModel(best), "cv"], []
    if (auc := experiment.figure(AUC.name, ()) or 0) >= SUSPICIOUS:
        warnings.append(
            f"The outcome is predicted almost perfectly (AUC {auc:.3f}). The leading inputs are "
            f"{listing(list(importance)[:3])}: check that each is known before the outcome, or --drop it."
        )
    if "base_rate" in experiment.evaluation.labels:
        occurs, decided = (experiment.figure(name, ()) or 0 for name in ("base_rate", "selection_rate"))
        if min(decided, 1 - decided) < _HARDLY_EVER * min(occurs, 1 - occurs):
            warnings.append(
                "By the likeliest class, nearly everybody gets the same decision, so precision, recall and F1 in the "
                "performance sheets mostly follow each group's outcome rate. Rely on the AUC and the threshold sheet."
            )
    return warnings
