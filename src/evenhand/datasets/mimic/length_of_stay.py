"""The length-of-stay table: what is known 24 hours after admission, and whether the stay reached four days."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from evenhand.datasets.mimic.measurements import BENCHMARK, BLOOD_TESTS, ChartVariable, read_events
from evenhand.datasets.mimic.tables import ADULT, age_at, read_admissions, read_icu_stays, read_table

# CareVue charts these mostly under items that the benchmark lacks: a fraction (though labelled torr), inches and kg.
CAREVUE = {"Fraction inspired oxygen": (190,), "Height": (920,), "Weight": (762,)}
VARIABLES = (*(replace(own, items=(*own.items, *CAREVUE.get(own.name, ()))) for own in BENCHMARK), *BLOOD_TESTS)
DETAILS = ("gender", "race", "insurance", "marital_status", "admission_type", "admission_location", "first_careunit")
# The first three-digit code of each ICD-9 chapter.
CHAPTERS = {
    "infection": 1, "neoplasm": 140, "endocrine": 240, "blood": 280, "mental": 290, "nervous": 320,
    "circulatory": 390, "respiratory": 460, "digestive": 520, "genitourinary": 580, "pregnancy": 630, "skin": 680,
    "musculoskeletal": 710, "congenital": 740, "perinatal": 760, "symptoms": 780, "injury": 800,
}  # fmt: skip
LETTERED_CHAPTERS = {"E": "external_cause", "V": "health_status"}
COMPLAINTS = {
    "infection": r"SEPSIS|SEPTIC|INFECTION|FEVER|CELLULITIS|ABSCESS|\bUTI\b|PYELONEPHRITIS|BACTEREMIA|MENINGITIS",
    "cardiac": r"CORONARY|MYOCARD|CARDIAC|HEART|ANGINA|CHEST PAIN|AORTIC|MITRAL|ATRIAL|CARDIA\b|\b(N?STEMI|MI|CHF)\b",
    "respiratory": r"PNEUMONIA|RESPIRATORY|PULMONARY|ASTHMA|\bCOPD\b|BREATH|DYSPNEA|HYPOXIA|PLEURAL|TRACHEA",
    "neurological": r"STROKE|SEIZURE|CEREBR|CRANIAL|SUBDURAL|SUBARACHNOID|BRAIN|MENTAL STATUS|\b(CVA|TIA)\b",
    "digestive": r"\bGI\b|GASTRO|LIVER|HEPAT|PANCREA|CHOLANG|CHOLECYST|BOWEL|ABDOMINAL PAIN|VARICE|ESOPHAG",
    "renal": r"\bRENAL|KIDNEY",
    "metabolic": r"DIABET|KETOACIDOSIS|GLYCEMIA|NATREMIA|KALEMIA|\bDKA\b",
    "cancer": r"CANCER|\bCA\b|TUMOR|METAST|LEUKEMIA|LYMPHOMA|MELANOMA|CARCINOMA",
    "injury": r"TRAUMA|FRACTURE|\bFALL\b|MOTOR|INJUR|WOUND|OVERDOSE",
}


def build_length_of_stay(folder: str | Path) -> pl.DataFrame:
    """One row per admission, identified by `hadm_id`, of the person `subject_id`. The outcome is `long_stay`."""
    admissions = read_admissions(folder)
    cohort = _cohort(admissions, read_icu_stays(folder))
    earlier_stays = _history(folder, admissions)
    entered_in_time = pl.col("storetime").is_null() | (pl.col("storetime") <= pl.col("end"))
    events = read_events(folder, cohort.select("hadm_id", "start", "end"), VARIABLES, entered_in_time)
    first_day = events.group_by("hadm_id").agg(column for variable in VARIABLES for column in _summaries(variable))
    return (
        cohort.select(
            "subject_id",
            "hadm_id",
            "age",
            *DETAILS,
            *_complaint_groups(),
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


def _summaries(variable: ChartVariable) -> list[pl.Expr]:
    name = variable.name.lower().replace(" ", "_")
    values = pl.col("level" if variable.levels else "number").filter(pl.col("variable") == variable.name)
    if variable.levels:
        return [values.last().alias(f"{name}_last")]
    return [values.min().alias(f"{name}_min"), values.mean().alias(f"{name}_mean"), values.max().alias(f"{name}_max")]


def _complaint_groups() -> list[pl.Expr]:
    """A 0/1 column for each group of words in the admitting `diagnosis`."""
    text = pl.col("diagnosis").fill_null("").str.to_uppercase()
    return [text.str.contains(words).cast(pl.Int64).alias(f"admitted_{name}") for name, words in COMPLAINTS.items()]


def _history(folder: str | Path, admissions: pl.DataFrame) -> pl.DataFrame:
    """For each `hadm_id`, the number of stays that ended before it began, and the ICD-9 chapters coded in them.

    A stay's own codes are assigned after discharge, so they are never used.
    """
    codes = read_table(folder, "DIAGNOSES_ICD", {"hadm_id": pl.Int64, "icd9_code": pl.String})
    chapters = codes.select(earlier="hadm_id", chapter=_chapter()).unique()
    earlier = (
        admissions.select("subject_id", "hadm_id", "admittime")
        .join(admissions.select("subject_id", "dischtime", earlier="hadm_id"), on="subject_id")
        .filter((pl.col("dischtime") < pl.col("admittime")) & (pl.col("earlier") != pl.col("hadm_id")))
    )
    summary = (
        earlier.join(chapters, on="earlier", how="left")
        .group_by("hadm_id")
        .agg(
            pl.col("earlier").n_unique().alias("earlier_admissions"),
            *(
                (pl.col("chapter") == name).any().alias(f"history_{name}")
                for name in (*CHAPTERS, *LETTERED_CHAPTERS.values())
            ),
        )
    )
    return admissions.select("hadm_id").join(summary, on="hadm_id", how="left").cast(pl.Int64).fill_null(0)


def _chapter() -> pl.Expr:
    code = pl.col("icd9_code")
    by_number = {number: name for name, first in CHAPTERS.items() for number in range(first, 1000)}
    return pl.coalesce(
        code.str.head(1).replace_strict(LETTERED_CHAPTERS, default=None),
        code.str.head(3).cast(pl.Int64, strict=False).replace_strict(by_number, default=None),
    )
