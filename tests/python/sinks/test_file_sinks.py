"""What all file sinks do alike, read back by Python's csv and json and TensorBoard's readers."""

import math
import os
import random
import signal
import subprocess
import sys
import time
from functools import partial

import pytest

import steptally
from support import sink_files

ALL = ["tensorboard", "csv", "jsonl"]
READERS = {"csv": sink_files.csv_series, "jsonl": sink_files.jsonl_series} | {
    reader.__name__: partial(sink_files.tensorboard_series, reader_class=reader)
    for reader in sink_files.TENSORBOARD_READERS
}
each_reader = pytest.mark.parametrize("read", READERS.values(), ids=READERS)


@each_reader
def test_every_point_is_read_back(tmp_path, read):
    expected = {"loss": [], "sparse": [], "mean": []}
    with steptally.Run(tmp_path, sinks=ALL, config={"lr": 0.5}) as run:
        for step in range(1200):
            run.log("loss", step / 8)
            run.log("mean", step, on_step=False, on_epoch=True)
            expected["loss"].append((step, step / 8))
            if step % 7 == 6:
                run.log("sparse", -step, reduce="sum")
                expected["sparse"].append((step, -step))
            run.commit()
            if step % 400 == 399:
                run.end_epoch()
                expected["mean"].append((step, step - 199.5))
    assert read(tmp_path) == expected


@each_reader
def test_large_steps_and_values_that_are_not_finite_arrive(tmp_path, read):
    steps = [-5, 0, 2**24 + 1, 2**32 + 1, 2**53 + 1, 2**63 - 2]
    values = [0.0, math.inf, -math.inf, math.nan, 2.0**-149, -1.5]
    with pytest.warns(steptally.Warning), steptally.Run(tmp_path, sinks=ALL) as run:
        for step, value in zip(steps, values):
            run.log("x", value)
            run.log("step", float(step) if abs(step) < 2**53 else step)
            run.commit()
    assert repr(read(tmp_path)) == repr({"x": list(zip(steps, values))})


@each_reader
def test_any_name_is_kept(tmp_path, read):
    names = ['say "hi"', "a,b", "a;b", "two\nlines", "cr\r\nlf", "tab\tbed", " padded ", "损失/🙂"]
    names += ["back\\slash", "\x1b[31m", "para\u2029graph", "'quoted'", "<b>", "x" * 4000]
    for step, name in enumerate(names):
        with steptally.Run(tmp_path, sinks=ALL) as run:
            run.log(name, step)
            run.commit()
    assert read(tmp_path) == {name: [(step, step)] for step, name in enumerate(names)}


@each_reader
def test_a_job_resumed_from_a_checkpoint_equals_one_that_ran_through(tmp_path, read):
    def train(run, end):
        while run.step < end:
            run.log("loss", 1 / (run.step + 3), weight=run.step % 3 + 1, on_epoch=True)
            run.commit()
            if run.step % 10 == 0:
                run.end_epoch()

    with steptally.Run(tmp_path / "through", sinks=ALL) as run:
        train(run, 40)
    with steptally.Run(tmp_path / "resumed", sinks=ALL) as run:
        train(run, 15)
        checkpoint = run.state_dict()
        run.log("only after the checkpoint", 1)
        train(run, 55)
    with steptally.Run(tmp_path / "resumed", sinks=ALL) as run:
        run.load_state_dict(checkpoint)
        train(run, 40)
    assert len(read(tmp_path / "through")["loss_epoch"]) == 4
    assert read(tmp_path / "resumed") == read(tmp_path / "through")


@each_reader
def test_superseded_rows_come_back_with_the_state_that_held_them(tmp_path, read):
    with steptally.Run(tmp_path, sinks=ALL) as run:
        for step in range(6):
            run.log("x", step)
            run.commit()
        state = run.state_dict()
        run.rewind(2)
        run.log("x", -1)
        run.commit()
        run.flush()
        assert read(tmp_path) == {"x": [(0, 0), (1, 1), (2, -1)]}
        run.load_state_dict(state)
    assert read(tmp_path) == {"x": [(step, step) for step in range(6)]}


def test_files_appear_without_a_flush_in_the_folder_as_it_was_at_opening(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with steptally.Run("run", sinks=["jsonl"]) as run:
        os.chdir("run")
        run.log("x", 1)
        run.commit()
        path = tmp_path / "run" / "metrics.jsonl"
        while not (path.exists() and path.read_text()):
            time.sleep(0.02)
        assert sink_files.jsonl_series(path.parent) == {"x": [(0, 1)]}


@pytest.mark.parametrize("sink", ["csv", "jsonl"])
def test_a_file_from_another_tool_is_moved_aside(tmp_path, sink):
    (tmp_path / f"metrics.{sink}").write_text("precious")
    (tmp_path / f"metrics.{sink}.old1").write_text("older")
    with pytest.warns(steptally.Warning, match="old2"), steptally.Run(tmp_path, sinks=sink) as run:
        run.log("x", 1)
    assert (tmp_path / f"metrics.{sink}.old1").read_text() == "older"
    assert (tmp_path / f"metrics.{sink}.old2").read_text() == "precious"
    assert READERS[sink](tmp_path) == {"x": [(0, 1)]}


def test_a_file_that_cannot_be_written_warns_once_and_catches_up(tmp_path):
    (tmp_path / "metrics.csv").mkdir()
    with pytest.warns(steptally.Warning) as caught, steptally.Run(tmp_path, sinks=ALL) as run:
        for step in range(5):
            run.log("x", step)
            run.commit()
            run.flush()
        assert len(sink_files.jsonl_rows(tmp_path)) == 5
        (tmp_path / "metrics.csv").rmdir()
    assert len(caught) == 1
    assert "metrics.csv" in str(caught[0].message)
    assert sink_files.csv_series(tmp_path) == {"x": [(step, step) for step in range(5)]}


def test_a_file_size_limit_leaves_whole_rows_and_the_next_opening_the_rest(tmp_path):
    job = """if True:
        import resource, sys, steptally
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
        with steptally.Run(sys.argv[1], sinks="jsonl") as run:
            for step in range(200):
                run.log("x" * 1000, step)
                run.commit()
                run.flush()
    """
    done = subprocess.run([sys.executable, "-c", job, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0
    assert "File too large" in done.stderr and "steptally sync" in done.stderr
    assert 80 < len(sink_files.jsonl_rows(tmp_path)) < 100
    steptally.Run(tmp_path, sinks="jsonl").close()
    assert sink_files.jsonl_series(tmp_path) == {"x" * 1000: [(n, n) for n in range(200)]}


@pytest.mark.parametrize(
    ("sinks", "kind", "words"),
    [
        (["comet"], ValueError, 'no sink "comet"; use "tensorboard"'),
        (["mlfow:http://me:secret@host"], ValueError, r'no sink "mlfow:\.\.\.";'),
        (["csv", "csv"], ValueError, "twice"),
        (["csv\0"], ValueError, "NUL"),
        ([3], TypeError, "log_metrics"),
        (b"csv", TypeError, "not bytes"),
        ([dict], TypeError, "instance"),
    ],
)
def test_a_bad_sink_is_refused_before_the_folder_is_made(tmp_path, sinks, kind, words):
    with pytest.raises(kind, match=words):
        steptally.Run(tmp_path / "run", sinks=sinks)
    assert not (tmp_path / "run").exists()


def test_a_file_sink_needs_a_folder():
    with pytest.raises(ValueError, match="folder"):
        steptally.Run(sinks=["csv"])


# Flushing keeps the sinks' threads at work, so that most kills land in the middle of it.
DOOMED_JOB = """if True:
    import os, sys, steptally
    run = steptally.Run(sys.argv[1], sinks=["tensorboard", "csv", "jsonl"])
    while True:
        step = run.step
        run.log("x", step)
        run.log(f"column {step // 4}", step)
        run.commit()
        os.write(1, b"%d\\n" % step)
        if step % 2:
            run.flush()
"""


def kill_job(folder, delay):
    """The last step whose commit returned."""
    command = [sys.executable, "-W", "ignore", "-c", DOOMED_JOB, folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as job:
        first = job.stdout.readline()
        time.sleep(delay)
        job.kill()
        steps = (first + job.stdout.read()).split()
    assert job.returncode == -signal.SIGKILL
    return int(steps[-1])


def test_each_point_is_there_once_after_200_kills_while_the_csv_gains_columns(tmp_path):
    chance = random.Random(9)
    for kill in range(200):
        folder = tmp_path / str(kill // 8)
        committed = kill_job(folder, chance.uniform(0, 0.025))
        if (folder / "metrics.csv").exists():
            header, *lines = sink_files.csv_lines(folder)
            assert all(len(line) == len(header) for line in lines[:-1])
        if kill % 8 != 7 and chance.random() < 0.5:
            continue  # The next job meets what this kill left.
        with steptally.Run(folder, sinks=ALL) as run:
            assert run.step > committed
        expected = {"x": [(step, step) for step in range(run.step)]}
        for step in range(run.step):
            expected.setdefault(f"column {step // 4}", []).append((step, step))
        for reader in ("csv", "jsonl", "ScriptReader"):
            assert READERS[reader](folder) == expected, (kill, reader)
