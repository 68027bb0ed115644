"""Quantiles and a model's histograms reach the record of Lightning, Trainer and Ignite."""

import pytest
import torch
from ignite.engine import Engine as IgniteEngine
from ignite.engine import Events

import steptally
import steptally.ignite
from steptally.lightning import Engine, Logger
from support.distributions import assert_is_histogram_of
from support.lightning import QUIET, Model, batches, make_trainer
from support.trainer import Job

pytestmark = pytest.mark.filterwarnings(QUIET)
LAYER = torch.nn.Linear(3, 2)


def log(run):
    run.log_samples("x", range(1, 101), reduce=("p7", "p99"))
    run.log_histograms(LAYER, of="parameters")


def assert_recorded(folder, calls):
    history = steptally.read(folder)
    assert (list(history["x/p7"].values), list(history["x/p99"].values)) == ([7], [99])
    weights = LAYER.weight.flatten().tolist()
    assert_is_histogram_of(*history.histograms["parameters/weight"], weights * calls)
    return history


def test_lightning(tmp_path):
    engine = Engine()

    def step(model, index):
        log(engine.run)
        model.log("steps", index, reduce_fx="histogram")

    def evaluate(model, index):
        model.log("val", index + 5, reduce_fx="histogram")
        model.log("tail", index + 5, reduce_fx="p60")

    logger = Logger(tmp_path, "", "run", sinks=())
    trainer = make_trainer(engine, logger=logger, log_every_n_steps=2)
    trainer.fit(
        Model(training_step=step, validation_step=evaluate), batches(1, 1), batches(1, 1, 1)
    )
    history = assert_recorded(tmp_path / "run", 2)
    assert_is_histogram_of(*history.histograms["steps"], [0, 1])
    assert_is_histogram_of(*history.histograms["val"], [5, 6, 7])
    assert trainer.callback_metrics["tail"] == 6


def test_trainer(tmp_path):
    options = {"max_steps": 2, "gradient_accumulation_steps": 1}
    Job(tmp_path, **options, also=lambda job: log(job.callback.run)).train()
    assert_recorded(tmp_path / "run", 2)


def test_ignite(tmp_path):
    with steptally.ignite.Logger(tmp_path, sinks=()) as logger:
        trainer = IgniteEngine(lambda *_: log(logger.run) or 1.0)
        logger.attach_output_handler(
            trainer, Events.ITERATION_COMPLETED, tag="train", output_transform=lambda loss: loss
        )
        trainer.run([0])
    assert_recorded(tmp_path, 1)
