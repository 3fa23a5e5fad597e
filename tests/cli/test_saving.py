"""What each command leaves on disk when it is refused, fails or is stopped."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import evenhand
from tests.mitigations import cohort, scored, trained
from tests.support import contents, run

pytestmark = pytest.mark.usefixtures("blank_charts")
COLUMNS = ["--outcome=y", "--protected=g"]
# Sends the command a signal just after its first call of a function.
SIGNALLED = """
import os, signal, sys, polars, evenhand.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
real = {function}
{function} = lambda *arguments: (real(*arguments), os.kill(os.getpid(), signal.{name}))
sys.exit(evenhand.cli.main())
"""
posix = pytest.mark.skipif(os.name != "posix", reason="Needs signals and file modes.")


def signalled(name, function, *command):
    script = SIGNALLED.format(name=name, function=function)
    return subprocess.run([sys.executable, "-c", script, *command], capture_output=True, text=True)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    cohort(600).write_csv(folder / "rows.csv")
    scored(cohort(600), out=folder)
    return folder


@pytest.mark.parametrize("command", ["audit", "scan", "study", "mitigate", "predict", "reproduce"])
def test_an_unwritable_out_is_refused_before_the_data_are_read(command, saved, tmp_path):
    absent = tmp_path / "absent.csv"
    arguments = {
        "predict": [saved, absent],
        "reproduce": ["pima", "--data-dir", absent],
        "mitigate": [absent, *COLUMNS, "--goal=tpr_gap<=0.1"],
    }.get(command, [absent, *COLUMNS])
    assert "a file is where a folder must be" in run(command, *arguments, "--out", saved / "rows.csv" / "out").err
    assert "absent.csv" in run(command, *arguments, "--out", tmp_path / "new" / "out").err
    assert contents(tmp_path) == {}


def test_the_demo_refuses_an_unwritable_out_before_its_work(tmp_path, monkeypatch):
    (tmp_path / "fix").write_text("a file")
    monkeypatch.setattr("evenhand.api.demo.demo_cohort", None)
    with pytest.raises(evenhand.EvenhandError, match="Cannot write"):
        evenhand.demo(out=tmp_path)


@posix
def test_a_workbook_that_is_held_open_leaves_the_earlier_model_and_reports(tmp_path, monkeypatch):
    scored(cohort(600), out=tmp_path)
    for name in filter(contents(tmp_path).get, contents(tmp_path)):
        (tmp_path / name).chmod(0o600)
    before, newer, move = contents(tmp_path), trained(cohort(600), remedies="none"), os.replace

    def replace(source, target):
        if Path(target).name == "tables.xlsx":
            raise PermissionError(13, "Access is denied")
        move(source, target)

    with monkeypatch.context() as patch, pytest.raises(evenhand.EvenhandError, match=r"tables\.xlsx.*close it"):
        patch.setattr(os, "replace", replace)
        newer.save(tmp_path)
    assert contents(tmp_path) == before
    newer.save(tmp_path)
    assert evenhand.load(tmp_path).about.id == newer.chosen
    assert {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*") if path.is_file()} == {0o600}


@posix
def test_predicts_parts_go_on_sigterm_and_with_the_next_run_after_a_kill(saved, tmp_path):
    command = ["predict", saved, saved / "rows.csv", "--out", tmp_path / "decisions.parquet"]
    assert signalled("SIGTERM", "polars.DataFrame.write_ipc", *command).returncode == -signal.SIGTERM
    assert contents(tmp_path) == {}
    signalled("SIGKILL", "polars.DataFrame.write_ipc", *command)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob(".*/0.0")] == [0o600]
    assert run(*command).status == 0
    assert list(contents(tmp_path)) == ["decisions.parquet"]


@posix
def test_a_studys_fits_go_on_sigterm_and_stay_on_ctrl_c_until_a_result_is_saved(saved, tmp_path):
    data = [saved / "rows.csv", *COLUMNS, "--out", tmp_path]
    command = ["study", *data, "--learners=logistic"]
    assert signalled("SIGTERM", "os.replace", *command).returncode == -signal.SIGTERM
    assert contents(tmp_path) == {}
    interrupted = signalled("SIGINT", "os.replace", *command)
    assert (interrupted.returncode, len(list(tmp_path.glob(".fits/*.fit")))) == (130, 1)
    assert "Run again to resume" in interrupted.stderr
    assert run("audit", *data).status == 0
    assert not list(tmp_path.glob(".*"))
