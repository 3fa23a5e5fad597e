"""The command as a process: streams that fail, and Ctrl-C. Status 1 means a gap, and nothing else."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.mitigations import cohort

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Needs /dev/full and signals.")


@pytest.fixture
def rows(tmp_path):
    cohort(200).write_csv(tmp_path / "rows.csv")
    return [tmp_path / "rows.csv", "--outcome", "y", "--protected", "g"]


def process(*arguments, before="", **streams):
    program = f"{before}\nfrom evenhand.cli import main\nraise SystemExit(main())"
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run([sys.executable, "-c", program, *arguments], text=True, timeout=120, **streams)


def test_a_closed_pipe_ends_quietly(rows):
    read, write = os.pipe()
    os.close(read)
    with os.fdopen(write) as closed:
        ended = process("audit", *rows, "--score", "s", stdout=closed)
    assert (ended.returncode, ended.stderr) == (141, "")


def test_a_full_output_is_named(rows):
    with Path("/dev/full").open("w") as full:
        ended = process("audit", *rows, "--score", "s", stdout=full)
        assert process("nonsense", stderr=full).returncode == 2
    assert (ended.returncode, ended.stderr) == (2, "evenhand: The output cannot be written: No space left on device.\n")


def test_a_crash_is_not_a_gap():
    ended = process("--version", before="import evenhand.cli.entry as entry; entry._run = lambda _: 1 / 0")
    assert ended.returncode == 70
    assert "ZeroDivisionError" in ended.stderr


def test_ctrl_c_neither_enters_a_fit_nor_waits_for_it(rows):
    endless_fit = """
import os, signal, threading, evenhand.learn.fit
signal.signal(signal.SIGINT, signal.default_int_handler)
def run(fit):
    assert threading.current_thread() is not threading.main_thread() and not threading.current_thread().daemon
    os.kill(os.getpid(), signal.SIGINT)
    threading.Event().wait()
evenhand.learn.fit.Fit.run = run
"""
    ended = process("study", *rows, "--learners", "xgboost", "--jobs", "1", "--folds", "2", before=endless_fit)
    assert (ended.returncode, ended.stderr) == (130, "")
