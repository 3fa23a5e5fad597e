"""Thyroid `allbp`: the state of thyroxine-binding proteins (Garavan Institute and Quinlan, UCI)."""

from pathlib import Path

import polars as pl

from evenhand.datasets.sources import UCI, Folder, RemoteFile, locate, read_published

SOURCES = (
    RemoteFile(
        "thyroid/allbp.data",
        f"{UCI}/thyroid-disease/allbp.data",
        "2d2f9f2d956f70e013d673de6d662eae2f2097d100c1bcb5529925c1b9281d46",
    ),
    RemoteFile(
        "thyroid/allbp.test",
        f"{UCI}/thyroid-disease/allbp.test",
        "1b9ede405d8d85cc7e03d0e5301bb43128747c127c1d2b361f6ded7029f5b2af",
    ),
)
HISTORY = (
    "on_thyroxine", "query_on_thyroxine", "on_antithyroid_medication", "sick", "pregnant", "thyroid_surgery",
    "i131_treatment", "query_hypothyroid", "query_hyperthyroid", "lithium", "goitre", "tumor", "hypopituitary", "psych",
)  # fmt: skip
ASSAYS = ("tsh", "t3", "tt4", "t4u", "fti", "tbg")
COLUMNS = (
    "age",
    "sex",
    *HISTORY,
    *(name for assay in ASSAYS for name in (f"{assay}_measured", assay)),
    "referral_source",
    "binding_protein",
)
OLDEST = 120


def load_thyroid(data_dir: Folder = None, *, download: bool = False) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The 2,800 training and 972 test rows. The outcome is `binding_protein`: negative, increased or decreased."""
    train, test = locate(SOURCES, data_dir, download)
    return _read(train, 2_800), _read(test, 972)


def _read(path: Path, rows: int) -> pl.DataFrame:
    schema = dict.fromkeys(COLUMNS, pl.String) | {"age": pl.Int64} | dict.fromkeys(ASSAYS, pl.Float64)
    return read_published(path, rows, has_header=False, schema=schema, null_values="?").with_columns(
        pl.when(pl.col("age") <= OLDEST).then("age"),  # One age is 455.
        (pl.col(*HISTORY, "^.*_measured$") == "t").cast(pl.Int64),
        pl.col("binding_protein").str.extract(r"^(\w+)"),
    )
