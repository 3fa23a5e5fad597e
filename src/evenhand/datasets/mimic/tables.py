"""MIMIC-III's tables, plain or gzipped and in either letter case, read a block at a time; and who was admitted."""

import gzip
from collections.abc import Iterator, Mapping
from io import BufferedIOBase
from pathlib import Path

import polars as pl

from evenhand.core.errors import EvenhandError, listing
from evenhand.datasets.sources import reading

Columns = Mapping[str, type[pl.DataType]]
BLOCK_BYTES = 32 * 2**20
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


def find_file(folder: str | Path, table: str) -> Path:
    """The file of a table such as 'ADMISSIONS'."""
    folder = Path(folder).expanduser()
    files = {path.name.upper(): path for path in folder.iterdir()} if folder.is_dir() else {}
    path = files.get(f"{table}.CSV") or files.get(f"{table}.CSV.GZ")
    if path is None:
        raise EvenhandError(f"There is no {table}.csv or {table}.csv.gz in {folder}. Give MIMIC-III's own folder.")
    return path


def read_table(folder: str | Path, table: str, columns: Columns) -> pl.DataFrame:
    """The named columns of a small table."""
    return pl.concat(read_blocks(folder, table, columns, pl.lit(True)))


def read_blocks(folder: str | Path, table: str, columns: Columns, keep: pl.Expr) -> Iterator[pl.DataFrame]:
    """The rows that pass `keep`, in pieces, so that memory does not grow with the file. `keep` sees times as text."""
    path = find_file(folder, table)
    times = [name for name, kind in columns.items() if kind is pl.Datetime]
    kinds = {name: pl.String if name in times else kind for name, kind in columns.items()}
    with reading(path), gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        header = file.readline().lower()
        if missing := [name for name in columns if name not in pl.read_csv(header).columns]:
            raise EvenhandError(f"{path} lacks the column {listing(missing)}. Is it from MIMIC-III?")
        for lines in _whole_records(file):
            block = pl.read_csv(header + lines, columns=list(columns), schema_overrides=kinds, infer_schema=False)
            # The full database writes an empty text as "", which is not read as missing.
            block = block.filter(keep).select(list(columns)).with_columns(pl.col(pl.String).replace("", None))
            yield block.with_columns(pl.col(times).str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us"))


def _whole_records(file: BufferedIOBase) -> Iterator[bytes]:
    """Blocks that end at a line break outside quotes; at least one, so that an empty table keeps its columns."""
    while True:
        parts = [file.read(BLOCK_BYTES), file.readline()]
        quotes = sum(part.count(b'"') for part in parts)
        while quotes % 2 and parts[-1]:
            parts.append(file.readline())
            quotes += parts[-1].count(b'"')
        yield b"".join(parts)
        if not parts[-1]:
            return


def read_admissions(folder: str | Path) -> pl.DataFrame:
    """One row per hospital admission, with the patient's details and `race` in five groups."""
    race = pl.coalesce(
        *(pl.when(pl.col("ethnicity").str.contains(pattern)).then(pl.lit(name)) for name, pattern in RACES.items()),
        pl.lit("Other"),
    )
    patients = read_table(folder, "PATIENTS", PATIENTS)
    return read_table(folder, "ADMISSIONS", ADMISSIONS).join(patients, on="subject_id").with_columns(race=race)


def read_icu_stays(folder: str | Path) -> pl.DataFrame:
    """One row per stay in intensive care; `los` is its length in days."""
    return read_table(folder, "ICUSTAYS", ICU_STAYS)


def age_at(time: str) -> pl.Expr:
    """Age in years of 365 days, and 90 for everyone whose age is hidden."""
    years = (pl.col(time) - pl.col("dob")).dt.total_seconds() / (365 * 24 * 3600)
    return years.clip(upper_bound=OLDEST).alias("age")
