"""The length-of-stay table: what is known 24 hours after admission, and whether the stay reached four days."""

from pathlib import Path

import polars as pl

from evenhand.datasets.mimic.admissions import ADULT, age_at, read_admissions, read_icu_stays
from evenhand.datasets.mimic.diagnoses import complaint_groups, history
from evenhand.datasets.mimic.events import read_events
from evenhand.datasets.mimic.variables import BENCHMARK, BLOOD_TESTS, Measure

MEASURES = (*BENCHMARK, *BLOOD_TESTS)
DETAILS = ("gender", "race", "insurance", "marital_status", "admission_type", "admission_location", "first_careunit")


def build_length_of_stay(folder: str | Path) -> pl.DataFrame:
    """One row per admission, identified by `hadm_id`, of the person `subject_id`. The outcome is `long_stay`."""
    admissions = read_admissions(folder)
    cohort = _cohort(admissions, read_icu_stays(folder))
    earlier_stays = history(folder, admissions)
    entered_in_time = pl.col("storetime").is_null() | (pl.col("storetime") <= pl.col("end"))
    events = read_events(folder, cohort.select("hadm_id", "start", "end"), MEASURES, entered_in_time)
    first_day = events.group_by("hadm_id").agg(column for measure in MEASURES for column in _summaries(measure))
    return (
        cohort.select(
            "subject_id",
            "hadm_id",
            "age",
            *DETAILS,
            *complaint_groups(),
            admission_hour=pl.col("start").dt.hour(),
            admission_weekday=pl.col("start").dt.to_string("%A"),
            hours_to_icu=(pl.col("intime") - pl.col("start")).dt.total_seconds() / 3600,
            long_stay=(pl.col("dischtime") - pl.col("start") >= pl.duration(days=4)).cast(pl.Int64),
        )
        .join(earlier_stays, on="hadm_id")
        .join(first_day, on="hadm_id", how="left")
        .select(pl.exclude("long_stay"), "long_stay")
        .sort("subject_id", "hadm_id")
    )


def _cohort(admissions: pl.DataFrame, icu_stays: pl.DataFrame) -> pl.DataFrame:
    """Adults who are still in hospital after a day, and have been in intensive care by then.

    Every admission in MIMIC reaches intensive care at some time. Were the later arrivals kept, a first day
    without a chart would foretell a transfer, and so a long stay.
    """
    first_stays = icu_stays.sort("intime").unique("hadm_id", keep="first")
    return (
        admissions.join(first_stays, on="hadm_id")
        .with_columns(age_at("admittime"), start="admittime", end=pl.col("admittime") + pl.duration(days=1))
        .filter(pl.col("age") >= ADULT, pl.col("dischtime") > pl.col("end"), pl.col("intime") <= pl.col("end"))
    )


def _summaries(measure: Measure) -> list[pl.Expr]:
    name = measure.name.lower().replace(" ", "_")
    values = pl.col("level" if measure.levels else "number").filter(pl.col("variable") == measure.name)
    if measure.levels:
        return [values.last().alias(f"{name}_last")]
    return [values.min().alias(f"{name}_min"), values.mean().alias(f"{name}_mean"), values.max().alias(f"{name}_max")]
