"""Files on disk: a set of output files is replaced whole or not at all, and temporary files do not outlive a run.

A run holds a lock in each of its temporary folders. The system frees a lock however its process ends, so a later run
can tell a killed run's folder from a live one's.
"""

import os
import re
import shutil
import signal
import stat
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from evenhand.core.errors import EvenhandError

if sys.platform != "win32":
    import fcntl

# A file's bytes, or a function that writes them.
Content = bytes | Callable[[BinaryIO], None]

FITS = ".fits"
_FIT = re.compile(r"[0-9a-f]{64}(\.fit|\w+\.part)")
_STAGING = re.compile(r"\.writing-[0-9a-f]{16}")
_LOCK = "lock"
_PRIVATE = 0o700
_ACL = "system.posix_acl_access"
# What SIGTERM must undo, with the process that asked: a forked child inherits this list.
_cleanups: list[tuple[int, Callable[[], object]]] = []


def check_writable(folder: Path, names: Iterable[str], inputs: Iterable[Path] = ()) -> None:
    """Raises now the error that writing these files would raise later. It leaves nothing behind."""
    targets = [folder / name for name in names]
    with write_errors(folder):
        _check_targets(targets, inputs)
        for parent in {target.parent for target in targets}:
            missing = _missing_folders(parent)
            with staging_folder(missing[-1].parent if missing else parent) as probe:
                for path in missing:  # The system may refuse a name.
                    (probe / path.name).mkdir(exist_ok=True)


def write_files(
    folder: Path, files: Mapping[str, Content], inputs: Iterable[Path] = (), superseded: Collection[Path] = ()
) -> None:
    """Writes every file aside, then moves them into place in order. On a failure the earlier files are put back.

    A name may hold a subfolder. `superseded` are earlier files that go once all is in place; a new file in their
    folder takes their permissions.
    """
    targets = [folder / name for name in files]
    with write_errors(folder):
        _check_targets(targets, inputs)
        with staging_folder(folder) as staging:
            moves = {staging / str(index): target for index, target in enumerate(targets)}
            for (staged, target), content in zip(moves.items(), files.values(), strict=True):
                earlier = [target, *(path for path in superseded if path.parent == target.parent)]
                _write(staged, content, next(filter(Path.exists, earlier), None))
            _move_all(moves)
    for path in set(superseded) - set(targets):
        with suppress(OSError):
            path.unlink()


@contextmanager
def write_errors(folder: Path) -> Iterator[None]:
    """Turns the system's refusal into a message."""
    try:
        yield
    except OSError as error:
        is_blocked = isinstance(error, FileExistsError | NotADirectoryError)
        cause = "a file is where a folder must be" if is_blocked else error.strerror or error
        raise EvenhandError(f"Cannot write to {str(folder)!r}: {cause}. Choose another --out.") from None


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """A temporary folder in `parent`, for files that will move there. Those of killed runs are removed first."""
    for stale in parent.glob(".writing-*"):
        if _STAGING.fullmatch(stale.name):
            _remove_unless_locked(stale)
    # On Windows a file inherits a private folder's access list and keeps it when moved, which locks colleagues out.
    mode = 0o777 if sys.platform == "win32" else _PRIVATE
    with _temporary(parent / f".writing-{os.urandom(8).hex()}", mode, keep=lambda: False) as path:
        yield path


@contextmanager
def fits_folder(out: Path) -> Iterator[Path]:
    """The folder of finished fits. Ctrl-C, an error or a kill leaves them to resume from; any other end does not."""
    path, resumable = out / FITS, False
    with ExitStack() as stack:
        with write_errors(out):
            stack.enter_context(_temporary(path, _PRIVATE, keep=lambda: resumable))
        try:
            yield path
        except (Exception, KeyboardInterrupt) as error:
            if resumable := any(path.glob("*.fit")):
                error.add_note(f"Finished fits wait in {str(path)!r}. Run again to resume, or delete that folder.")
            raise


def remove_stale_fits(out: Path) -> None:
    """Removes the fits in `out`, unless a live run uses them."""
    _remove_unless_locked(out / FITS)


def _check_targets(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    existing = list(filter(os.path.exists, inputs))
    for target in filter(Path.exists, targets):
        if any(map(target.samefile, existing)):
            raise EvenhandError(f"Writing {str(target)!r} would overwrite the input. Choose another --out.")
        if not target.is_file():
            kind = "a folder" if target.is_dir() else "not an ordinary file"
            raise EvenhandError(f"Cannot write {str(target)!r}: it is {kind}. Choose another --out.")


def _write(path: Path, content: Content, replaced: Path | None) -> None:
    with open(path, "xb", opener=partial(os.open, mode=0o600 if replaced else 0o666)) as stream:
        if replaced:
            _copy_permissions(replaced, path)
        if isinstance(content, bytes):
            stream.write(content)
        else:
            content(stream)
        stream.flush()
        os.fsync(stream.fileno())


def _copy_permissions(source: Path, path: Path) -> None:
    status = source.stat()
    mode = stat.S_IMODE(status.st_mode)
    if sys.platform != "win32":
        with suppress(OSError):  # Only root can give a file away.
            os.chown(path, status.st_uid, -1)
        with suppress(OSError):
            os.chown(path, -1, status.st_gid)
        if path.stat().st_gid != status.st_gid:
            mode &= ~stat.S_IRWXG  # Those rights were given to another group.
    if sys.platform == "linux":
        with suppress(OSError):  # The folder's default list may be more open than the file's own.
            os.removexattr(path, _ACL)
        with suppress(OSError):
            os.setxattr(path, _ACL, os.getxattr(source, _ACL))
    with suppress(OSError):  # Some file systems have no modes.
        path.chmod(mode)


def _move_all(moves: Mapping[Path, Path]) -> None:
    """Moves each staged file onto its target. The last move commits: until then, all can be undone."""
    *first, last = moves
    backups = {staged: _backup(moves[staged], staged) for staged in first if os.path.lexists(moves[staged])}
    created = {path for target in moves.values() for path in _missing_folders(target.parent)}

    def undo() -> None:
        for staged in reversed(first) if last.exists() else ():
            if staged.exists():
                continue
            with suppress(OSError):
                if staged in backups:
                    backups[staged].replace(moves[staged])
                else:
                    moves[staged].unlink()
        _remove_empty(created)

    with _cleaning_up(undo):
        for staged, target in moves.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                staged.replace(target)
            except OSError as error:
                raise EvenhandError(
                    f"Cannot replace {str(target)!r}: {error.strerror or error}. If a program such as Excel has it "
                    "open, close it and run again."
                ) from None


def _backup(target: Path, staged: Path) -> Path:
    """A second name for the target, which stays in place: a kill never leaves a file missing."""
    backup = staged.with_suffix(".old")
    try:
        os.link(target, backup, follow_symlinks=False)
    except (OSError, NotImplementedError):
        shutil.copy2(target, backup, follow_symlinks=False)
    return backup


@contextmanager
def _temporary(path: Path, mode: int, keep: Callable[[], bool]) -> Iterator[Path]:
    """Holds a folder, and at the end removes it with the parents that were made for it, unless `keep` is true."""
    created, locks = _missing_folders(path.parent), list[BinaryIO]()

    def remove() -> None:
        for lock in locks:
            if sys.platform != "win32":
                with suppress(OSError, ValueError):  # Closing alone would leave the lock with a forked child.
                    fcntl.flock(lock, fcntl.LOCK_UN)
            lock.close()
        if not keep():
            _remove_unless_locked(path, is_own=True)
            _remove_empty(created)

    with _cleaning_up(remove):
        locks.append(_lock(path, mode))
        yield path


def _lock(folder: Path, mode: int, attempts: int = 5) -> BinaryIO:
    """Makes the folder and takes a shared lock in it. Another run may sweep it away in between: then it retries."""
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
        lock = (folder / _LOCK).open("a+b")
        if sys.platform != "win32":
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(lock, fcntl.LOCK_SH)
        if (folder / _LOCK).exists():
            return lock
        lock.close()
    except FileNotFoundError:
        if not attempts:
            raise
    return _lock(folder, mode, attempts - 1)


def _remove_unless_locked(folder: Path, is_own: bool = False) -> None:
    """Where the file system has no locks, only a run's own folder is removed."""
    with suppress(OSError):
        if folder.is_symlink() and not is_own:
            return
        if sys.platform == "win32":
            (folder / _LOCK).unlink(missing_ok=True)  # Windows refuses while a run has it open.
            _clear(folder)
        else:
            with (folder / _LOCK).open("a+b") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except OSError as error:
                    if isinstance(error, BlockingIOError) or not is_own:
                        raise
                _clear(folder)
        folder.rmdir()


def _clear(folder: Path) -> None:
    for path in folder.iterdir():
        if folder.name != FITS and path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        elif path.name != _LOCK and (folder.name != FITS or _FIT.fullmatch(path.name)):
            with suppress(OSError):
                path.unlink()
    (folder / _LOCK).unlink(missing_ok=True)


def _missing_folders(folder: Path) -> list[Path]:
    """The folder and those of its parents that do not exist, the deepest first."""
    return [path for path in (folder, *folder.parents) if not os.path.lexists(path)]


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def _cleaning_up(cleanup: Callable[[], object]) -> Iterator[None]:
    """Calls `cleanup` when the block ends, or when SIGTERM ends the process. The program's own handler is left alone.

    Raising from the handler would not do: libraries can swallow an exception, or wait for their threads first.
    """
    _cleanups.append(entry := (os.getpid(), cleanup))
    # Python lets only the main thread set a handler.
    installs = threading.current_thread() is threading.main_thread()
    if installs := installs and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    finally:
        try:
            cleanup()
        finally:
            _cleanups.remove(entry)
            if installs and signal.getsignal(signal.SIGTERM) is _terminate:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _terminate(number: int, _frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)
    try:
        for process, cleanup in _cleanups[::-1]:
            if process == os.getpid():
                cleanup()
    finally:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        os._exit(128 + number)  # A container's first process ignores a signal that has no handler.
