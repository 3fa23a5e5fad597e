"""Diabetes 130: ten years of hospital stays of people with diabetes (Strack et al. 2014, UCI)."""

import polars as pl

from evenhand.datasets.sources import Folder, RemoteFile, locate, read_published

SOURCES = (
    RemoteFile(
        "diabetes130/diabetic_data.csv",
        "https://archive.ics.uci.edu/static/public/296/diabetes+130-us+hospitals+for+years+1999-2008.zip",
        "0689e7ec031237dc63031b938805c48377748761a3b26acab621567afa24df97",
        zipped=True,
    ),
)
DEATH_OR_HOSPICE = (11, 13, 14, 19, 20, 21)
CODES = ("admission_type_id", "discharge_disposition_id", "admission_source_id")
# Diagnoses, tests, procedures and drugs are recorded over the whole stay, so they give its length away.
KNOWN_AT_ADMISSION = (
    "patient_nbr", "race", "gender", "age", "weight", "admission_type_id", "admission_source_id",
    "payer_code", "medical_specialty", "number_outpatient", "number_emergency", "number_inpatient",
)  # fmt: skip
LONG_STAY_DAYS = 4


def load_readmission(data_dir: Folder = None, *, download: bool = False) -> pl.DataFrame:
    """The 99,343 stays that did not end in death or a hospice. The outcome is `readmitted`: '<30', '>30' or 'NO'."""
    stays = _stays(data_dir, download).filter(~pl.col("discharge_disposition_id").is_in(DEATH_OR_HOSPICE))
    return _codes_as_text(stays.drop("encounter_id"))


def load_length_of_stay(data_dir: Folder = None, *, download: bool = False) -> pl.DataFrame:
    """All 101,766 stays as known at admission. The outcome is `long_stay`: 1 for four days or more."""
    long_stay = (pl.col("time_in_hospital") >= LONG_STAY_DAYS).cast(pl.Int64)
    return _codes_as_text(_stays(data_dir, download).select(*KNOWN_AT_ADMISSION, long_stay=long_stay))


def _stays(data_dir: Folder, download: bool) -> pl.DataFrame:
    [path] = locate(SOURCES, data_dir, download)
    text = dict.fromkeys(("diag_1", "diag_2", "diag_3"), pl.String)
    stays = read_published(path, 101_766, null_values=["?", "Unknown/Invalid"], schema_overrides=text)
    middle_of_decade = pl.col("age").str.extract(r"(\d+)").cast(pl.Int64) + 5
    return stays.with_columns(middle_of_decade)


def _codes_as_text(stays: pl.DataFrame) -> pl.DataFrame:
    """The codes name categories; as digits alone a learner would take them for amounts."""
    return stays.with_columns(pl.format("code {}", name).alias(name) for name in CODES if name in stays.columns)
