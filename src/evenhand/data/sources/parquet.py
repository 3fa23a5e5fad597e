"""A Parquet file, or a folder of them."""

from pathlib import Path

import polars as pl

from evenhand.core.errors import EvenhandError

SUFFIXES = (".parquet", ".pq")


def parquet_files(path: Path) -> list[Path]:
    """Names that start with a dot or an underscore are their writers' own notes and unfinished work."""
    if not path.is_dir():
        return [path]
    inside = [each.relative_to(path) for each in sorted(path.rglob("*")) if each.is_file()]
    visible = [each for each in inside if not any(part.startswith((".", "_")) for part in each.parts)]
    # Hive and Athena write their files with no suffix. Passing over those would lose rows silently.
    files = [path / each for each in visible if each.suffix.casefold() in SUFFIXES or _is_parquet(path / each)]
    if not files:
        raise EvenhandError(f"The folder {str(path)!r} holds no Parquet files. Name a file, or a folder of those.")
    return files


def scan_parquet(file: Path, in_folder: bool) -> pl.LazyFrame:
    """In a folder, subfolders such as year=2024 give columns."""
    return pl.scan_parquet(file.absolute(), glob=False, hive_partitioning=in_folder)


def _is_parquet(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(4) == b"PAR1"
