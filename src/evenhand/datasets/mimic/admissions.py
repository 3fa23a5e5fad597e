"""Who was admitted, and to which intensive care unit."""

from pathlib import Path

import polars as pl

from evenhand.datasets.mimic.files import Columns, read_whole

ADULT = 18
# The database moves the birth of anyone over 89 about 300 years back.
OLDEST = 90
RACES = {
    "White": "^(WHITE|MIDDLE EASTERN|PORTUGUESE)",
    "Black": "^(BLACK|CARIBBEAN ISLAND)",
    "Hispanic": "^(HISPANIC|SOUTH AMERICAN)",
    "Asian": "^ASIAN",
}
DESCRIPTIONS = ("admission_type", "admission_location", "insurance", "marital_status", "ethnicity", "diagnosis")
ADMISSIONS: Columns = {
    **dict.fromkeys(("subject_id", "hadm_id"), pl.Int64),
    **dict.fromkeys(("admittime", "dischtime", "deathtime"), pl.Datetime),
    **dict.fromkeys(DESCRIPTIONS, pl.String),
}
PATIENTS: Columns = {"subject_id": pl.Int64, "gender": pl.String, "dob": pl.Datetime, "dod": pl.Datetime}
ICU_STAYS: Columns = {
    **dict.fromkeys(("hadm_id", "icustay_id", "first_wardid", "last_wardid"), pl.Int64),
    **dict.fromkeys(("first_careunit", "last_careunit"), pl.String),
    "intime": pl.Datetime,
    "los": pl.Float64,
}


def read_admissions(folder: str | Path) -> pl.DataFrame:
    """One row per hospital admission, with the patient's details and `race` in five groups."""
    race = pl.coalesce(
        *(pl.when(pl.col("ethnicity").str.contains(pattern)).then(pl.lit(name)) for name, pattern in RACES.items()),
        pl.lit("Other"),
    )
    patients = read_whole(folder, "PATIENTS", PATIENTS)
    return read_whole(folder, "ADMISSIONS", ADMISSIONS).join(patients, on="subject_id").with_columns(race=race)


def read_icu_stays(folder: str | Path) -> pl.DataFrame:
    """One row per stay in intensive care; `los` is its length in days."""
    return read_whole(folder, "ICUSTAYS", ICU_STAYS)


def age_at(time: str) -> pl.Expr:
    """Age in years of 365 days, and 90 for everyone whose age is hidden."""
    years = (pl.col(time) - pl.col("dob")).dt.total_seconds() / (365 * 24 * 3600)
    return years.clip(upper_bound=OLDEST).alias("age")
