"""The in-hospital mortality cohort of Harutyunyan et al. (Scientific Data 6:96, 2019)."""

from pathlib import Path

import polars as pl

from evenhand.data.sequences import EventLayout, Variable
from evenhand.datasets.mimic.measurements import BENCHMARK, read_events
from evenhand.datasets.mimic.tables import ADULT, age_at, read_admissions, read_icu_stays
from evenhand.datasets.sources import TimedData

HOURS = 48
LAYOUT = EventLayout(id="icustay_id", steps=HOURS, step_hours=1)
VARIABLES = tuple(Variable(variable.name, variable.levels, variable.normal) for variable in BENCHMARK)


def build_mortality(folder: str | Path) -> TimedData:
    """Stays with the outcome `died`, and their first 48 hours in 17 variables, which a recipe makes 48 x 76."""
    stays = _cohort(read_admissions(folder), read_icu_stays(folder))
    windows = stays.select(
        "hadm_id", stay="icustay_id", start="intime", end=pl.col("intime") + pl.duration(hours=HOURS)
    )
    same_stay = pl.col("icustay_id").is_null() | (pl.col("icustay_id") == pl.col("stay"))
    events = (
        read_events(folder, windows, BENCHMARK, same_stay)
        .join(windows, on="hadm_id", maintain_order="left")
        .select(
            icustay_id="stay",
            time=pl.col("charttime") - pl.col("start"),
            variable="variable",
            value=pl.coalesce("level", pl.col("number").cast(pl.String)),
        )
    )
    rows = stays.join(events, on="icustay_id", how="semi").select(
        "subject_id", "icustay_id", "age", "gender", "race", "insurance", "marital_status", "died"
    )
    return TimedData(rows.sort("subject_id", "icustay_id"), events, LAYOUT, VARIABLES)


def _cohort(admissions: pl.DataFrame, icu_stays: pl.DataFrame) -> pl.DataFrame:
    """As in the benchmark, stays with a transfer go first, and an admission must then have exactly one left."""
    died = pl.any_horizontal(pl.col("dod", "deathtime").is_between("admittime", "dischtime")).fill_null(False)
    return (
        icu_stays.filter(first_wardid=pl.col("last_wardid"), first_careunit=pl.col("last_careunit"))
        .filter(pl.col("hadm_id").is_unique())
        .join(admissions, on="hadm_id")
        .with_columns(age_at("intime"), died=died.cast(pl.Int64))
        .filter(pl.col("age") >= ADULT, pl.col("los") * 24 >= HOURS)
    )
