"""The thesis's Appendix B: three states of thyroxine-binding proteins, by age and sex."""

from collections.abc import Callable

import polars as pl

from evenhand.core.options.reproduce import ReproduceOptions
from evenhand.datasets.thyroid import load_thyroid
from evenhand.jobs.reproduce.result import Figure, Reproduction
from evenhand.jobs.reproduce.thesis.claims import thesis_claims
from evenhand.jobs.reproduce.thesis.repeats import one_study, repeated_studies, splits_text, tested
from evenhand.jobs.study.result import StudyResult

STUDY = {
    "outcome": "binding_protein",
    "protected": "age,sex",
    "bins": "age=40,70",
    "merge": "sex=F+not recorded",
    "folds": 3,
}
PUBLISHED_GROUPS = {"<=40": 316, "(40,70]": 476, ">70": 180, "M": 282, "F+not recorded": 690}
PUBLISHED_CLASSES = {"negative": 942, "increased": 25, "decreased": 5}
REPEATS = 20


def run(options: ReproduceOptions, progress: Callable[[int, int], None]) -> Reproduction:
    train, test = load_thyroid(options.data_dir, download=options.download)
    published = one_study(train, test, {**STUDY, "seed": options.seed, "jobs": options.jobs, "learners": "xgboost"})
    pooled = pl.concat([train, test])
    studies = repeated_studies(pooled, {**STUDY, "test_share": len(test) / len(pooled)}, REPEATS, options, progress)
    return Reproduction(
        title="Thyroid: binding proteins, by age and sex",
        credit="Yuan 2018, Appendix B. Data: Garavan Institute and Quinlan, UCI.",
        protocol=(
            "The figures are for the publisher's 2,800 training and 972 test rows. "
            f"The findings are for those rows pooled: {splits_text(studies)}."
        ),
        figures=(
            *_sizes(published),
            Figure("XGBoost AUC, micro-averaged", 0.998, tested(published, "xgboost", "auc_micro")),
            Figure("XGBoost AUC, class-weighted", None, tested(published, "xgboost", "auc")),
            Figure("XGBoost weighted F1", 0.972, tested(published, "xgboost", "f1_weighted")),
        ),
        claims=thesis_claims(studies, is_small=True),
        notes=("As in the thesis, rows with no recorded sex count with the women.",),
    )


def _sizes(study: StudyResult) -> list[Figure]:
    groups = {each.values: sum(each.test or ()) for column in study.columns for each in column.exact.sizes}
    classes = dict(zip(study.classes, study.columns[0].exact.sizes[0].test or (), strict=True))
    return [
        *(Figure(f"Test rows, {name}", size, groups[name,], digits=0) for name, size in PUBLISHED_GROUPS.items()),
        *(Figure(f"Test rows, {name}", size, classes[name], digits=0) for name, size in PUBLISHED_CLASSES.items()),
    ]
