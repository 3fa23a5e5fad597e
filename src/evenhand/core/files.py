"""Writing output so that a failure leaves the earlier output whole."""

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import BinaryIO

from evenhand.core.errors import EvenhandError

# A file's bytes, or a function that writes them.
Content = bytes | Callable[[BinaryIO], None]


def refuse_to_overwrite(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    existing = [path for path in inputs if path.exists()]
    for target in targets:
        if target.exists() and any(target.samefile(path) for path in existing):
            raise EvenhandError(f"Writing {str(target)!r} would overwrite the input. Choose another --out.")
        if target.is_dir():
            raise EvenhandError(f"Cannot write {str(target)!r}: it is a folder. Choose another --out.")


def write_files(folder: Path, files: Mapping[str, Content], inputs: Iterable[Path] = ()) -> None:
    """Writes every file aside first, and only then moves them into place. A name may hold a subfolder."""
    refuse_to_overwrite((folder / name for name in files), inputs)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as aside:
            staged = {name: Path(aside, str(index)) for index, name in enumerate(files)}
            for name, path in staged.items():
                with path.open("wb") as stream:
                    if isinstance(content := files[name], bytes):
                        stream.write(content)
                    else:
                        content(stream)
                    stream.flush()
                    os.fsync(stream.fileno())
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
            for name, path in staged.items():
                path.replace(folder / name)
    except OSError as error:
        raise EvenhandError(f"Cannot write to {str(folder)!r}: {error.strerror or error}.") from None
