"""Python objects as sinks: the user's own, broken and slow ones, and Lightning's loggers."""

import gc
import os
import subprocess
import sys
import threading
import time
import weakref

import pytest

import steptally
from support.ranks import run_on_ranks


class Plain:
    def __init__(self):
        self.rows = []

    def log_metrics(self, metrics, step):
        self.rows.append((step, metrics))

    @property
    def steps(self):
        return [step for step, _ in self.rows]


class Full(Plain):
    def log_hyperparams(self, params):
        self.rows.append(("config", params))

    def save(self):
        self.rows.append(("save", None))

    def finalize(self, status):
        self.rows.append(("finalize", status))


@pytest.fixture(params=["folder", "memory"])
def folder(request, tmp_path):
    return tmp_path if request.param == "folder" else None


def train(run, steps):
    for _ in range(steps):
        run.log("x", run.step)
        run.commit()


def test_an_object_gets_config_rows_save_and_finalize_in_order(folder):
    sink, config = Full(), {"optim": {"lr": 0.1, "betas": [1, 2]}, "a/b": None}
    with steptally.Run(folder, sinks=[sink], config=config) as run:
        run.log_dict({"loss": 0.5, "step": float(2**32 + 1)})
        run.log("n", 2**53 + 1, reduce="sum")
        run.log("hidden", 1, logger=False)
        run.end_epoch()
        run.log("loss", 0.25)
    assert sink.steps[-2:] == ["save", "finalize"]
    calls = [row for row in sink.rows if row[0] != "save"]
    assert calls == [
        ("config", config),
        (2**32 + 1, {"loss": 0.5, "n": 2**53 + 1, "epoch": 0}),
        (2**32 + 2, {"loss": 0.25, "epoch": 1}),
        ("finalize", "success"),
    ]
    assert type(calls[1][0]) is int


def test_a_failed_job_is_finalized_as_failed(folder):
    sink = Full()
    with pytest.raises(KeyError), steptally.Run(folder, sinks=sink):
        raise KeyError
    assert sink.rows == [("finalize", "failed")]


def test_an_object_gets_this_process_s_rows_whether_or_not_they_are_superseded(tmp_path):
    with steptally.Run(tmp_path) as run:
        train(run, 3)
    sink = Plain()
    with steptally.Run(tmp_path, sinks=sink) as run:
        train(run, 2)
        run.rewind(1)
        train(run, 1)
    assert sink.steps == [3, 4, 1]


def test_calls_come_from_one_other_thread_whose_local_data_lasts(folder):
    local, counts = threading.local(), []

    class Counting:
        def log_metrics(self, metrics, step):
            local.count = getattr(local, "count", 0) + 1
            counts.append(local.count)

    with steptally.Run(folder, sinks=Counting()) as run:
        for count in (1, 2):
            train(run, 1)
            while len(counts) < count:
                time.sleep(0.01)
    assert counts == [1, 2]
    assert not hasattr(local, "count")


def test_a_blocked_object_holds_up_neither_the_loop_nor_a_flush(folder):
    entered, gate = threading.Event(), threading.Event()

    class Blocked(Plain):
        def log_metrics(self, metrics, step):
            entered.set()
            gate.wait()
            super().log_metrics(metrics, step)

    sink = Blocked()
    with steptally.Run(folder, sinks=sink) as run:
        train(run, 1)
        entered.wait()
        train(run, 4999)
        run.flush()
        assert not sink.rows
        gate.set()
    assert sink.rows == [(step, {"x": step, "epoch": 0}) for step in range(5000)]


def test_an_object_that_fails_for_a_while_warns_once_and_gets_each_row_once(folder):
    failures = {0: 4, 1500: 1, 2999: 2}

    class Flaky(Plain):
        def log_metrics(self, metrics, step):
            if failures.get(step):
                failures[step] -= 1
                raise ConnectionError("no route")
            super().log_metrics(metrics, step)

    sink = Flaky()
    with pytest.warns(steptally.Warning) as caught, steptally.Run(folder, sinks=sink) as run:
        train(run, 3000)
    assert sink.steps == list(range(3000))
    (warning,) = caught
    assert '"Flaky"' in str(warning.message)
    assert "log_metrics raised ConnectionError: no route" in str(warning.message)


def test_rows_that_an_object_refuses_are_counted_and_hold_nothing_back(folder):
    class Picky(Plain):
        def log_hyperparams(self, params):
            raise RuntimeError("params are write-once")

        def log_metrics(self, metrics, step):
            if step % 2:
                raise ValueError("odd")
            super().log_metrics(metrics, step)

    sink = Picky()
    with (
        pytest.warns(steptally.Warning) as caught,
        steptally.Run(folder, sinks=sink, config={"a": 1}) as run,
    ):
        train(run, 100)
    assert sink.steps == list(range(0, 100, 2))
    assert len(caught) == 2
    assert "refused 50 of the run's rows" in str(caught[1].message)


def test_a_slow_object_is_waited_for_as_long_as_it_moves(folder, monkeypatch):
    monkeypatch.setenv("_STEPTALLY_WAIT_SCALE", "0.05")

    class Slow(Plain):
        def log_metrics(self, metrics, step):
            time.sleep(0.02)
            super().log_metrics(metrics, step)

    sink = Slow()
    with steptally.Run(folder, sinks=sink) as run:
        train(run, 90)
    assert sink.steps == list(range(90))


def test_a_closed_or_refused_run_lets_go_of_its_objects(folder):
    sink = Plain()
    with steptally.Run(folder, sinks=sink) as run:
        train(run, 1)
    with pytest.raises(ValueError):
        steptally.Run(folder, sinks=[sink, "unknown"])
    with pytest.raises(TypeError):
        steptally.Run(folder, sinks=[sink, 3])
    reference = weakref.ref(sink)
    del sink
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("print('row', step)", "row 0\nfinished\n"),
        ("time.sleep(1000)", ""),
        ("while True: pass", ""),
        ("while True: time.sleep(0.001)", ""),
        ("raise OSError('down')", ""),
        ("sys.exit(3)", ""),
    ],
)
def test_a_job_that_never_closes_its_run_exits_whatever_the_object_does(body, expected):
    job = f"""if True:
        import sys, time, steptally
        class Sink:
            def log_metrics(self, metrics, step):
                {body}
            def finalize(self, status):
                print(status)
        run = steptally.Run(sinks=Sink())
        run.log("x", 1)
        run.commit()
    """
    environment = os.environ | {"_STEPTALLY_WAIT_SCALE": "1" if expected else "0.01"}
    done = subprocess.run(
        [sys.executable, "-c", job], capture_output=True, text=True, env=environment, timeout=60
    )
    assert (done.returncode, done.stdout) == (0, expected), done.stderr
    assert ("is left behind" in done.stderr) == (not expected)


def test_lightning_s_loggers_work_as_they_are(tmp_path):
    import pandas as pd
    import yaml
    from pytorch_lightning.loggers import CSVLogger, TensorBoardLogger

    from support import sink_files

    table, board = CSVLogger(tmp_path, name="table"), TensorBoardLogger(tmp_path, name="board")
    with steptally.Run(sinks=[table, board], config={"optim": {"lr": 0.5}}) as run:
        train(run, 3)
        run.end_epoch()
        run.log("late", 7)
        run.commit(2**24 + 1)

    frame = pd.read_csv(f"{table.log_dir}/metrics.csv").fillna(-1)
    assert frame.to_dict("list") == {
        "step": [0, 1, 2, 2**24 + 1],
        "epoch": [0, 0, 0, 1],
        "x": [0, 1, 2, -1],
        "late": [-1, -1, -1, 7],
    }
    series = sink_files.tensorboard_series(board.log_dir)
    assert (series["x"], series["late"]) == ([(0, 0), (1, 1), (2, 2)], [(2**24 + 1, 7)])
    for logger in (table, board):
        with open(f"{logger.log_dir}/hparams.yaml") as file:
            assert yaml.safe_load(file) == {"optim": {"lr": 0.5}}


def open_on_writer_rank_1(rank, folder):
    from lightning_fabric.loggers import CSVLogger

    try:
        steptally.Run(sinks=CSVLogger(folder), writer_rank=1)
    except (ValueError, steptally.Error) as error:
        refusal = str(error)
    sink = Plain()
    with steptally.Run(sinks=sink, writer_rank=1) as run:
        run.log("x", rank)
    return refusal, sink.rows


def test_only_the_writer_feeds_objects_and_lightning_s_need_global_rank_0(tmp_path):
    (first, unfed), (second, fed) = run_on_ranks(2, open_on_writer_rank_1, tmp_path)
    assert "CSVLogger" in first and "only on global rank 0" in first
    assert "only on global rank 0" in second
    assert (unfed, fed) == ([], [(0, {"x": 0.5, "epoch": 0})])
