"""Other tools' tables lie on the right axis, and their folders are found."""

import json
import os
import shutil

import pytest

import steptally
from support.paths import ROOT
from support.program import call_json, refusal
from support.reading import notes, read_with_warnings
from support.server import eventually, serving

GOLDEN = ROOT / "tests" / "golden" / "tools"
TOLD = json.loads((GOLDEN / "expected.json").read_text())


def read(path):
    return read_with_warnings(path)[0]


def pairs(history, name):
    return [list(pair) for pair in zip(history[name].steps, history[name].values)]


def write(path, lines):
    """A dict becomes a line of JSON."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(x) if isinstance(x, dict) else x}\n" for x in lines))
    return path


def listed(root):
    return sorted(os.path.relpath(run["path"], root) for run in call_json("ls", root))


# ---- Files that the tools wrote ----


@pytest.mark.parametrize(
    "log",
    [
        "stable_baselines3/progress.csv",
        "stable_baselines3/progress.json",
        "mmengine_by_epoch/scalars.json",
        "mmengine_by_step/scalars.json",
        "keras_restarted/training_log.csv",
        "lightning/metrics.csv",
        "ray_tune/progress.csv",
        "ray_tune/result.json",
    ],
)
def test_points_lie_where_the_tool_stood_whatever_the_file_is_called(tmp_path, log):
    folder = (GOLDEN / log).parent
    for path in (folder, GOLDEN / log, shutil.copy(GOLDEN / log, tmp_path / "renamed")):
        history = read(path)
        assert {name: pairs(history, name) for name in TOLD[folder.name]} == TOLD[folder.name]


@pytest.mark.parametrize("name", ["mmengine_by_epoch", "mmengine_by_step"])
def test_mmengines_validation_has_its_own_times(name):
    history = read(GOLDEN / name)
    lines = map(json.loads, (GOLDEN / name / "scalars.json").read_text().splitlines())
    times = [line["time"] for line in lines if "loss" not in line]
    assert pairs(history, "val/time") == [[4, times[0]], [8, times[1]], [12, times[2]]]
    assert list(history["time"].steps) == [2, 4, 6, 8, 10, 12]
    assert "MMEngine's validation" in notes(history)


def test_rays_config_is_no_series_with_or_without_its_file(tmp_path):
    config = json.loads((GOLDEN / "ray_tune/params.json").read_text())
    alone = shutil.copy(GOLDEN / "ray_tune/result.json", tmp_path)
    for history in (read(alone), read(GOLDEN / "ray_tune")):
        assert history.config == config
        assert list(history) == ["loss", "done", "iterations_since_restore"]
        assert '"training_iteration" is taken as the step' in notes(history)


def test_older_rays_csv_has_the_config_in_columns(tmp_path):
    lines = ["loss,training_iteration,config/lr,config/net/act", "2,1,0.1,relu", "1,2,0.1,relu"]
    history = read(write(tmp_path / "trial.csv", lines))
    assert (list(history), history.config) == (["loss"], {"lr": 0.1, "net": {"act": "relu"}})


# ---- Axes ----


def mmcv(mode, epoch, count, **values):
    return {"mode": mode, "epoch": epoch, "iter": count, **values}


def test_mmcv_counts_on_and_validates_where_training_stood(tmp_path):
    lines = [{"env_info": "Python 3", "seed": 7}, mmcv("val", 1, 9, top1=0.0, time=9.0)]
    for epoch in (1, 2, 3):
        lines += [mmcv("train", epoch, count, loss=epoch, time=0.5) for count in (50, 100)]
        lines += [mmcv("val", epoch, 9, top1=epoch / 4, time=9.0)]
    write(tmp_path / "20240101_120000.log.json", lines)
    history, warnings = read_with_warnings(tmp_path)
    assert list(history["loss"].steps) == list(history["time"].steps) == [*range(50, 301, 50)]
    assert list(history["loss"].epochs) == [1, 1, 2, 2, 3, 3]
    assert pairs(history, "top1") == [[0, 0.0], [100, 0.25], [200, 0.5], [300, 0.75]]
    assert list(history["val/time"].steps) == [0, 100, 200, 300]
    assert history.config == {"env_info": "Python 3", "seed": 7}
    assert "starts again with the epoch" in notes(history) and not warnings


@pytest.mark.parametrize(
    ("header", "rows", "steps"),
    [
        ("epoch", ["1", "2", "2", "3"], [1, 2, 2, 3]),
        ("epoch", ["0", "1", "2", "0", "1"], [0, 1, 2, 0, 1]),
        ("epoch,iter", ["0,10", "0,20", "1,30", "1,40"], [10, 20, 30, 40]),
        ("epoch,iter", ["0,0", "0,1", "1,0", "1,1", "2,0"], [0, 1, 2, 3, 4]),
        ("epoch,iter", ["1,5", "1,9", "2,5", "2,9", "3,5", "2,5"], [5, 9, 14, 18, 23, 14]),
        ("epoch,batch", ["0,1", "0,2", "0,3", "1,1", "1,2", "1,3"], [1, 2, 3, 4, 5, 6]),
        ("epoch,step", ["0,0", "0,1", "1,0", "1,1"], [0, 1, 0, 1]),
        ("episode,steps", ["1,30", "2,12", "3,9", "4,20", "5,7"], [1, 2, 3, 4, 5]),
        ("misc/total_timesteps", ["64", "128"], [64, 128]),
        ("current_steps,total_steps", ["5,90", "10,90"], [5, 10]),
        ("current_steps,iter", ["5,1", "10,2"], [1, 2]),
        ("num_updates", ["100", "200"], [100, 200]),
        ("Epoch,TotalEnvInteracts", ["0,4000", "1,8000"], [0, 1]),
        ("batch", ["32", "32", "32"], [0, 1, 2]),
        ("lr", ["0.1", "0.1"], [0, 1]),
    ],
)
def test_the_step_is_the_best_count_that_the_table_has(tmp_path, header, rows, steps):
    history = read(write(tmp_path / "t.csv", [f"{header},loss", *(f"{row},0.5" for row in rows)]))
    assert list(history["loss"].steps) == steps
    assert notes(history) or header == "epoch,step"


TIMED = {"lr": 0.1, "time": 0.5, "data_time": 0.1}


@pytest.mark.parametrize(
    ("name", "lines", "series"),
    [
        (
            "metrics.csv",
            ["step,lr,time,data_time", "9,0.1,0.5,0.1", "5,,3,"],
            {"lr": [9], "time": [9, 5], "data_time": [9]},
        ),
        (
            "metrics.jsonl",
            [{"step": 1, "epoch": 0, **TIMED}, {"step": 2, **TIMED}],
            {key: [1, 2] for key in TIMED},
        ),
        ("t.jsonl", [mmcv("fit", 0, 1, loss=2), mmcv("fit", 0, 2, loss=1)], {"loss": [1, 2]}),
        ("t.csv", ["mode,epoch,iter", "1,0,1", "2,0,2"], {"mode": [1, 2]}),
        ("scalars.json", [{"step": 9, "loss": 1}, {"step": 5, "a": 1}], {"loss": [9], "a": [5]}),
        ("progress.csv", ["step,config/lr", "1,0.1", "2,0.2"], {"config/lr": [1, 2]}),
    ],
)
def test_a_table_that_only_resembles_a_tools_is_read_as_it_stands(tmp_path, name, lines, series):
    history = read(write(tmp_path / name, lines))
    assert {each: list(history[each].steps) for each in history} == series


def test_the_page_follows_mmcv_from_its_first_line(tmp_path):
    header = {"env_info": "Python 3", "seed": 7}
    write(tmp_path / "run" / "a.log.json", [header, mmcv("train", 1, 50, loss=2, time=1)])
    with serving(tmp_path) as server:
        assert server.points("run", "loss") == [(50, 2)]
        with (tmp_path / "run" / "a.log.json").open("a") as log:
            for line in [mmcv("val", 1, 7, time=9), mmcv("train", 2, 50, loss=1, time=1)]:
                print(json.dumps(line), file=log)
        eventually(lambda: server.points("run", "loss"), [(50, 2), (100, 1)])
        assert server.points("run", "val/time") == [(50, 9)]


def test_a_long_log_has_its_habits_from_the_first_line(tmp_path):
    lines = [mmcv("train", n // 1000, n % 1000 + 1, loss=n, time=1) for n in range(6000)]
    history = read(write(tmp_path / "long", [*lines, mmcv("val", 5, 3, time=2)]))
    assert pairs(history, "loss") == [[n + 1, n] for n in range(6000)]
    assert pairs(history, "val/time") == [[6000, 2]]


# ---- Folders ----

TABLE, OBJECTS = ["epoch,loss", "0,2", "1,1"], [{"epoch": 0, "loss": 2}, {"epoch": 1, "loss": 1}]
LOGS = {
    "results.csv": TABLE,
    "progress.csv": TABLE,
    "progress.txt": [line.replace(",", "\t") for line in TABLE],
    "summary.csv": TABLE,
    "training_log.csv": TABLE,
    "history.csv": TABLE,
    "scalars.json": OBJECTS,
    "log.txt": OBJECTS,
    "metrics.json": [{"iteration": 0, "loss": 2}, {"iteration": 1, "loss": 1}],
    "trainer_log.jsonl": [{"current_steps": 0, "loss": 2}, {"current_steps": 1, "loss": 1}],
    "wandb-history.jsonl": [{"_step": 0, "loss": 2}, {"_step": 1, "loss": 1}],
}
STRANGERS = {
    "data/train.csv": TABLE,
    "football/results.csv": ["date,home,away,goals", "2024-01-05,Ajax,PSV,3"],
    "walks/summary.csv": ["day,steps", *(f"{n},{9000 - 7 * n}" for n in range(9))],
    "flowers/training.csv": ["length,width,kind", "5.1,3.5,0", "4.9,3.0,1"],
    "build/log.txt": ["Compiling 3 files", "step 1 of 3 is done", "Finished in 2.5 s"],
    "scores/metrics.json": [{"accuracy": 0.9}],
    "empty/progress.csv": [],
}


def test_ls_and_the_page_find_every_log_and_no_data_set(tmp_path):
    folders = {name.replace(".", "_"): name for name in LOGS}
    for folder, name in folders.items():
        write(tmp_path / folder / name, LOGS[name])
        write(tmp_path / folder / "predictions.csv", ["id,label", "1,0"])
        write(tmp_path / folder / "config.yaml", ["lr: 0.5"])
    for name, lines in STRANGERS.items():
        write(tmp_path / name, lines)
    assert listed(tmp_path) == sorted(steptally.read_all(tmp_path).names) == sorted(folders)
    with serving(tmp_path) as server:
        assert sorted(server.runs()) == sorted(folders)
        for folder in folders:
            history = read(tmp_path / folder)
            assert (pairs(history, "loss"), history.config) == ([[0, 2], [1, 1]], {"lr": 0.5})
            assert server.points(folder, "loss") == [(0, 2), (1, 1)]


def test_each_tools_folder_is_one_run():
    assert listed(GOLDEN) == sorted(set(TOLD) - {"versions"})


def test_a_folder_of_data_does_not_open_as_a_run(tmp_path):
    write(tmp_path / "results.csv", STRANGERS["football/results.csv"])
    write(tmp_path / "teams.csv", ["team,founded", "Ajax,1900"])
    assert "name one" in refusal("show", tmp_path)


def test_of_two_logs_the_note_names_the_other(tmp_path):
    write(tmp_path / "metrics.csv", ["step,loss", "7,3"])
    write(tmp_path / "results.csv", TABLE)
    history = read(tmp_path)
    assert pairs(history, "loss") == [[7, 3]] and "results.csv" in notes(history)


def test_catboosts_validation_is_not_left_out_in_silence(tmp_path):
    write(tmp_path / "learn_error.tsv", ["iter\tLogloss", "0\t0.5"])
    write(tmp_path / "test_error.tsv", ["iter\tLogloss", "0\t0.75"])
    history = read(tmp_path)
    assert pairs(history, "Logloss") == [[0, 0.5]] and "test_error.tsv" in notes(history)


def test_an_older_wandb_folder_has_only_the_users_settings(tmp_path):
    run = tmp_path / "wandb" / "run-20200101_120000-abc"
    rows = [{"loss": 2.5, "_step": step, "_timestamp": 1.6e9 + step} for step in (0, 5)]
    write(run / "wandb-history.jsonl", rows)
    write(run / "wandb-events.jsonl", [{"system.cpu": 20.5, "_timestamp": 1.6e9}])
    write(run / "wandb-summary.json", rows[-1:])
    shutil.copy(ROOT / "tests/fuzz/seeds/config/wandb.yaml", run / "config.yaml")
    history = read(run)
    assert pairs(history, "loss") == [[0, 2.5], [5, 2.5]]
    assert list(history["loss"].wall_times) == [1.6e9, 1.6e9 + 5]
    assert history.config == {"lr": 0.01, "net": {"depth": 3}}
    assert listed(tmp_path) == [f"wandb/{run.name}"]
