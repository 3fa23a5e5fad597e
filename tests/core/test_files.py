"""Replacing a set of files, and the temporary files of runs that are stopped."""

import errno
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from evenhand import EvenhandError
from evenhand.core.files import check_writable, fits_folder, remove_stale_fits, staging_folder, write_files
from tests.support import contents

EARLIER = {"a.txt": b"old a", "model/b.txt": b"old b"}
LATER = {"a.txt": b"new a", "extra/deep/c.txt": b"new c", "model/b.txt": b"new b", "z.txt": b"new z"}
FIT = "0" * 64 + ".fit"
posix = pytest.mark.skipif(os.name != "posix", reason="Needs signals and file modes.")

PRELUDE = f"""
import os, pathlib, signal, sys
from evenhand.core.files import fits_folder, write_files
out = pathlib.Path(sys.argv[1])
def wait(stream):
    stream.write(b"rows")
    print(flush=True)
    sys.stdin.readline()
def work():
    with fits_folder(out) as fits:
        (fits / {FIT!r}).write_bytes(b"scores")
        write_files(out, {{"a.txt": wait}})
"""


@contextmanager
def paused_run(out, script="work()"):
    """A process that holds a fit and a staged file, and goes on when its input is closed."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", PRELUDE + script, out], **pipes) as process:
        assert process.stdout.readline(), process.stderr.read()
        yield process


def mode_of(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.fixture
def out(tmp_path):
    write_files(tmp_path, EARLIER)
    return tmp_path


def fail_once(monkeypatch, name, call, error):
    real, calls = getattr(os, name), iter(range(99))

    def failing(*arguments, **keywords):
        if next(calls) == call:
            raise error
        return real(*arguments, **keywords)

    monkeypatch.setattr(os, name, failing)


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("call", range(len(LATER)))
def test_a_failure_at_any_step_leaves_the_earlier_files_and_nothing_else(out, monkeypatch, step, call, has_links):
    before = contents(out)
    fail_once(monkeypatch, step, call, OSError(errno.EACCES, "Refused"))
    if not has_links:
        fail_once(monkeypatch, "link", 0, OSError(errno.EPERM, "No links"))
    with pytest.raises(EvenhandError, match="Refused"):
        write_files(out, LATER)
    assert contents(out) == before


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
@pytest.mark.parametrize("moved", range(1, len(LATER) + 1))
def test_a_signal_between_moves_leaves_one_whole_set(out, moved, name):
    before = contents(out)
    script = f"""
signal.signal(signal.SIGINT, signal.default_int_handler)
move, calls = os.replace, iter(range(1, 99))
os.replace = lambda *paths: (move(*paths), next(calls) == {moved} and signal.raise_signal(signal.{name}))
write_files(out, {LATER})
"""
    status = subprocess.run([sys.executable, "-c", PRELUDE + script, out], capture_output=True).returncode
    assert status == -getattr(signal, name)
    assert contents(out) == (before if moved < len(LATER) else before | LATER | {"extra": None, "extra/deep": None})


@posix
def test_sigterm_removes_every_temporary_file_and_the_folders_made_for_them(tmp_path):
    with paused_run(tmp_path / "new" / "out") as process:
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert contents(tmp_path) == {}


@posix
@pytest.mark.parametrize(("handler", "status", "written"), [("sys.exit(7)", 7, {}), ("None", 0, {"a.txt": b"rows"})])
def test_a_programs_own_handler_decides_what_sigterm_does(tmp_path, handler, status, written):
    with paused_run(tmp_path, f"signal.signal(signal.SIGTERM, lambda *_: {handler}); work()") as process:
        process.terminate()
    assert (process.returncode, contents(tmp_path)) == (status, written)


@posix
def test_sigterm_to_a_forked_child_leaves_its_parents_files(tmp_path):
    script = """
def fork(stream):
    os.waitpid(os.fork() or signal.raise_signal(signal.SIGTERM), 0)
    stream.write(b"rows")
write_files(out, {"a.txt": fork, "b.txt": b""})
"""
    subprocess.run([sys.executable, "-c", PRELUDE + script, tmp_path], check=True)
    assert contents(tmp_path) == {"a.txt": b"rows", "b.txt": b""}


def test_no_handler_is_left_behind_and_any_thread_can_write(out):
    before = signal.getsignal(signal.SIGTERM)
    with fits_folder(out), ThreadPoolExecutor(4) as pool:
        write_files(out, LATER)
        list(pool.map(lambda index: write_files(out, {f"{index}.csv": b""}), range(100)))
    assert signal.getsignal(signal.SIGTERM) == before
    assert (len(list(out.glob("*.csv"))), list(out.glob(".*"))) == (100, [])


def test_the_next_run_removes_a_killed_runs_files_and_never_a_live_runs(out):
    (out / ".writing-chapters").mkdir()
    before = contents(out)

    def next_run():
        with fits_folder(out):
            write_files(out, EARLIER)
        remove_stale_fits(out)

    with paused_run(out) as process:
        during = set(contents(out))
        next_run()
        process.kill()
    assert set(contents(out)) == during > {f".fits/{FIT}"}
    next_run()
    assert contents(out) == before


@posix
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664, 0o400])
def test_a_rewritten_file_keeps_its_permissions_from_its_first_byte(out, mode):
    for name in EARLIER:
        (out / name).chmod(mode)
    group = 4321 if os.getuid() == 0 else os.getgroups()[-1]
    os.chown(out / "a.txt", -1, group)
    (out / "plain").touch()
    staged = []
    files = {"a.txt": lambda stream: staged.append(mode_of(stream.name)), "model/renamed": b"", "new": b""}
    write_files(out, files, superseded=[out / "model/b.txt"])
    assert [*staged, *(mode_of(out / name) for name in files)] == [mode, mode, mode, mode_of(out / "plain")]
    assert (out / "a.txt").stat().st_gid == group
    assert not (out / "model/b.txt").exists()


@pytest.mark.parametrize("folder", ["a.txt", "a.txt/below", "new/" + "x" * 300, "model/b.txt"])
def test_an_unwritable_folder_is_refused_without_a_trace(out, folder):
    before = contents(out)
    check_writable(out / "new" / "fine", LATER)
    for attempt in (check_writable, write_files):
        with pytest.raises(EvenhandError, match="Cannot write"):
            attempt(out / folder, LATER)
    assert contents(out) == before


def test_neither_the_input_nor_a_strangers_file_is_touched(out):
    (out / "notes.txt").write_bytes(b"mine")
    before = contents(out)
    with pytest.raises(EvenhandError, match="overwrite the input"):
        write_files(out, LATER, [out / "model" / ".." / "a.txt"])
    assert contents(out) == before
    write_files(out, LATER)
    assert contents(out).items() >= (before | LATER).items()


@pytest.mark.skipif(sys.platform == "win32", reason="Reads POSIX modes.")
@pytest.mark.parametrize("platform", ["linux", "win32"])
def test_only_windows_stages_files_in_an_ordinary_folder_as_they_inherit_its_rights(platform, tmp_path, monkeypatch):
    (tmp_path / "ordinary").mkdir()
    monkeypatch.setattr(sys, "platform", platform)
    with staging_folder(tmp_path) as staging, fits_folder(tmp_path) as fits:
        ordinary, staged, private = (path.stat().st_mode & 0o777 for path in (tmp_path / "ordinary", staging, fits))
    assert (staged, private) == (ordinary if platform == "win32" else 0o700, 0o700)
