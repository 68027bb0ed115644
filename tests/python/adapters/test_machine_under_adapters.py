"""Timers, vectors, spreads and the machine, under each adapter."""

import time

import pytest
from ignite.engine import Engine as IgniteEngine

import steptally
import steptally.ignite
from steptally.lightning import Engine, Logger
from support.lightning import QUIET, Model, batches, make_trainer
from support.trainer import Job, on_ranks

pytestmark = pytest.mark.filterwarnings(QUIET)


def work_for(run):
    """It is decorated before any window is open."""

    @run.timer("work")
    def work():
        time.sleep(0.01)
        run.log_vector("load", [3, 4], reduce="max")
        run.log("length", 7, across="spread")
        run.log("own", 8, across="each")
        run.log_system()

    return work


def assert_has_all(folder):
    history = steptally.read(folder)
    row = {name: history[name].values[-1] for name in history.names}
    assert [row[name] for name in ("load/1", "length/max", "own/rank0")] == [4, 7, 8]
    assert row["time/work"] >= 0.01
    assert 0 < row["system/memory_percent"] <= 100


def test_under_lightning(tmp_path):
    engine, logger = Engine(), Logger(tmp_path, sinks=())
    work = work_for(engine.run)
    make_trainer(engine, logger=logger).fit(Model(training_step=lambda *_: work()), batches(1, 1))
    assert_has_all(logger.log_dir)


def test_under_trainer_on_two_ranks(tmp_path):
    def train(rank):
        job = Job(tmp_path, max_steps=2, also=lambda _: work())
        work = work_for(job.callback.run)
        work()  # Before the ranks have connected.
        job.train()

    on_ranks(2, train)
    assert_has_all(tmp_path / "run")
    assert {"own/rank1", "time/work/max_rank"} <= set(steptally.read(tmp_path / "run").names)


def test_under_ignite(tmp_path):
    with steptally.ignite.Logger(tmp_path) as logger:
        work = work_for(logger.run)
        IgniteEngine(lambda *_: work()).run([1, 2])
    assert_has_all(tmp_path)
