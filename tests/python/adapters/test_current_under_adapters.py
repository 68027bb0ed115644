"""Under each adapter, steptally.log goes to that adapter's run."""

import gc

import pytest
import torch
from ignite.engine import Engine as IgniteEngine

import steptally
import steptally.ignite
from steptally.lightning import Engine, Logger
from support.lightning import QUIET, Model, batches, make_trainer
from support.trainer import Job, series

pytestmark = pytest.mark.filterwarnings(QUIET)


@pytest.fixture
def outer():
    """A run of the user's own, which the adapter's hides while it is at work."""
    with steptally.Run() as run:
        yield run
        assert steptally.current() is run
    assert not run.logged_metrics


@pytest.mark.parametrize("has_engine", [True, False])
def test_under_lightning(tmp_path, outer, has_engine):
    engine, logger = Engine() if has_engine else None, Logger(tmp_path, sinks=())
    log = torch.compile(lambda x: steptally.log("deep", 2 * x), backend="aot_eager")

    def step(model, index):
        assert steptally.current() is (engine.run if engine else logger.experiment)
        log(torch.tensor(index))
        model.log("loss", 1.0)

    make_trainer(engine, logger=logger).fit(Model(training_step=step), batches(1, 1, 1))
    assert list(steptally.read(logger.log_dir)["deep"].values) == [0, 2, 4]


def test_under_trainer_from_the_first_batch_of_an_evaluation(tmp_path, outer):
    job = Job(tmp_path, max_steps=2, also=lambda _: steptally.log("deep", 1, reduce="sum"))
    other = Job(tmp_path / "other")
    assert steptally.current() is outer
    job.train()
    assert sum(value for _, value in series(tmp_path, "deep")) == len(job.batches)
    for each in (job, other):
        each.batches.clear()
        each.also = job.also
        assert each.evaluate()["eval_deep"] == len(each.batches)


def test_a_trainer_that_raised_hides_no_run_once_it_is_gone(tmp_path, outer):
    with pytest.raises(ZeroDivisionError):
        Job(tmp_path, also=lambda _: 1 / 0).train()
    gc.collect()
    assert steptally.current() is outer


def test_under_ignite(outer):
    with steptally.ignite.Logger() as logger:
        IgniteEngine(lambda _, batch: steptally.log("deep", batch)).run([1, 2])
    assert logger.run.logged_metrics == {"deep": 1.5}
