"""COMPAS: risk scores and two-year re-arrest in Broward County (ProPublica; Angwin et al. 2016)."""

import polars as pl

from evenhand.datasets.sources import Folder, RemoteFile, locate, read_published

SOURCES = (
    RemoteFile(
        "compas/compas.csv",
        "https://raw.githubusercontent.com/propublica/compas-analysis/"
        "bafff5da3f2e45eca6c2d5055faad269defd135a/compas-scores-two-years.csv",
        "c451db85908b2f7fef1d83203bedf6b71ecda0d5af468d82ae62178f91d0cc7d",
    ),
)
COLUMNS = (
    "sex", "age", "age_cat", "race", "juv_fel_count", "juv_misd_count", "juv_other_count", "priors_count",
    "c_charge_degree", "days_b_screening_arrest", "decile_score", "score_text", "two_year_recid",
)  # fmt: skip


def load_compas(data_dir: Folder = None, *, download: bool = False) -> pl.DataFrame:
    """7,214 people, without names or dates. The score is `decile_score` and the outcome `two_year_recid`."""
    [path] = locate(SOURCES, data_dir, download)
    return read_published(path, 7_214, columns=list(COLUMNS), infer_schema_length=None).select(COLUMNS)
