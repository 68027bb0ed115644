"""The sinks see a run and its parts as one run, with each point once."""

import random
import shutil
import subprocess
import sys
from contextlib import closing

import pytest
from tensorboard.plugins.hparams import metadata

import steptally
from support import program
from support.mlflow_proxy import has_points, refusal, wait_until
from support.recorder import Recorder
from support.sink_files import (
    TENSORBOARD_READERS,
    ScriptReader,
    csv_series,
    jsonl_series,
    tensorboard_series,
)

pytestmark = pytest.mark.filterwarnings("ignore:continuing the")
FILES = ["csv", "jsonl", "tensorboard"]


def write(run, name, steps):
    for step in steps:
        run.log(name, step / 2)
        run.commit(step)


def points(steps):
    return [(step, step / 2) for step in steps]


def assert_files_hold(folder, series):
    assert csv_series(folder) == series
    assert jsonl_series(folder) == series
    assert tensorboard_series(folder) == series


def sink_problems(folder):
    with program.start("check", folder) as check:
        return [line for line in check.communicate()[0].splitlines() if "steptally sync" in line]


def killed_part(folder, name, steps, ending=""):
    script = f"""if True:
        import os, steptally
        part = steptally.Run({str(folder)!r}, part="eval")
        for step in {steps!r}:
            part.log({name!r}, step / 2)
            part.commit(step)
        {ending}
        os.kill(os.getpid(), 9)"""
    return subprocess.Popen([sys.executable, "-Wignore", "-c", script])


@pytest.mark.parametrize("seed", range(12))
def test_any_order_of_opening_writing_and_going_back_leaves_each_live_point_once(seed, tmp_path):
    draw = random.Random(seed)
    runs, states = {}, {}
    live = {None: [], "eval": [], "test": []}  # Each writes a series of its own.
    steptally.Run(tmp_path, sinks=FILES, part=draw.choice(list(live))).close()
    for value in range(40):
        part = draw.choice(list(live))
        action = draw.choice(["write"] * 4 + ["flush", "rewind", "save", "load", "close"])
        if part not in runs:
            runs[part] = steptally.Run(tmp_path, part=part, sinks=() if part else FILES)
        run = runs[part]
        if action == "write":
            live[part] = [*live[part], (run.step, value)]
            run.log(str(part), value)
            run.commit()
        elif action == "rewind":
            run.rewind(draw.randint(0, run.step))
            live[part] = [point for point in live[part] if point[0] < run.step]
        elif action == "save":
            states[part] = run.state_dict(), live[part]
        elif action == "load" and part in states:
            state, live[part] = states[part]
            run.load_state_dict(state)
        elif action == "flush":
            run.flush()
        elif action == "close":
            runs.pop(part).close()
    for run in draw.sample(list(runs.values()), len(runs)):
        run.close()
    assert_files_hold(tmp_path, {str(part): own for part, own in live.items() if own})
    assert not sink_problems(tmp_path)


@pytest.mark.parametrize("reader_class", TENSORBOARD_READERS)
def test_tensorboard_keeps_a_parts_earlier_steps_and_the_runs_later_ones(
    tmp_path, reader_class, monkeypatch
):
    monkeypatch.setattr("support.sink_files._without_epoch", dict)
    with steptally.Run(tmp_path, sinks="tensorboard") as run:
        write(run, "loss", range(6))
        run.flush()
        with closing(reader_class(tmp_path)) as reader:
            assert reader.series()["loss"] == points(range(6))
            with steptally.Run(tmp_path, part="eval") as part:
                write(part, "acc", [1, 4])
            run.flush()
            expected = {"loss": points(range(6)), "acc": points([1, 4])}
            assert reader.series() == {**expected, "epoch": [(step, 0) for step in range(6)]}
            run.rewind(2)
            run.flush()
            expected["loss"] = points(range(2))
            assert reader.series() == {**expected, "epoch": [(0, 0), (1, 0)]}


@pytest.mark.filterwarnings("ignore:.*cannot take texts")
def test_a_part_delivers_as_it_goes_once_the_run_has_ended_and_gives_way_to_the_next(tmp_path):
    with steptally.Run(tmp_path, part="eval", config={"split": "val"}) as part:
        with steptally.Run(tmp_path, sinks=FILES, config={"lr": 0.5}) as run:
            write(run, "loss", [0, 1])
        write(part, "acc", [0])
        part.log_text("sample", "a cat")
        part.commit(0)
        part.flush()
        assert_files_hold(tmp_path, {"loss": points([0, 1]), "acc": points([0])})
        assert "is delivering to that sink" in program.refusal("sync", tmp_path, "--forget", "csv")
        write(part, "acc", [1])
        wait_until(lambda: jsonl_series(tmp_path)["acc"] == points([0, 1]))
        with steptally.Run(tmp_path, sinks=FILES) as run:
            write(run, "loss", [2])
        write(part, "acc", [2])
    assert_files_hold(tmp_path, {"loss": points(range(3)), "acc": points(range(3))})
    events = ScriptReader(tmp_path).events.Reload()
    assert len(events.Tensors("sample/text_summary")) == 1
    content = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
    assert set(metadata.parse_session_start_info_plugin_data(content).hparams) == {"lr", "split"}


def test_check_counts_the_rows_of_a_killed_part_and_sync_delivers_them(tmp_path):
    with steptally.Run(tmp_path, sinks=FILES) as run:
        write(run, "loss", range(4))
    with steptally.Run(tmp_path):  # It has no sinks, and keeps the part from delivering.
        assert killed_part(tmp_path, "acc", [1, 2, 3]).wait() == -9
    assert [line.count("is 3 rows behind") for line in sink_problems(tmp_path)] == [1] * 3
    program.call("sync", tmp_path)
    assert not sink_problems(tmp_path)
    assert_files_hold(tmp_path, {"loss": points(range(4)), "acc": points([1, 2, 3])})


def test_a_part_that_is_removed_or_made_anew_takes_its_rows_out_of_the_files(tmp_path):
    with steptally.Run(tmp_path, sinks=FILES) as run:
        write(run, "loss", [0])
        for steps in [1, 2], [3, 4, 5]:
            (tmp_path / "run.eval.tally").unlink(missing_ok=True)
            with steptally.Run(tmp_path, part="eval") as part:
                write(part, "acc", steps)
            run.flush()
            assert_files_hold(tmp_path, {"loss": points([0]), "acc": points(steps)})
        (tmp_path / "run.eval.tally").unlink()
        (tmp_path / "run.notes.tally").write_text("This is no run log. " * 10)
        (tmp_path / "run.folder.tally").mkdir()
    assert_files_hold(tmp_path, {"loss": points([0])})


def test_a_copy_of_the_main_log_is_no_part(tmp_path):
    with steptally.Run(tmp_path, sinks=FILES) as run:
        write(run, "loss", [0, 1])
        run.flush()
        shutil.copy(tmp_path / "run.tally", tmp_path / "run.backup.tally")
        write(run, "loss", [2])
    assert not sink_problems(tmp_path)
    program.call("sync", tmp_path)
    assert_files_hold(tmp_path, {"loss": points(range(3))})


def test_the_main_runs_settings_win_as_they_do_for_readers(tmp_path):
    steptally.Run(tmp_path, config={"batch": 8}).close()
    with steptally.Run(tmp_path, part="eval", sinks=FILES, config={"batch": 64, "k": 5}) as part:
        write(part, "acc", [0])
    events = ScriptReader(tmp_path).events.Reload()
    content = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
    shown = metadata.parse_session_start_info_plugin_data(content).hparams
    assert {key: value.number_value for key, value in shown.items()} == {"batch": 8, "k": 5}
    assert steptally.read(tmp_path).config == {"batch": 8, "k": 5}


def test_an_object_gets_the_rows_of_its_own_process(tmp_path):
    mine, theirs = Recorder(), Recorder()
    with steptally.Run(tmp_path, sinks=[mine]) as run:
        write(run, "loss", [0])
        with steptally.Run(tmp_path, part="eval", sinks=[theirs]) as part:
            write(part, "acc", [4])
    assert mine.rows == [(0, {"loss": 0, "epoch": 0})]
    assert theirs.rows == [(4, {"acc": 2, "epoch": 0})]


def test_a_part_says_so_if_the_live_run_lacks_its_sink(tmp_path):
    with steptally.Run(tmp_path), pytest.warns(steptally.Warning, match="is live and lacks it"):
        steptally.Run(tmp_path, part="eval", sinks="csv").close()


# ---- MLflow ----


def test_mlflow_has_one_run_whenever_a_part_is_written(
    tmp_path, mlflow_server, mlflow_experiment, mlflow_proxy
):
    mlflow_proxy.inject(mlflow_proxy.lose_reply, has_points, times=3)
    with pytest.raises(KeyError), steptally.Run(tmp_path, sinks="mlflow") as run:
        write(run, "loss", range(5))
        with steptally.Run(tmp_path, part="eval", config={"split": "val"}) as part:
            write(part, "acc", [1, 1, 1, 2])
            part.log_text("sample", "from eval")
        raise KeyError
    ended = mlflow_server.only_run(mlflow_experiment).info
    updates = len(mlflow_proxy.calls("runs/update"))
    with steptally.Run(tmp_path, part="test") as part:
        write(part, "test/acc", range(4))
        part.log_text("sample", "from test")
        part.commit(3)

    found = mlflow_server.only_run(mlflow_experiment)
    assert found.info.status == "FAILED" and found.info.end_time <= ended.end_time
    assert all(c.json["status"] == "FAILED" for c in mlflow_proxy.calls("runs/update")[updates:])
    assert found.data.params == {"split": "val"}
    assert mlflow_server.history(found, "acc") == points([1, 1, 1, 2])
    assert mlflow_server.history(found, "test/acc") == points(range(4))
    assert mlflow_server.history(found, "epoch") == [(step, 0) for step in range(5)]
    assert len(mlflow_server.client.list_artifacts(found.info.run_id, "texts/sample")) == 2

    with steptally.Run(tmp_path, sinks="mlflow") as run:
        write(run, "loss", [5])
    assert mlflow_server.history(mlflow_server.only_run(mlflow_experiment), "loss") == points(
        range(6)
    )
    assert set(mlflow_proxy.points().values()) == {1}


def test_mlflow_gets_each_point_once_after_a_kill_in_a_request_and_after_a_lost_position(
    tmp_path, mlflow_server, mlflow_experiment, mlflow_proxy
):
    with steptally.Run(tmp_path, sinks="mlflow") as run:
        write(run, "loss", range(3))

    def kill_once_stored(request):
        mlflow_proxy.forward(request)
        job.kill()
        job.wait()
        return refusal(500, "INTERNAL_ERROR")

    mlflow_proxy.inject(kill_once_stored, has_points)
    job = killed_part(tmp_path, "acc", [2, 2, 0, 1], ending="part.close()")
    wait_until(lambda: job.poll() == -9)
    with steptally.Run(tmp_path) as run:  # Its rows must not come before those in doubt.
        write(run, "loss", [3])
    program.call("sync", tmp_path)
    with steptally.Run(tmp_path) as run:
        write(run, "loss", [4])
    for position in tmp_path.glob(".sinks/*.position"):
        position.unlink()
    program.call("sync", tmp_path, "--to", "mlflow")

    found = mlflow_server.only_run(mlflow_experiment)
    assert sorted(mlflow_server.history(found, "acc")) == points([0, 1, 2, 2])
    assert mlflow_server.history(found, "loss") == points(range(5))
    assert set(mlflow_proxy.points().values()) == {1}
