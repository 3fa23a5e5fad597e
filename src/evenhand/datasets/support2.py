"""SUPPORT2: seriously ill patients in five US hospitals (Knaus et al. 1995; Vanderbilt Biostatistics)."""

import polars as pl

from evenhand.datasets.sources import Folder, RemoteFile, locate, read_published, reading

SOURCES = (
    RemoteFile(
        "support2/support2.csv",
        "https://hbiostat.org/data/repo/support2csv.zip",
        "79621945edf2a5c8dc36359684ff356d3c6025e773ba4fefac26f865f7894c78",
        zipped=True,
    ),
)
TEXT = ("sex", "dzgroup", "dzclass", "income", "race", "ca", "dnr", "sfdm2")
WHOLE_NUMBERS = ("hospdead", "diabetes", "dementia")
# Recorded after the study's third day, when its model made its forecast.
KNOWN_LATER = ("death", "d.time", "slos", "sfdm2", "charges", "totcst", "totmcst", "avtisst", "dnr", "dnrday")


def load_support2(data_dir: Folder = None, *, download: bool = False) -> pl.DataFrame:
    """9,105 patients. The outcome is `hospdead`; `surv2m` is the study's own forecast of *survival*."""
    [path] = locate(SOURCES, data_dir, download)
    with reading(path):
        # Each row starts with a row name, which the header lacks.
        names = ["row", *pl.read_csv(path, n_rows=0, truncate_ragged_lines=True, glob=False).columns]
        text = read_published(path, 9_105, has_header=False, skip_rows=1, schema=dict.fromkeys(names, pl.String))
        return (
            text.drop("row", *KNOWN_LATER)
            .select(pl.all().str.strip_chars().replace("", None))
            .with_columns(pl.exclude(TEXT).cast(pl.Float64))
            .cast(dict.fromkeys(WHOLE_NUMBERS, pl.Int64))
        )
