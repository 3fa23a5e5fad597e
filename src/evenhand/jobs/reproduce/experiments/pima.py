"""The thesis's Appendix C: the onset of diabetes, by age."""

from collections.abc import Callable

from evenhand.core.options.reproduce import ReproduceOptions
from evenhand.datasets.pima import load_pima
from evenhand.jobs.reproduce.result import Reproduction
from evenhand.jobs.reproduce.thesis.claims import thesis_claims
from evenhand.jobs.reproduce.thesis.repeats import auc_figures, repeated_studies, splits_text

STUDY = {"outcome": "diabetes", "protected": "age", "bins": "age=35,50"}
PUBLISHED_AUC = {"xgboost": 0.830, "forest": 0.823, "logistic": 0.824}
REPEATS = 30


def run(options: ReproduceOptions, progress: Callable[[int, int], None]) -> Reproduction:
    table = load_pima(options.data_dir, download=options.download)
    studies = repeated_studies(table, STUDY, REPEATS, options, progress)
    return Reproduction(
        title="PIMA: the onset of diabetes, by age",
        credit="Yuan 2018, Appendix C. Data: NIDDK (Smith et al. 1988).",
        protocol=f"614 training and 154 test rows: {splits_text(studies)}.",
        figures=tuple(auc_figures(studies, PUBLISHED_AUC)),
        claims=thesis_claims(studies, is_small=True),
        notes=("The thesis's own split is unknown, so compare its figures with the range.",),
    )
