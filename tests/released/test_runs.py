"""A release's run folders, saved states and sink positions continue."""

import json
import math
import os
import signal
import subprocess
import warnings
from contextlib import ExitStack

import pytest

import steptally
from support.program import PROGRAM, call
from support.ranks import Died, Ranks, run_on_ranks
from support.reading import points, series_in
from support.sink_files import ScriptReader, csv_series, jsonl_series

CONFIG = {"lr": 0.1, "model": {"name": "tiny/é", "layers": [1, 2]}}
FILE_SINKS = ["csv", "jsonl", "tensorboard"]


def train(run, end):
    """Values that need no open window to continue."""
    while run.step < end:
        run.log("loss", (40 - run.step) / 8)
        run.log("tokens", 2**20 + run.step, reduce="total")
        run.commit()


def plain_job(rank, folder, end, sinks=()):
    with steptally.Run(folder, sinks=sinks, config=CONFIG) as run:
        train(run, end)


def trained(end):
    return {
        "loss": [(step, (40 - step) / 8) for step in range(end)],
        "tokens": [(step, sum(2**20 + each for each in range(step + 1))) for step in range(end)],
    }


# Folders


def end_at_step_10(rank, folder, ending):
    warnings.simplefilter("ignore", steptally.Warning)
    with ExitStack() as stack:
        run = stack.enter_context(steptally.Run(folder, config=CONFIG))
        train(run, 9)
        if ending == "nonfinite":
            run.log('odd" was NaN on rank 7', math.nan if rank == 1 else 1.0)
            run.log("hidden", -math.inf if rank == 0 else 1.0, logger=False)
        train(run, 10)
        if ending == "rewound":
            run.log("superseded", math.nan)
            train(run, 15)
            run.rewind(10)
        run.flush()
        if ending == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if ending == "failed":
            stack.pop_all().__exit__(RuntimeError, RuntimeError("out of luck"), None)


def contents(rank, folder):
    history = steptally.read(folder)
    columns = {
        name: (list(history[name].epochs), list(history[name].wall_times)) for name in history
    }
    facts = history.run_id, history.status, history.config
    return [points(history), columns, facts, list(history.events)]


def findings(program, folder):
    done = subprocess.run([program, "check", folder, "--json"], stdout=subprocess.PIPE, text=True)
    return {"status": done.returncode, **json.loads(done.stdout)}


def cut_to(then, now):
    """`now` without the fields that have been added to its dicts since `then`."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: cut_to(then[key], now[key]) for key in then if key in now}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(cut_to, then, now))
    return now


def assert_the_same_findings(release, folder, kinds):
    then = findings(release.program, folder)
    assert [problem["kind"] for problem in then["problems"]] == kinds
    assert cut_to(then, findings(PROGRAM, folder)) == then


@pytest.mark.parametrize(
    ("ending", "world_size", "kinds"),
    [
        ("finished", 1, []),
        ("killed", 1, ["failed"]),
        ("failed", 1, ["failed"]),
        ("rewound", 1, []),
        ("nonfinite", 2, ["nonfinite", "nonfinite"]),
    ],
)
def test_a_folder_reads_the_same_and_continues(release, tmp_path, ending, world_size, kinds):
    with Ranks(world_size, python=release.python) as ranks:
        ranks.start(end_at_step_10, tmp_path, ending)
        outcomes = {ranks.outcome(rank) for rank in range(world_size)}
    assert outcomes == {Died if ending == "killed" else None}

    (*then, events), (*now, events_now) = (
        release.run(1, contents, tmp_path)[0],
        contents(0, tmp_path),
    )
    assert now == then
    assert cut_to(events, events_now) == events
    assert_the_same_findings(release, tmp_path, kinds)

    run_on_ranks(world_size, plain_job, tmp_path, 20)
    found = series_in(tmp_path)
    assert found["loss"] == trained(20)["loss"]
    assert found["tokens"] == [(step, world_size * sum) for step, sum in trained(20)["tokens"]]
    assert contents(0, tmp_path)[2] == (then[2][0], "finished", CONFIG)


# Saved states

SHARES = 2  # The job's work is in this many shares, so that any world size logs the same values.


def log_share(run, tick, share, is_pooled):
    both = {"on_step": True, "on_epoch": True}
    value = (-1) ** tick * 1e15 + 1 / (3 + tick + share)
    reducers = ("mean", "sum", "min", "max", "std")
    run.log("loss", value, weight=0.1 + tick % 3 + share, reduce=reducers, **both)
    run.log("count", 2**55 + tick, reduce="sum", **both)
    run.log("tokens", 100 + tick, reduce="total")
    run.log("seconds", 0.1 * tick + share, reduce="total")
    run.log("skipped", math.nan if tick % 2 else tick, nonfinite="skip", **both)
    ids = [tick % 7, 7 + (tick + share) % 5, 2**40 + share]
    run.log_samples("score", [1 / (1 + id) for id in ids], ids=ids, **both)
    if share == 0:
        run.log("lr", 1 / (tick + 1), reduce="last", **both)
    if tick == 14:
        run.log("once", 0.3 + share, **both)
    if not is_pooled:
        run.log("slowest", tick * (share + 1), across="max", **both)
        run.log("own", tick + share, sync_dist=False, **both)


def job_with_windows(rank, folder, world_size, is_pooled, state=None):
    """Two ticks are a step, and ten an epoch. Gives the state in the middle of both, at tick 15."""
    warnings.filterwarnings("ignore", '"skipped" was NaN')
    with steptally.Run(folder) as run:
        if state:
            run.load_state_dict(json.loads(state))
        for tick in range(15 if state else 0, 30):
            for share in range(rank, SHARES, world_size):
                log_share(run, tick, share, is_pooled)
            if tick % 2:
                run.commit()
            if tick % 10 == 9:
                run.end_epoch()
            if tick == 14:
                run.flush()
                saved = json.dumps(run.state_dict())
        if not state:
            run.log("superseded", 1)
            return saved


@pytest.mark.parametrize(("saved_on", "loaded_on"), [(1, 1), (2, 2), (1, 2), (2, 1)])
def test_a_state_continues_as_the_unbroken_run_did(release, tmp_path, saved_on, loaded_on):
    is_pooled = saved_on != loaded_on  # Each rank's own windows load only at the same size.
    state = release.run(saved_on, job_with_windows, tmp_path / "run", saved_on, is_pooled)[0]
    unbroken = series_in(tmp_path / "run")
    del unbroken["superseded"]

    run_on_ranks(loaded_on, job_with_windows, tmp_path / "run", loaded_on, is_pooled, state)
    assert series_in(tmp_path / "run") == unbroken

    run_on_ranks(loaded_on, job_with_windows, tmp_path / "new", loaded_on, is_pooled, state)
    later = {name: [point for point in unbroken[name] if point[0] >= 7] for name in unbroken}
    assert series_in(tmp_path / "new") == later


# Sink positions


def catch_up(way, folder, sinks):
    """Gives the number of steps that the run then has."""
    if way == "sync":
        call("sync", folder)
        return 20
    plain_job(0, folder, 30, sinks)
    return 30


def assert_files_hold(folder, expected):
    assert csv_series(folder) == jsonl_series(folder) == expected
    assert ScriptReader(folder).series()["loss"] == expected["loss"]
    call("check", folder)


@pytest.mark.parametrize("way", ["sync", "reopen"])
def test_file_sinks_go_on_in_the_files_that_they_had(release, tmp_path, way):
    release.run(1, plain_job, tmp_path, 10, FILE_SINKS)
    release.run(1, plain_job, tmp_path, 20)
    assert_the_same_findings(release, tmp_path, ["sink"] * 3)
    paths = sorted(tmp_path.iterdir())
    with ExitStack() as stack:
        # A sink that started over would put a new file in the place of the one that is open here.
        files = {path: stack.enter_context(path.open("rb")) for path in paths if path.is_file()}
        end = catch_up(way, tmp_path, FILE_SINKS)
        assert all(file.read() == path.read_bytes() for path, file in files.items())
    assert sorted(tmp_path.iterdir()) == paths
    assert_files_hold(tmp_path, trained(end))


def test_file_sinks_learn_of_a_rewind_that_they_missed(release, tmp_path):
    def rewind(rank):
        with steptally.Run(tmp_path) as run:
            run.rewind(5)

    release.run(1, plain_job, tmp_path, 10, FILE_SINKS)
    release.run(1, rewind)
    assert_the_same_findings(release, tmp_path, ["sink"] * 3)
    call("sync", tmp_path)
    assert_files_hold(tmp_path, trained(5))


@pytest.mark.parametrize("way", ["sync", "reopen"])
def test_mlflow_gets_each_point_once_after_a_kill_during_a_request(
    release, tmp_path, mlflow_server, mlflow_experiment, mlflow_proxy, way
):
    folder = tmp_path / "run"

    def store_and_kill(request):
        mlflow_proxy.forward(request)
        ranks.signal(0, signal.SIGKILL)

    release.run(1, plain_job, folder, 10, ["mlflow"])
    mlflow_proxy.inject(store_and_kill, lambda request: request.metrics)
    with Ranks(1, python=release.python) as ranks:
        ranks.start(plain_job, folder, 15, ["mlflow"])
        assert ranks.outcome(0) is Died
    release.run(1, plain_job, folder, 20)
    assert_the_same_findings(release, folder, ["sink"])

    end = catch_up(way, folder, ["mlflow"])
    remote = mlflow_server.only_run(mlflow_experiment)
    assert {name: mlflow_server.history(remote, name) for name in trained(end)} == trained(end)
    assert set(mlflow_proxy.points().values()) == {1}
    assert remote.info.status == "FINISHED"


# Today's logs


def go_back_often(rank, folder):
    warnings.simplefilter("ignore", steptally.Warning)
    with steptally.Run(folder / "other") as run:
        train(run, 2)
        state = run.state_dict()
    for rate in 0.1, 0.2:
        with steptally.Run(folder / "run", config={"lr": rate}) as run:
            run.load_state_dict(state)
            for end in range(4, 30):
                train(run, end)
                run.rewind(end - 1)


def test_a_release_reads_and_continues_a_log_with_todays_records(release, tmp_path):
    def continued(rank, folder):
        warnings.simplefilter("ignore", steptally.Warning)
        with steptally.Run(folder) as run:
            train(run, 35)
        history = steptally.read(folder)
        return {name: list(zip(history[name].steps, history[name].values)) for name in history}

    run_on_ranks(1, go_back_often, tmp_path)
    expected = {name: series[2:] for name, series in trained(35).items()}
    assert release.run(1, continued, tmp_path / "run") == [expected]
