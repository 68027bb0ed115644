"""steptally.ignite on real Ignite, beside Ignite's own TensorboardLogger."""

import runpy
import sys
from collections import namedtuple
from contextlib import suppress
from fractions import Fraction

import numpy as np
import pytest
import torch
from ignite.engine import Engine, Events
from ignite.handlers import Checkpoint, TensorboardLogger, tensorboard_logger
from ignite.metrics import Accuracy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import steptally
from steptally.ignite import Logger, OptimizerParamsHandler, OutputHandler, global_step_from_engine
from support.device import current_stream, on_device, traffic, waits
from support.paths import ROOT
from support.ranks import Ranks, run_on_ranks

PRELOAD = ["ignite.handlers", "ignite.metrics", "torch._dynamo", "torch.utils.tensorboard"]


@pytest.fixture(scope="module")
def ranks():
    with Ranks(2, preload=PRELOAD) as ranks:
        yield ranks


def in_tensorboard(folder):
    events = EventAccumulator(str(folder)).Reload()
    tags = set(events.Tags()["scalars"]) - {"epoch"}
    return {tag: [(point.step, point.value) for point in events.Scalars(tag)] for tag in tags}


def train(logger, rank=0):
    """Uses every argument of both handlers, and every shape of value that Ignite logs."""
    groups = [{"params": [torch.zeros(1)], "lr": lr} for lr in (0.5, 0.125)]
    optimizer = torch.optim.SGD(groups, momentum=0.75)

    def step(engine, batch):
        optimizer.param_groups[0]["lr"] /= 2
        engine.state.alpha = batch / 4
        loss = engine.state.iteration + 8 * rank
        pair = namedtuple("Pair", "left right")(loss, [np.float32(loss), True])
        return {"loss": torch.tensor(loss / 2), "parts": {"v": torch.ones(2) * loss, "pair": pair}}

    trainer = Engine(step)
    evaluator = Engine(lambda _, batch: (torch.tensor([1, rank]), torch.tensor([1, batch])))
    Accuracy().attach(evaluator, "accuracy")
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: evaluator.run([0, 0, 1]))
    with logger:
        attach, both = logger.attach_output_handler, Events.STARTED | Events.EPOCH_COMPLETED
        attach(trainer, Events.ITERATION_COMPLETED(every=2), "train", None, lambda output: output)
        attach(trainer, Events.EPOCH_COMPLETED, tag="bare", output_transform=lambda o: o["loss"])
        attach(trainer, Events.ITERATION_COMPLETED, tag="state", state_attributes=["alpha"])
        attach(evaluator, Events.COMPLETED, "val", "all", None, global_step_from_engine(trainer))
        attach(evaluator, Events.EPOCH_COMPLETED, tag="named", metric_names=["accuracy"])
        attach(trainer, Events.COMPLETED, tag="removed", state_attributes=["alpha"]).remove()
        logger.attach_opt_params_handler(trainer, Events.ITERATION_STARTED, optimizer)
        logger.attach_opt_params_handler(trainer, both, optimizer, "momentum", tag="sgd")
        trainer.run(range(3), max_epochs=2)


def test_tensorboard_shows_what_ignites_own_logger_shows(tmp_path):
    train(Logger(tmp_path / "ours"))
    train(TensorboardLogger(tmp_path / "theirs"))
    expected = in_tensorboard(tmp_path / "theirs")
    assert len(expected) == 14
    assert in_tensorboard(tmp_path / "ours") == expected
    history = steptally.read(tmp_path / "ours")
    assert list(history["train/loss"].epochs) == [0, 1, 1]
    assert list(history["val/accuracy"].epochs) == [0, 1]


def test_two_ranks_show_the_mean_of_what_ignites_logger_shows_on_each(ranks, tmp_path):
    def work(rank):
        train(Logger(tmp_path / "ours"), rank)
        train(TensorboardLogger(tmp_path / f"theirs{rank}"), rank)

    ranks.run(work)
    first, second = (in_tensorboard(tmp_path / f"theirs{rank}") for rank in range(2))
    assert first["train/loss"] != second["train/loss"]
    assert in_tensorboard(tmp_path / "ours") == {
        tag: [(step, (a + b) / 2) for (step, a), (_, b) in zip(first[tag], second[tag])]
        for tag in first
    }


def log_outputs(logger, outputs, **options):
    engine = Engine(lambda _, output: output)
    handler = OutputHandler("t", output_transform=lambda output: output, **options)
    logger.attach(engine, handler, Events.ITERATION_COMPLETED)
    engine.run(outputs)
    return logger.run.logged_metrics


def test_ranks_may_differ_in_weight_and_in_names(ranks):
    def work(rank):
        with Logger() as logger:
            outputs = [{"loss": rank, f"only{rank}": 5}]
            return log_outputs(logger, outputs, weight_transform=lambda _: 3 + rank)

    expected = {"t/loss": float(Fraction(4, 7)), "t/only0": 5, "t/only1": 5}
    assert ranks.run(work) == [expected] * 2


def test_a_rank_that_fails_does_not_wait_for_the_others(ranks, tmp_path):
    def work(rank):
        with pytest.raises(ZeroDivisionError), Logger(tmp_path) as logger:
            log_outputs(logger, [1], weight_transform=lambda _: 1 / 0)

    ranks.run(work)
    assert "failed" in [event["kind"] for event in steptally.read(tmp_path).events]


def test_tensors_stay_on_their_device_until_the_exchange():
    with Logger(sync_every=3) as logger:
        traffic.clear()
        log_outputs(logger, [{"a": on_device(1.0), "b": on_device([2.0, 3.0])}] * 2)
        assert waits() == 0
    assert traffic["transfers"] == 1
    assert logger.run.logged_metrics == {"t/a": 1, "t/b/0": 2, "t/b/1": 3}


def test_what_cannot_be_logged_is_left_out_with_one_warning_each():
    outputs = [{"text": "hi", "matrix": torch.eye(2), "array": np.ones(1), 3: 4}] * 3
    with pytest.warns(steptally.Warning) as caught, Logger() as logger:
        row = log_outputs(logger, outputs, metric_names=["f1"], state_attributes=["beta"])
    assert row == {"t/array/0": 1, "t/3": 4}
    reasons = {"f1": "no such metric", "text": "str", "matrix": "4 elem", "beta": "no such attr"}
    messages = [str(each.message) for each in caught if each.category is steptally.Warning]
    assert len(messages) == len(reasons)
    for message, (name, reason) in zip(messages, reasons.items()):
        assert f"t/{name}" in message
        assert reason in message


def test_a_setting_of_several_numbers_is_spread():
    engine = Engine(lambda *_: None)
    optimizer = torch.optim.Adam([torch.zeros(1)], betas=(0.5, 0.75))
    with Logger() as logger:
        logger.attach(engine, OptimizerParamsHandler(optimizer, "betas"), Events.COMPLETED)
        engine.run([0])
    assert logger.run.logged_metrics == {"betas/group_0/0": 0.5, "betas/group_0/1": 0.75}


def test_misuse_is_refused_and_logs_nothing():
    with Logger() as logger:
        with pytest.raises(ValueError, match="whole number"):
            log_outputs(logger, [1], global_step_transform=lambda *_: 0.5)
        with pytest.raises(TypeError, match="weight_transform must be a function"):
            log_outputs(logger, [1], weight_transform=32)
    assert logger.run.logged_metrics == {}
    with pytest.raises(TypeError, match=r"needs a steptally\.ignite\.Logger"):
        OutputHandler("t", "all")(Engine(lambda *_: None), object(), Events.STARTED)


def test_a_checkpoint_supersedes_the_rows_after_it(ranks, tmp_path):
    def work(rank):
        for attempt in (1, 2):
            trainer = Engine(lambda *_, value=attempt: value)
            with Logger(tmp_path / "run") as logger:
                logger.attach_output_handler(trainer, Events.ITERATION_COMPLETED, "t", None, float)
                objects = {"trainer": trainer, "run": logger.run}
                if attempt == 1:
                    saver = Checkpoint(objects, str(tmp_path / "saved"))
                    trainer.add_event_handler(Events.EPOCH_COMPLETED, logger.run.flush)
                    trainer.add_event_handler(Events.EPOCH_COMPLETED(once=1), saver)
                else:
                    Checkpoint.load_objects(objects, str(next((tmp_path / "saved").iterdir())))
                trainer.run(range(2), max_epochs=2)

    ranks.run(work)
    series = steptally.read(tmp_path / "run")["t/output"]
    assert (list(series.steps), list(series.values)) == ([1, 2, 3, 4], [1, 1, 2, 2])


@pytest.mark.filterwarnings("ignore:continuing the run")
def test_a_fine_tune_restarts_from_a_checkpoint_that_was_saved_after_an_exception(tmp_path):
    def fit(folder, value, checkpoint=None):
        trainer = Engine(lambda *_: value)
        with suppress(KeyboardInterrupt), Logger(folder, sinks=()) as logger:
            logger.attach_output_handler(trainer, Events.ITERATION_COMPLETED, "t", None, float)

            @trainer.on(Events.ITERATION_COMPLETED)
            def count():
                logger.run.log("seen", 1, reduce="sum", on_step=False, on_epoch=True)
                if not checkpoint and trainer.state.iteration == 2:
                    raise KeyboardInterrupt

            if checkpoint:
                Checkpoint.load_objects({"trainer": trainer, "run": logger.run}, checkpoint)
            trainer.run(range(2), max_epochs=2)
        return {"trainer": trainer.state_dict(), "run": logger.run.state_dict()}

    checkpoint = fit(tmp_path / "first", 1)
    for value in 2, 3:
        fit(tmp_path / "tuned", value, checkpoint)
    history = steptally.read(tmp_path / "tuned")
    assert list(zip(history["t/output"].steps, history["t/output"].values)) == [(3, 3), (4, 3)]
    assert list(history["seen"].values) == [4]


@pytest.mark.parametrize("world_size", [1, 2])
def test_the_example_learns_and_logs(world_size, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    def work(rank):
        sys.argv = ["ignite_trainer.py", str(tmp_path)]
        runpy.run_path(str(ROOT / "examples" / sys.argv[0]), run_name="__main__")

    run_on_ranks(world_size, work, preload=PRELOAD, init=False)
    history = steptally.read(tmp_path)
    assert list(history["train/loss"].steps) == list(range(4, 49, 4))
    assert list(history["lr/group_0"].values) == [0.5] * 12
    assert list(history["val/accuracy"].steps) == [16, 32, 48]
    assert history["val/accuracy"].values[-1] > 0.9


def test_what_is_left_from_ignites_logger_is_refused_at_once(tmp_path):
    with pytest.raises(TypeError, match="first argument, not as log_dir="):
        Logger(log_dir=tmp_path)
    handlers = (
        tensorboard_logger.OutputHandler("train", "all"),
        tensorboard_logger.GradsScalarHandler(torch.nn.Linear(1, 1)),
    )
    with Logger() as logger:
        for handler in handlers:
            with pytest.raises(TypeError, match=r"use steptally\.ignite's OutputHandler"):
                logger.attach(Engine(lambda *_: 0), handler, Events.COMPLETED)


def test_with_a_lag_no_handler_waits_for_its_device(tmp_path):
    trainer = Engine(lambda engine, batch: on_device(batch))
    with Logger(tmp_path, sinks=(), lag=3) as logger:
        logger.attach_output_handler(
            trainer, Events.ITERATION_COMPLETED, tag="train", output_transform=lambda x: x
        )
        with current_stream().busy():
            trainer.run([5.0, 6.0, 7.0])
        assert logger.run.logged_metrics == {}
    series = steptally.read(tmp_path)["train/output"]
    assert list(zip(series.steps, series.values)) == [(1, 5), (2, 6), (3, 7)]
