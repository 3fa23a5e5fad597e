import os
import subprocess
import sys
import time
from contextlib import contextmanager

import polars as pl
import pytest

import evenhand.api.study
from evenhand.core.files import FITS
from evenhand.learn.fit import Fit
from tests.jobs.study.studies import FLAGS, study
from tests.learn.tables import patients
from tests.support import run

pytestmark = pytest.mark.usefixtures("blank_charts")


def figures(record):
    return {name: value for name, value in record.items() if name != "options"}


def test_a_killed_study_resumes_and_repeats_no_finished_fit(tmp_path, monkeypatch):
    pl.DataFrame(patients(600)).write_csv(tmp_path / "table.csv")
    flags = [flag for flag in FLAGS if not flag.startswith("--trees")]
    command = ["study", tmp_path / "table.csv", *flags, "--trees=30", "--json"]
    fits, ran, plain = tmp_path / "out" / FITS, [], Fit.run
    monkeypatch.setattr(Fit, "run", lambda fit: ran.append(fit.key) or plain(fit))
    expected, everything = run(*command).json, set(ran)
    with subprocess.Popen([sys.executable, "-m", "evenhand", *command, "--out", fits.parent]) as process:
        while len(list(fits.glob("*.fit"))) < len(everything) / 2 and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    finished = {path.stem for path in fits.glob("*.fit")}
    assert len(finished) >= len(everything) / 2
    ran.clear()
    assert run(*command, "--out", fits.parent).json == expected
    assert sorted(ran) == sorted(everything - finished)
    assert not fits.exists()


@pytest.mark.parametrize("change", ["data", "option"])
def test_an_interrupted_studys_fits_are_not_used_for_another(tmp_path, monkeypatch, change):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(evenhand.Study, "save", interrupt)
        study(patients(), learners="xgboost", out=tmp_path)
    assert list((tmp_path / FITS).glob("*.fit"))
    monkeypatch.setattr(evenhand.Study, "save", lambda *_: None)
    data = patients() | ({"x": patients(seed=1)["x"]} if change == "data" else {})
    options = {"learners": "xgboost", "trees": 6 if change == "option" else 5}
    assert study(data, **options, out=tmp_path).to_dict() == study(data, **options).to_dict()


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    addresses = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **addresses) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_cluster_gives_the_local_result_and_keeps_no_data(client, tmp_path):
    pl.DataFrame(patients()).write_csv(tmp_path / "table.csv")
    command = ["study", tmp_path / "table.csv", *FLAGS, "--json"]
    assert run(*command, "--scheduler", client.scheduler.address).json == run(*command).json
    workers = client.run(lambda dask_worker: (dask_worker.state.executed_count, list(dask_worker.plugins)))
    assert sum(done for done, _ in workers.values()) > 30
    assert not [name for _, plugins in workers.values() for name in plugins if "evenhand" in name]


def test_columns_are_sent_once_and_a_killed_worker_changes_nothing(client, monkeypatch):
    expected, sent, register = study(patients(600)).to_dict(), [], client.register_plugin
    victim = min(client.run(os.getpid).values())

    def kill_half_way(finished, total):
        if finished == 20:
            os.kill(victim, 9)

    monkeypatch.setattr(evenhand.api.study, "progress_bar", contextmanager(lambda _: (yield kill_half_way)))
    monkeypatch.setattr(client, "register_plugin", lambda parcel, name: sent.append(parcel) or register(parcel, name))
    assert figures(study(patients(600), scheduler=client).to_dict()) == figures(expected)
    columns = [
        column.name for parcel in sent if isinstance(parcel.contents, dict) for column in parcel.contents.values()
    ]
    assert sorted(columns) == ["g", "near", "ward", "x"]
    client.wait_for_workers(2, timeout=60)
    assert victim not in client.run(os.getpid).values()
