"""A Parquet file, or a folder of them."""

from pathlib import Path
from urllib.parse import unquote

import polars as pl

from evenhand.core.errors import EvenhandError

SUFFIXES = (".parquet", ".pq")
_BLANK = "__HIVE_DEFAULT_PARTITION__"
# Such a table keeps the files of its deleted and rewritten rows, and only its log tells which those are.
_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}


def parquet_files(path: Path) -> list[Path]:
    """Names that start with a dot or an underscore are their writers' own notes and unfinished work."""
    if not path.is_dir():
        return [path]
    for log, kind in _LOGS.items():
        if any(path.glob(log)):
            raise EvenhandError(
                f"The folder {str(path)!r} is {kind} table, whose files may hold old copies of rows. "
                "Export it as plain Parquet, or in Python give a polars LazyFrame of it."
            )
    inside = [file.relative_to(path) for file in sorted(path.rglob("*")) if file.is_file()]
    visible = [file for file in inside if not any(part.startswith((".", "_")) for part in file.parts)]
    # Hive and Athena write their files with no suffix. Passing over those would lose rows silently.
    files = [path / file for file in visible if file.suffix.casefold() in SUFFIXES or _is_parquet(path / file)]
    if not files:
        raise EvenhandError(f"The folder {str(path)!r} holds no Parquet files. Name a file, or a folder of those.")
    return files


def scan_parquet(file: Path, top: Path) -> pl.LazyFrame:
    """Subfolders of `top` such as year=2024 give columns of text, unless the file holds that column itself."""
    # polars would also read the folders above `top`, let them replace a column, and take site=01 for site=1.
    lazy = pl.scan_parquet(file.absolute(), glob=False, hive_partitioning=False)
    folders = (part.partition("=") for part in file.relative_to(top).parent.parts)
    named = {unquote(name): unquote(value) for name, sign, value in folders if sign}
    return lazy.with_columns(
        pl.lit(None if value == _BLANK else value, pl.String).alias(name)
        for name, value in named.items()
        if name not in lazy.collect_schema()
    )


def _is_parquet(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(4) == b"PAR1"
