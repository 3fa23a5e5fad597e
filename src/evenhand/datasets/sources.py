"""What the loaders share: finding a file in the user's folder or, only on request, at its publisher, and reading it."""

import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from tarfile import TarError
from tempfile import TemporaryDirectory
from typing import Any
from zlib import error as GzipError

import polars as pl

from evenhand.core.errors import EvenhandError, quoted
from evenhand.core.version import __version__
from evenhand.data.sequences import Layout, Readings, Variable

Folder = str | Path | None
UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases"


@dataclass(frozen=True)
class RemoteFile:
    """One file of a data set. Where the address is a zip archive, the checksum is that of the file inside it."""

    path: str
    url: str
    sha256: str
    zipped: bool = False


def locate(sources: Sequence[RemoteFile], data_dir: Folder, download: bool) -> list[Path]:
    """The files under `data_dir`. With `download`, missing ones are fetched into it, or into the user's cache."""
    if data_dir is None and not download:
        raise EvenhandError(
            f"This data set is not shipped with evenhand. Give --data-dir DIR, where DIR holds {sources[0].path}, "
            "or fetch it from its publisher with --download."
        )
    folder = _cache() if data_dir is None else Path(data_dir).expanduser()
    paths = []
    with TemporaryDirectory() as archives:
        for source in sources:
            # A user's own copy may be repacked or trimmed, so only the cache is held to the checksum.
            path = None if data_dir is None else _own_copy(folder / source.path)
            if path is None and not download:
                raise EvenhandError(
                    f"There is no {source.path} in {folder}. Check --data-dir, or add --download to fetch it."
                )
            paths.append(path or _fetch(source, folder, Path(archives)))
    return paths


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a failure to parse a data set's file into a message that names it."""
    try:
        yield
    except (pl.exceptions.PolarsError, OSError, EOFError, TarError, GzipError) as error:
        cause = str(error).partition("\n")[0]
        raise EvenhandError(f"{path} cannot be read as the published file: {quoted(cause)}. Replace it.") from error


def read_published(path: Path, rows: int, **options: Any) -> pl.DataFrame:
    """A published CSV file without its blank lines. Its length is checked, as a cut file would still parse."""
    with reading(path):
        table = pl.read_csv(path, glob=False, **options).filter(pl.any_horizontal(pl.all().is_not_null()))
    if table.height != rows:
        raise EvenhandError(f"{path} has {table.height:,} rows, but the published file has {rows:,}. Replace it.")
    return table


def _own_copy(path: Path) -> Path | None:
    return next((copy for copy in (path, path.with_name(path.name + ".gz")) if copy.is_file()), None)


def _cache() -> Path:
    import pooch

    return Path(pooch.os_cache("evenhand"))


def _fetch(source: RemoteFile, folder: Path, archives: Path) -> Path:
    import pooch

    target = folder / source.path
    downloader = partial(_download_member, target.name, archives) if source.zipped else _download
    try:
        pooch.retrieve(source.url, f"sha256:{source.sha256}", target.name, target.parent, downloader=downloader)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        cause = "its checksum is not the expected one" if "SHA256" in str(error) else quoted(error)
        raise EvenhandError(
            f"Could not download {source.url}: {cause}. Save the file as DIR/{source.path} and give --data-dir DIR."
        ) from error
    return target


def _download(url: str, output: str | Path, _registry: object) -> None:
    import pooch

    # Zenodo has refused the default agent.
    pooch.HTTPDownloader(headers={"User-Agent": f"evenhand/{__version__}"})(url, output, None)


def _download_member(name: str, archives: Path, url: str, output: str, _registry: object) -> None:
    """Hands pooch one file out of an archive, which is downloaded once however many files it holds."""
    archive = archives / PurePosixPath(url).name
    if not archive.exists():
        _download(url, archive, None)
    with zipfile.ZipFile(archive) as packed:
        member = next((member for member in packed.namelist() if PurePosixPath(member).name == name), None)
        if member is None:
            raise ValueError(f"the archive has no {name}")
        with packed.open(member) as unpacked, Path(output).open("wb") as file:
            shutil.copyfileobj(unpacked, file)


@dataclass(frozen=True)
class TimedData:
    """One row per prediction, the measurements behind them, how the two fit together, and what is known beforehand."""

    rows: pl.DataFrame
    measurements: pl.DataFrame
    layout: Layout
    variables: tuple[Variable, ...] = ()

    def readings(self) -> Readings:
        return self.layout.read(self.rows, self.measurements)
