"""The demo, the C trainer and the language models, run as a user would run them."""

import math
import runpy
import subprocess
import sys

import numpy as np
import pytest

import steptally
from support import program, sink_files
from support.paths import NATIVE, ROOT
from support.ranks import Died, Ranks, free_port, run_on_ranks
from support.reading import series_in


def as_float32(series):
    return {name: [(s, float(np.float32(v))) for s, v in points] for name, points in series.items()}


def test_the_demo_counts_each_image_once_and_ends_with_its_results(tmp_path):
    command = [sys.executable, ROOT / "examples/digits.py", "--epochs", "3"]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    [folder] = (tmp_path / "runs/digits").iterdir()
    series = series_in(folder)
    assert series["samples"][-1][1] == 3 * (1797 - 361)
    assert series["val/accuracy"] == [(step, count / 361) for step, count in series["val/correct"]]
    assert series["val/accuracy"][-1][1] > 0.8
    assert sink_files.csv_series(folder) == series
    assert sink_files.tensorboard_series(folder) == as_float32(series)
    assert "val/accuracy" in output
    assert "tensorboard --logdir runs/digits" in output
    program_path, *arguments = output.splitlines()[-1].split()
    assert (tmp_path / program_path).is_file()
    assert arguments == ["serve", "runs/digits"]


def test_the_c_trainer_fits_its_line(tmp_path):
    subprocess.run([NATIVE / "examples/trainer", tmp_path], check=True)
    series = sink_files.csv_series(tmp_path)
    assert series["samples"] == [(step, 16 * (step + 1)) for step in range(500)]
    assert series["slope"][-1][1] == pytest.approx(3, abs=0.02)
    first_epoch = [value for _, value in series["loss_step"][:100]]
    assert series["loss_epoch"][0] == (99, pytest.approx(math.fsum(first_epoch) / 100, rel=1e-15))


def test_the_gpt_loop_killed_and_resumed_equals_one_that_ran_through(tmp_path):
    def train(name, *arguments):
        launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
        script = [f"--master-port={free_port()}", ROOT / "examples/gpt.py", tmp_path / name]
        return subprocess.run([sys.executable, *launcher, *script, *arguments]).returncode

    assert train("through") == 0
    assert train("killed", "--kill-at", "27") != 0
    assert series_in(tmp_path / "killed")["loss_step"][-1][0] in (25, 26)
    assert train("killed") == 0

    program.call("compare", "--exact", tmp_path / "through", tmp_path / "killed")
    through = series_in(tmp_path / "through")
    assert [step for step, _ in through["perplexity_epoch"]] == [24, 49]
    assert through["loss_epoch"][1][1] < through["loss_epoch"][0][1]
    assert sink_files.csv_series(tmp_path / "killed") == through
    for reader in sink_files.TENSORBOARD_READERS:
        assert sink_files.tensorboard_series(tmp_path / "killed", reader) == as_float32(through)


def test_the_experts_show_their_slow_rank_and_their_rollback_and_resume_on_three(tmp_path):
    def train(rank, *troubles):
        import torch

        torch.set_num_threads(1)  # As under torchrun.
        sys.argv = ["experts.py", str(tmp_path), *troubles]
        runpy.run_path(str(ROOT / "examples/experts.py"), run_name="__main__")

    slow_imports = [
        "torch.distributed.checkpoint.state_dict",
        "torch.distributed.fsdp",
        "torch._dynamo",
    ]
    with Ranks(2, preload=slow_imports, init=False) as ranks:
        ranks.start(train, "--slow-rank=1", "--diverge-at=23", "--kill-at=35")
        assert [ranks.outcome(rank) for rank in range(2)] == [Died, Died]
    found = program.call_json("check", tmp_path, "-m", "time/data", status=1)["problems"]
    assert [one["rank"] for one in found if one["kind"] == "straggler"] == [1]
    before = series_in(tmp_path)
    run_on_ranks(3, train, preload=slow_imports, init=False)

    series = series_in(tmp_path)
    assert series["lr"] == [(step, 0.02) for step in range(40)]
    assert series["tokens"][:35] == before["tokens"]
    loads = [[count for _, count in series[f"tokens_per_expert/{n}"]] for n in range(4)]
    assert series["tokens"] == list(enumerate(np.sum(loads, axis=0).cumsum()))
    assert series["loss"][30][1] == pytest.approx(before["loss"][30][1], rel=1e-3)

    hidden = steptally.read(tmp_path, superseded=True)
    assert max(hidden["lr"].values) == 1
    assert max(hidden["loss"].values) > 9
    history = steptally.read(tmp_path)
    assert [each["count"] for each in history.histograms["gradients/head.weight"]] == [24 * 128] * 4
    assert history.media["sample"][-1]["text"].startswith(("the lazy dog", "the quick brown"))
