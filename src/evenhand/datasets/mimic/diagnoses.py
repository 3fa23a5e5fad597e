"""Diagnosis groups that are known when a stay begins.

ICD codes are assigned after discharge, from the whole stay, so only those of earlier stays are used. The stay's
own group comes from the preliminary diagnosis typed at admission.
"""

from pathlib import Path

import polars as pl

from evenhand.datasets.mimic.files import read_whole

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


def complaint_groups() -> list[pl.Expr]:
    """A 0/1 column for each group of words in the admitting `diagnosis`."""
    text = pl.col("diagnosis").fill_null("").str.to_uppercase()
    return [text.str.contains(words).cast(pl.Int64).alias(f"admitted_{name}") for name, words in COMPLAINTS.items()]


def history(folder: str | Path, admissions: pl.DataFrame) -> pl.DataFrame:
    """For each `hadm_id`, the number of stays that ended before it began, and the ICD-9 chapters coded in them."""
    codes = read_whole(folder, "DIAGNOSES_ICD", {"hadm_id": pl.Int64, "icd9_code": pl.String})
    chapters = codes.select(earlier="hadm_id", chapter=_chapter()).unique()
    earlier = (
        admissions.select("subject_id", "hadm_id", "admittime")
        .join(admissions.select("subject_id", "dischtime", earlier="hadm_id"), on="subject_id")
        .filter((pl.col("dischtime") < pl.col("admittime")) & (pl.col("earlier") != pl.col("hadm_id")))
    )
    found = (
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
    return admissions.select("hadm_id").join(found, on="hadm_id", how="left").cast(pl.Int64).fill_null(0)


def _chapter() -> pl.Expr:
    code = pl.col("icd9_code")
    by_number = {number: name for name, first in CHAPTERS.items() for number in range(first, 1000)}
    return pl.coalesce(
        code.str.head(1).replace_strict(LETTERED_CHAPTERS, default=None),
        code.str.head(3).cast(pl.Int64, strict=False).replace_strict(by_number, default=None),
    )
