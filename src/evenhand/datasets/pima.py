"""PIMA: the onset of diabetes in women of Pima heritage (NIDDK; Smith et al. 1988)."""

import polars as pl

from evenhand.datasets.sources import Folder, RemoteFile, locate, read_published

SOURCES = (
    RemoteFile(
        "pima/pima-indians-diabetes.csv",
        "https://raw.githubusercontent.com/jbrownlee/Datasets/master/pima-indians-diabetes.data.csv",
        "6bfe5d0f379d17a0e0819b996407e3c09bf80febd4287f2ed212190dfff154af",
    ),
)
COLUMNS = ("pregnancies", "glucose", "blood_pressure", "skin_fold", "insulin", "bmi", "pedigree", "age", "diabetes")
ZERO_IS_MISSING = ("glucose", "blood_pressure", "skin_fold", "insulin", "bmi")


def load_pima(data_dir: Folder = None, *, download: bool = False) -> pl.DataFrame:
    """768 rows, with impossible zeros made missing. The outcome is `diabetes`: 1 or 0."""
    [path] = locate(SOURCES, data_dir, download)
    schema = {name: pl.Float64 if name in ("bmi", "pedigree") else pl.Int64 for name in COLUMNS}
    table = read_published(path, 768, has_header=False, schema=schema)
    return table.with_columns(pl.col(ZERO_IS_MISSING).replace(0, None))
