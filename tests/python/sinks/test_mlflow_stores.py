"""Stores without a server, which the sink reaches through MLflow's Python client."""

import math
import shutil
import subprocess
import sys
import threading

import pytest

import steptally
from support.mlflow_server import MlflowStore
from support.program import call, write_run


@pytest.fixture
def store(mlflow_experiment, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", str(tmp_path / "mlruns"))
    return MlflowStore(str(tmp_path / "mlruns"))


@pytest.fixture
def job(tmp_path, mlflow_experiment):
    def job(*rows, sink="mlflow", **options):
        with steptally.Run(tmp_path / "run", sinks=[sink], **options) as run:
            for row in rows:
                run.log_dict(row)
                run.commit()

    return job


def test_the_file_store_gets_integer_steps(job, store, mlflow_experiment, tmp_path):
    steps = [12, 2**24 + 1, 2**53]
    job(*[{"step": float(step), "loss": 0.5} for step in steps], config={"lr": 0.1})
    remote = store.only_run(mlflow_experiment)
    assert store.history(remote, "loss") == [(step, 0.5) for step in steps]
    assert (remote.info.status, remote.data.params) == ("FINISHED", {"lr": "0.1"})
    (file,) = tmp_path.glob("mlruns/*/*/metrics/loss")
    assert [line.split()[2] for line in file.read_text().splitlines()] == list(map(str, steps))


def test_the_file_store_keeps_nonfinite_values_over_a_resume(job, store, mlflow_experiment):
    values = [math.inf, -math.inf, math.nan]
    with pytest.warns(steptally.Warning, match="loss"):
        job(*[{"loss": value} for value in values])
    job({"loss": 1.0})
    history = store.history(store.only_run(mlflow_experiment), "loss")
    assert repr(history) == repr(list(enumerate([*values, 1.0])))


def test_names_that_clash_as_paths_stay_apart_over_a_resume(job, store, mlflow_experiment):
    row = {
        "loss": 1,
        "loss/aux": 2,
        "acc/top": 3,
        "acc": 4,
        "loss/@": 5,
        "epoch/x": 6,
        "語" * 90: 7,
    }
    job(row, config={"net": 1, "net/depth": 2})
    job(dict(reversed(row.items())), config={"net": 3, "net/depth": 4})
    remote = store.only_run(mlflow_experiment)
    series = sorted(store.history(remote, key) for key in remote.data.metrics)
    assert series == [[(0, value), (1, value)] for value in range(8)]
    assert sorted(remote.data.params.values()) == ["1", "2"]
    changes = [value for key, value in remote.data.tags.items() if key.startswith("config.")]
    assert sorted(changes) == ["3", "4"]


def test_a_kill_in_mid_batch_leaves_each_point_once(job, store, mlflow_experiment, tmp_path):
    code = """if True:
        import itertools, os, sys, threading, steptally
        from mlflow.store.tracking.file_store import FileStore
        write, written, logged = FileStore._log_run_metric, itertools.count(1), threading.Event()
        def write_and_die(*arguments):
            write(*arguments)
            if next(written) == 1100 and logged.wait():
                os.kill(os.getpid(), 9)
        FileStore._log_run_metric = write_and_die
        with steptally.Run(sys.argv[1], sinks=["mlflow"]) as run:
            for step in range(400):
                run.log_dict({"a": step, "b": float("nan")})
                run.commit()
            logged.set()
    """
    command = [sys.executable, "-W", "ignore", "-c", code, tmp_path / "run"]
    assert subprocess.run(command).returncode == -9
    job()
    remote = store.only_run(mlflow_experiment)
    assert store.history(remote, "a") == [(step, step) for step in range(400)]
    assert [step for step, _ in store.history(remote, "b")] == list(range(400))


def test_a_store_that_lost_the_run_gets_the_whole_history(job, store, mlflow_experiment, tmp_path):
    job({"loss": 1.0})
    (folder,) = tmp_path.glob("mlruns/*/*/metrics")
    shutil.rmtree(folder.parent)
    with pytest.warns(steptally.Warning, match="no longer has the run"):
        job({"loss": 2.0})
    assert store.history(store.only_run(mlflow_experiment), "loss") == [(0, 1.0), (1, 2.0)]


def test_sqlite_is_written_off_the_training_thread(job, mlflow_experiment, tmp_path, monkeypatch):
    from mlflow import MlflowClient

    threads, log_batch = set(), MlflowClient.log_batch

    def note_thread(*arguments, **options):
        threads.add(threading.get_ident())
        return log_batch(*arguments, **options)

    monkeypatch.setattr(MlflowClient, "log_batch", note_thread)
    monkeypatch.chdir(tmp_path)
    uri = f"sqlite:///{tmp_path}/mlflow.db"
    store = MlflowStore(uri)
    job({"recall@5": 1.0, "loss": 2.0, "loss/aux": 3.0}, sink=f"mlflow:{uri}")
    metrics = store.only_run(mlflow_experiment).data.metrics
    assert (metrics["loss"], metrics["loss/aux"], sorted(metrics.values())) == (2, 3, [0, 1, 2, 3])
    assert threads and threading.get_ident() not in threads


def test_sync_hands_a_store_over_to_python(store, mlflow_experiment, tmp_path):
    folder = write_run(tmp_path / "run", [{"loss": 1.0}], sinks=["csv"])
    assert "mlruns is up to date: sent 1 row\n" in call("sync", folder, "--to", "mlflow").stdout
    write_run(folder, [{"loss": 2.0}])
    assert call("sync", folder).stdout.count("is up to date: sent 1 row\n") == 2
    remote = store.only_run(mlflow_experiment)
    assert (store.history(remote, "loss"), remote.info.status) == ([(0, 1), (1, 2)], "FINISHED")


def test_media_become_the_stores_artifacts(store, mlflow_experiment, tmp_path):
    with steptally.Run(tmp_path / "run", sinks=["mlflow"]) as run:
        run.log_text("said/so far", "é\0")
        run.log_table("samples", [{"a": 1}])
    (root,) = tmp_path.glob("mlruns/*/*/artifacts")
    assert [path.read_text() for path in root.glob("texts/said/so far/*.txt")] == ["é\0"]
    (table,) = root.glob("tables/samples/*.json")
    assert table.read_text() == '{"columns":["a"],"data":[[1]]}'


def test_a_part_reaches_the_store_without_naming_it(job, store, mlflow_experiment, tmp_path):
    job({"loss": 0.5})
    write_run(tmp_path / "run", [{"acc": 0.75}], part="eval")
    assert store.history(store.only_run(mlflow_experiment), "acc") == [(0, 0.75)]


def test_a_file_store_that_mlflow_refuses_is_one_warning(job, mlflow_experiment, tmp_path):
    with pytest.warns(steptally.Warning, match="MLFLOW_ALLOW_FILE_STORE") as caught:
        job({"loss": 1.0}, sink=f"mlflow:{tmp_path}/refused")
    assert [item.category for item in caught].count(steptally.Warning) == 1


def test_a_password_in_a_refused_uri_is_not_repeated(job, tmp_path):
    with pytest.warns(steptally.Warning, match="nosuchstore://") as caught:
        job({"loss": 1.0}, sink="mlflow:nosuchstore://ada:hunter2@127.0.0.1/db?key=hunter3")
    written = [path.read_text("latin-1") for path in tmp_path.rglob("*") if path.is_file()]
    assert "hunter" not in "".join([*written, *(str(item.message) for item in caught)])


def test_without_the_package_the_opening_says_what_to_install(job, store, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.raises(steptally.Error, match="pip install mlflow"):
        job()
