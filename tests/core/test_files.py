import errno
import os
import subprocess
import sys

import pytest

from evenhand import EvenhandError
from evenhand.core.files import write_files

EARLIER, LATER = {"a.txt": b"old a", "model/b.txt": b"old b"}, {"a.txt": b"new a", "model/b.txt": b"new b"}


def held(folder):
    return {name: (folder / name).read_bytes() for name in EARLIER}


def test_a_full_disk_leaves_the_earlier_files_and_nothing_else(tmp_path, monkeypatch):
    write_files(tmp_path, EARLIER)
    room = iter([True, False])

    def fsync(_):
        if not next(room):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(EvenhandError, match="No space"):
        write_files(tmp_path, LATER)
    assert held(tmp_path) == EARLIER
    assert {each.name for each in tmp_path.iterdir()} == {"a.txt", "model"}


def test_a_kill_while_writing_leaves_the_earlier_files(tmp_path):
    write_files(tmp_path, EARLIER)
    script = f"""
import os, pathlib, sys
from evenhand.core.files import write_files
calls = iter([lambda: None, lambda: os._exit(9)])
os.fsync = lambda _: next(calls)()
write_files(pathlib.Path(sys.argv[1]), {LATER})
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path], check=False).returncode == 9
    assert held(tmp_path) == EARLIER


def test_neither_the_input_nor_a_strangers_file_is_touched(tmp_path):
    write_files(tmp_path, EARLIER | {"notes.txt": b"mine"})
    with pytest.raises(EvenhandError, match="overwrite the input"):
        write_files(tmp_path, LATER, [tmp_path / "model" / ".." / "a.txt"])
    assert held(tmp_path) == EARLIER
    write_files(tmp_path, LATER)
    assert (held(tmp_path), (tmp_path / "notes.txt").read_bytes()) == (LATER, b"mine")
