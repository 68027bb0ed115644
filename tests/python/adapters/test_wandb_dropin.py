"""steptally.wandb where the SDK cannot be the judge: folders, resuming, endings, what it lacks."""

import copy
import dataclasses
import io
import math
import os
import pickle
import subprocess
import sys
import threading
import tracemalloc
import warnings
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import steptally
import steptally.wandb as wandb
from support.ranks import run_on_ranks
from support.reading import series_in


@pytest.fixture(autouse=True)
def fresh_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "exit", sys.exit)
    monkeypatch.setattr("steptally._tracker.lacking._told", set())
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    yield
    for run in wandb._open_runs[:]:
        run.finish()


@pytest.fixture
def told():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield lambda: [str(each.message) for each in caught if each.category is steptally.Warning]


def finished(*rows, **arguments):
    with wandb.init(**arguments) as run:
        for row in rows:
            run.log(row)
    return run


# ---- Folders and variables ----


def test_the_folder_is_dir_project_name(tmp_path):
    assert finished(project="p", name="n").dir == str(tmp_path / "runs/p/n")
    assert finished(project="p", name="n", dir=Path("d")).dir == str(tmp_path / "d/p/n")
    unnamed = finished()
    assert unnamed.dir == str(tmp_path / "runs/uncategorized" / unnamed.id)
    assert unnamed.name == unnamed.id != finished().id


def test_a_name_that_is_taken_gives_a_second_run():
    runs = [finished({"x": value}, name="same", id="same") for value in (1, 2)]
    assert [series_in(run.dir) for run in runs] == [{"x": [(0, 1)]}, {"x": [(0, 2)]}]
    assert [run.name for run in runs] == ["same", "same"]


@pytest.mark.parametrize("name", ["../up", "/abs", "..", ".", "a\nb", "é" * 300, "s3://b/c"])
def test_a_name_that_is_unfit_stays_one_visible_folder(tmp_path, name):
    run = finished({"x": 1}, project=name, name=name)
    assert Path(run.dir).resolve().parents[1] == tmp_path / "runs"
    [history] = steptally.read_all("runs")
    assert history.config["wandb"]["name"] == run.name == name


def test_variables_fill_in_what_arguments_leave_out(monkeypatch, tmp_path):
    given = {"DIR": "d", "PROJECT": "p", "NAME": "n", "RUN_ID": "i", "RUN_GROUP": "g"}
    for name, value in {**given, "TAGS": "a,b", "NOTES": "text", "JOB_TYPE": "eval"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    monkeypatch.setenv("STEPTALLY_SINKS", "csv, jsonl")
    with wandb.init(group="mine") as run:
        run.tags += ("c",)
        run.log({"x": 1})
    assert (run.dir, run.id, run.group) == (str(tmp_path / "d/p/n"), "i", "mine")
    assert steptally.read(run.dir).config == {
        "wandb": {"group": "mine", "job_type": "eval", "tags": ["a", "b", "c"], "notes": "text"}
    }
    assert sorted(path.name for path in Path(run.dir).glob("m*")) == [
        "metrics.csv",
        "metrics.jsonl",
    ]
    assert not list(Path(finished({"x": 1}, sinks=[]).dir).glob("m*"))


@pytest.mark.parametrize("option", ["mode", "resume", "reinit", "resume_from"])
def test_a_word_that_wandb_lacks_is_refused(option):
    with pytest.raises(wandb.errors.UsageError, match=f"{option} .*'sometimes'"):
        wandb.init(**{option: "sometimes"})
    assert os.listdir() == []


def test_a_disabled_run_keeps_its_config_and_writes_nothing(monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    run = wandb.init(config={"lr": 0.1}, sinks=["csv"])
    wandb.log({"loss": 1.0, "picture": wandb.Image(np.eye(2))})
    assert (run.disabled, wandb.config.lr, wandb.summary["loss"]) == (True, 0.1, 1.0)
    wandb.finish()
    run.log({"loss": 2.0})
    assert os.listdir() == []


def test_reinit_returns_finishes_or_joins_the_open_run():
    first = wandb.init(name="first")
    assert wandb.init(name="other") is first is wandb.init(reinit=False)
    beside = wandb.init(name="beside", reinit="create_new")
    wandb.log({"x": 1})
    beside.log({"x": 2})
    assert wandb.init(name="next", reinit=True) is wandb.run is not first
    assert [list(steptally.read(run.dir)["x"].values) for run in (first, beside)] == [[1], [2]]
    assert steptally.read(beside.dir).status == "finished"
    with pytest.raises(wandb.UsageError, match="first is finished"):
        first.log({"x": 3})


def test_calls_before_init_say_so():
    for call in (wandb.log, wandb.config.update, wandb.summary.update, wandb.watch):
        with pytest.raises(wandb.Error, match=r"call wandb\.init\(\) first"):
            call({"x": 1})
    wandb.finish()
    assert finished(config=wandb.config).config.as_dict() == {}


# ---- Resuming ----


def test_an_id_resumes_its_run_wherever_it_was_moved():
    with wandb.init(name="n", config={"lr": 0.1, "opt": {"b": 2}}, tags=["t"]) as first:
        first.define_metric("loss", summary="min")
        for loss in (1.0, 3.0):
            first.log({"loss": loss, "epoch": 4})
        first.summary["best"] = 7
    moved = Path(first.dir).rename(Path(first.dir).with_name("moved"))
    finished(name="n")
    with wandb.init(id=first.id, resume="must", config={"more": 1}) as run:
        assert (run.resumed, run.step, run.dir, run.tags) == (True, 2, str(moved), ("t",))
        assert dict(run.config) == {"lr": 0.1, "opt": {"b": 2}, "more": 1}
        assert dict(run.summary) == {"loss": 3.0, "epoch": 4, "best": 7}
        run.define_metric("loss", summary="min")
        run.log({"loss": 2.0})
        assert run.summary["loss"]["min"] == 1.0
    assert series_in(moved)["loss"] == [(0, 1.0), (1, 3.0), (2, 2.0)]
    assert list(steptally.read(moved)["loss"].epochs) == [4, 4, 4]


def test_each_word_of_resume():
    assert not finished({"x": 1}, id="a", resume="allow").resumed
    assert finished(id="a", resume="allow").resumed
    assert not finished(name="a", resume="allow").resumed
    assert not finished(id="b", resume="never").resumed
    for id, word in ("a", "never"), ("c", "must"), (None, "must"):
        with pytest.raises(wandb.UsageError, match=f'resume is "{word}"'):
            wandb.init(id=id, resume=word)

    failed = wandb.init(resume=True)
    wandb.finish(exit_code=2)
    assert steptally.read(failed.dir).status == "failed"
    assert finished(resume="auto").dir == failed.dir != finished(resume="auto").dir


def test_resume_from_supersedes_the_later_steps():
    finished(*[{"x": value} for value in range(4)], id="a")
    run = finished({"x": 9}, resume_from="a?_step=1")
    assert series_in(run.dir) == {"x": [(0, 0), (1, 1), (2, 9)]}


def test_a_run_that_is_being_written_is_not_resumed(told):
    live = wandb.init(id="a")
    assert finished(id="a", resume="allow", reinit="create_new").dir != live.dir
    assert ["writes a new run instead" in each for each in told()] == [True]
    live.finish()
    assert finished(id="a", resume="must").dir == live.dir


# ---- Values ----


def test_tensors_are_taken_as_they_are_at_the_call():
    weight = torch.tensor(2.0, requires_grad=True)
    count, few = torch.tensor([3]), torch.tensor([1.0, 2.0], dtype=torch.bfloat16)
    picture = torch.ones(3, 2, 5)
    with wandb.init() as run:
        values = {"w": weight * 2, "n": count, "few": few, "many": weight * torch.arange(40)}
        run.log({**values, "each": [weight, count], "p": wandb.Image(picture)}, step=count)
        for tensor in count, few, picture:
            tensor.zero_()
    expected = {"w": 4.0, "n": 3, "few/0": 1.0, "few/1": 2.0, "each/0": 2.0, "each/1": 3}
    assert series_in(run.dir) == {name: [(3, value)] for name, value in expected.items()}
    history = steptally.read(run.dir)
    assert history.histograms["many"][0]["sum"] == 2 * sum(range(40))
    assert Image.open(io.BytesIO(history.media["p"][0]["data"])).getpixel((4, 1)) == (255,) * 3


def test_the_last_value_of_a_name_wins_whatever_its_kind():
    with wandb.init() as run:
        run.log({"a": math.nan, "b": [1, 2, 3], "c": "text", "d": 1, "e/f": 1}, step=0)
        run.log({"a": 1, "b": [4], "c": 2, "d": None, "e": {"f": 5}}, step=0)
    assert series_in(run.dir) == {"a": [(0, 1)], "b/0": [(0, 4)], "c": [(0, 2)], "e/f": [(0, 5)]}
    assert steptally.read(run.dir).media == {}


def test_other_values_become_media(tmp_path):
    Image.new("L", (2, 2)).save("file.png")
    pictures = [wandb.Image("file.png", caption=3), wandb.Image(Image.new("RGB", (1, 1)))]
    table = wandb.Table(["id", "photo"], [[1, pictures[0]]])
    table.add_computed_columns(lambda index, row: {"twice": 2 * row["id"]})
    values = {"words": ["a", 1], "frame": pd.DataFrame({"n": [1]}), "path": Path("a/b")}
    lists = {"fits": [0] * 1024, "long": [0] * 1025}
    history = steptally.read(finished({**values, **lists, "all": pictures, "t": table}).dir)
    media = history.media
    assert [media[name][0]["text"] for name in ("words", "path")] == ['["a", 1]', "a/b"]
    assert (len(history), media["long"][0]["text"]) == (1024, str([0] * 1025))
    assert media["frame"][0]["rows"] == [[1]]
    assert [each["caption"] for each in media["all"]] == ["3", None]
    assert media["t"][0]["rows"] == [[1, "t/photo, row 0", 2]]
    assert media["t/photo"][0]["data"] == (tmp_path / "file.png").read_bytes()


def test_a_row_is_nested_at_most_64_deep():
    row = 1
    for _ in range(64):
        row = {"a": row}
    with wandb.init() as run:
        with pytest.raises(ValueError, match="nested 64 deep"):
            run.log({"a": row})
        run.log(row)
    assert list(series_in(run.dir).values()) == [[(0, 1)]]


def test_a_histogram_counts_what_is_not_finite_apart():
    row = {"some": wandb.Histogram([1, 2, math.nan]), "none": wandb.Histogram([math.inf])}
    histograms = steptally.read(finished(row).dir).histograms
    assert [(histograms[n][0]["count"], histograms[n][0]["nonfinite"]) for n in row] == [
        (2, 1),
        (0, 1),
    ]


def test_a_value_that_cannot_be_kept_costs_only_itself(told):
    density = wandb.Histogram(np_histogram=([0.5], [0, 2]))
    bad = {"": 1, "complex": torch.tensor(1j), "density": density, "file": wandb.Image(b"GIF89a")}
    run = finished({"x": 1, **bad}, {"x": 2, **bad}, {"": 0, "x": 3})
    assert series_in(run.dir) == {"x": [(0, 1), (1, 2), (2, 3)]}
    assert sorted(each.split('"')[1] for each in told()) == sorted(bad)


def test_a_bad_call_is_refused_and_leaves_the_open_row():
    itself = {}
    itself["a"] = itself
    with wandb.init() as run:
        run.log({"x": 1}, step=2)
        for data, step in ([1], None), ({1: 1}, None), (itself, 3), ({"x": 2}, 3.5), ({}, 2**63):
            with pytest.raises((TypeError, ValueError), match=r"takes|itself|whole number"):
                run.log(data, step)
    assert series_in(run.dir) == {"x": [(2, 1)]}


def test_threads_lose_no_row():
    def log(name):
        for value in range(300):
            wandb.log({name: value})

    with wandb.init() as run:
        threads = [threading.Thread(target=log, args=[name]) for name in "ab"]
        for each in threads:
            each.start()
        for each in threads:
            each.join()
    assert sorted(step for each in series_in(run.dir).values() for step, _ in each) == [*range(600)]


# ---- Config, summary and axes ----


def test_a_config_comes_from_files_and_objects(monkeypatch):
    Inner = dataclasses.make_dataclass("Inner", ["depth"])
    Outer = dataclasses.make_dataclass("Outer", ["model", "values", "secret"])
    Path("config-defaults.yaml").write_text("epochs:\n  desc: How many\n  value: 3\n")
    Path("more.yaml").write_text("wandb_version: 1\nlr: {value: 0.5}\n")
    monkeypatch.setenv("WANDB_CONFIG_PATHS", "more.yaml")
    with wandb.init(config=Outer(Inner(2), 4, "x"), config_exclude_keys=["secret"]) as run:
        wandb.config.update(type("Plain", (), {"size": 8}))
        assert (wandb.config.model["depth"], wandb.config.values) == (2, 4)
        assert not hasattr(wandb.config, "absent")
        pickle.loads(pickle.dumps(wandb.config)).lr = copy.deepcopy(wandb.config).lr = 9
    expected = {"epochs": 3, "lr": 0.5, "model": {"depth": 2}, "values": 4, "size": 8}
    assert steptally.read(run.dir).config == {**run.config} == expected


def test_the_summary_changes_no_curve_and_no_step():
    with wandb.init() as run:
        run.define_metric("noise", summary="none")
        run.log({"loss": 2.0, "noise": 1, "gone": 1})
        run.summary.loss = 0.5
        assert series_in(run.dir)["summary/loss"] == [(0, 0.5)]
        del run.summary["gone"]
        assert dict(run.summary) == {"loss": 0.5, "_step": 0}
        run.log({"loss": 1.0}, step=1)
        run.summary["note"] = "good"
    assert series_in(run.dir)["loss"] == [(0, 2.0), (1, 1.0)]
    assert [
        (each["step"], each["text"]) for each in steptally.read(run.dir).media["summary/note"]
    ] == [(1, "good")]


def test_a_declared_summary_is_exact_over_a_resume(told):
    values = [0.1, 1e16, 3, -1e16, 0.7]
    finished(*[{"x": value} for value in values[:2]], id="a")
    with wandb.init(id="a", resume="must") as run:
        run.define_metric("*", summary="min,max,mean,first,last")
        assert run.summary["x"]["last"] == 1e16
        for value, odd in zip(values[2:], (1.0, math.nan, 2.0)):
            run.log({"x": value, "odd": odd, "text": "no number"})
    mean = float(sum(map(Fraction, values)) / 5)
    expected = {"min": -1e16, "max": 1e16, "mean": mean, "first": 0.1, "last": 0.7}
    assert dict(run.summary["x"]) == expected
    series = series_in(run.dir)
    assert {kind: series[f"summary/x/{kind}"][0][1] for kind in expected} == expected
    assert all(math.isnan(run.summary["odd"][kind]) for kind in ("min", "max", "mean"))
    assert (run.summary["odd/last"], run.summary["text"]) == (2.0, "no number")


def test_a_declared_summary_keeps_no_values():
    with wandb.init() as run:
        run.define_metric("x", summary="mean")
        run.log({"x": 0.5})
        tracemalloc.start()
        for step in range(1, 5000):
            run.log({"x": step + 0.5})
        kept, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert run.summary["x"]["mean"] == 2500
    assert kept < 5000 * 4


def test_a_step_metric_is_the_step_while_it_is_whole(told):
    with wandb.init() as run:
        run.define_metric("*", step_metric=run.define_metric("tokens"))
        run.define_metric("by_lr/*", step_metric="lr")
        run.log({"loss": 1, "by_lr/loss": 1}, commit=False)
        run.log({"tokens": 500, "lr": 0.25})
        run.log({"loss": 2, "by_lr/loss": 2, "lr": 1.0})
        with pytest.raises(wandb.Error, match="only at its end"):
            run.define_metric("*/loss")
        with pytest.raises(wandb.Error, match="no summary 'median'"):
            run.define_metric("loss", summary="median")
    series = series_in(run.dir)
    assert (series["loss"], series["by_lr/loss"]) == ([(500, 1), (500, 2)], [(0, 1), (1, 2)])
    assert ["--against lr" in each for each in told()] == [True]
    assert finished(id=run.id, resume="must").step == 2


# ---- watch ----


def test_watch_logs_after_every_so_many_backward_passes():
    model, other = torch.nn.Linear(3, 2), torch.nn.Linear(2, 1, bias=False)
    sums = []
    with wandb.init() as run:
        wandb.define_metric("*", step_metric="seen")
        wandb.watch(model, log="all", log_freq=2)
        wandb.watch(other, log_freq=3)
        torch.save(copy.deepcopy(model), "model.pt")
        for step in range(6):
            model.zero_grad()
            other(model(torch.full([3], step + 1.0))).sum().backward()
            sums.append(math.fsum(model.weight.grad.flatten().tolist()))
            wandb.log({"seen": 10 * step})
            if step == 3:
                wandb.unwatch(model)
    model(torch.ones(3)).sum().backward()
    histograms = steptally.read(run.dir).histograms
    names = [f"{of}/{name}" for of in ("gradients", "parameters") for name in ("weight", "bias")]
    assert {name: [each["step"] for each in found] for name, found in histograms.items()} == {
        **{name: [10, 30] for name in names},
        "gradients/graph_1.weight": [20, 50],
    }
    assert [each["sum"] for each in histograms["gradients/weight"]] == [sums[1], sums[3]]


# ---- What it lacks ----


def test_a_feature_that_is_lacking_says_so_once_and_takes_any_use(told):
    assert wandb.login(key="none")
    run = wandb.init(settings=wandb.Settings(start_method="fork"), sync_tensorboard=True)
    for _ in range(2):
        artifact = wandb.Artifact("model", type="model")
        artifact.add_file("model.pt")
        artifact.metadata["score"] = 1
        with artifact.new_file("notes.txt") as file:
            file.write("text")
        run.log_artifact(artifact, aliases=["best"]).wait()
        assert not os.path.exists(os.path.join(run.use_artifact("m:v0").download(), "model.pt"))
        assert isinstance(artifact, wandb.Artifact)
        assert list(wandb.Api().runs("team/project")) == []
        wandb.save("*.pt")
        wandb.alert(title="done", level=wandb.AlertLevel.WARN)
        wandb.agent(wandb.sweep({"method": "grid"}), function=pytest.fail)
        chart = wandb.plot.line(wandb.Table(["x", "y"]), "x", "y")
        wandb.log({"x": 1, "clips": [wandb.Video("a.mp4")], "chart": chart})
    wandb.finish()
    features = "login Settings init(sync_tensorboard=) Artifact log_artifact use_artifact Api save"
    assert [each.split()[3][:-1] for each in told()] == [
        *features.split(),
        *["alert", "sweep", "agent", "plot", "Video"],
    ]
    assert (steptally.read(run.dir).names, steptally.read(run.dir).media) == (["x"], {})
    assert not hasattr(wandb, "lgo")


def test_a_filter_does_not_make_that_the_end_of_the_job(capsys):
    class Callback(wandb.keras.WandbCallback):
        pass

    Callback(monitor="loss")
    assert "has no keras" in capsys.readouterr().err


# ---- Processes ----

ENDINGS = """
import multiprocessing, sys
sys.modules["wandb"] = None
import steptally.wandb as wandb

def job(name, ending):
    wandb.init(name=name, project="p")
    wandb.log({"x": 1}, step=5)
    exec(ending)

job("parent", "pass")
fork = multiprocessing.get_context("fork")
for target, arguments in (wandb.log, [{"x": 2}]), (job, ["child", "pass"]), (job, ["bad", "1 / 0"]):
    child = fork.Process(target=target, args=arguments)
    child.start()
    child.join()
assert not {"numpy", "torch"} & set(sys.modules)
exec(sys.argv[1])
"""


@pytest.mark.parametrize(
    ("ending", "code", "status"),
    [
        ("pass", 0, "finished"),
        ("sys.exit(0)", 0, "finished"),
        ("sys.exit(3)", 3, "failed"),
        ("raise KeyError", 1, "failed"),
        ("with wandb.run: raise KeyError", 1, "failed"),
    ],
)
def test_a_process_that_ends_without_finish_writes_its_open_row(ending, code, status):
    result = subprocess.run([sys.executable, "-c", ENDINGS, ending], capture_output=True, text=True)
    assert result.returncode == code, result.stderr
    assert result.stderr.count("forked process") == 1
    for name, expected in {"parent": status, "child": "finished", "bad": "failed"}.items():
        assert steptally.read(f"runs/p/{name}").status == expected
        assert series_in(f"runs/p/{name}") == {"x": [(5, 1)]}


def test_it_never_communicates_on_two_ranks():
    def job(rank):
        group = torch.distributed.group.WORLD
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
        folders = []
        if rank == 0:
            wandb.init(name="main")
            wandb.watch(model, log_freq=1)
        model(torch.tensor([1.0 + 2 * rank])).backward()
        before = group._get_sequence_number_for_group()
        if rank == 0:
            folders.append(wandb.run.dir)
            wandb.log({"x": 1})
            wandb.finish()
        folders.append(finished({"rank": rank}, name="each").dir)
        assert group._get_sequence_number_for_group() == before > 0
        return folders

    [main, first], [second] = run_on_ranks(2, job, preload=["steptally.lightning"])
    [histogram] = steptally.read(main).histograms["gradients/weight"]
    assert histogram["sum"] == (1 + 3) / 2
    assert [series_in(first), series_in(second)] == [{"rank": [(0, 0)]}, {"rank": [(0, 1)]}]


def test_an_offline_run_sends_nothing_to_wandb(monkeypatch, told):
    monkeypatch.setattr(sys, "executable", "/bin/false")  # So no SDK can start.
    run = finished({"x": 1}, project="p", mode="offline", sinks=["wandb", "csv"])
    assert [name for name in os.listdir(f"{run.dir}/.sinks") if "wandb" in name] == []
    assert Path(run.dir, "metrics.csv").exists()
    [message] = told()
    assert "sync DIR --to wandb" in message


def test_the_summary_lists_a_rows_fields_by_the_scripts_names():
    run = finished({"epoch": 2, "step": 7, "logged/x": 1})
    assert dict(run.summary) == {"epoch": 2, "step": 7, "logged/x": 1, "_step": 0}


def test_the_long_ways_to_an_id_and_to_the_runs_class_work(told):
    id = wandb.sdk.lib.runid.generate_id()
    finished({"x": 1}, id=id)
    run = wandb.init(id=id, resume="must")
    assert isinstance(run, wandb.sdk.wandb_run.Run) and run.resumed and not told()
    assert issubclass(wandb.errors.AuthenticationError, wandb.errors.CommError)
    wandb.util.get_module("pandas")
    assert "has no util" in told()[0]


@pytest.mark.parametrize(("own", "kept"), [(True, {}), ({"entity": "unused", "k": 1}, {"k": 1})])
def test_a_setting_called_wandb_leaves_the_labels(own, kept):
    early = finished(entity="team", config={"wandb": own})
    with wandb.init(entity="team") as late:
        late.config.update({"wandb": own})
    for run in early, late:
        assert steptally.read(run.dir).config == {"wandb": {"entity": "team", **kept}}
        assert run.config.wandb == own
    assert steptally.read(finished(config={"wandb": own}).dir).config == {"wandb": own}
