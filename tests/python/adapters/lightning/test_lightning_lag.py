"""Engine(lag=N): the loggers get the same rows, some batches later."""

import time
from contextlib import ExitStack
from unittest.mock import patch

import pytest

import steptally
from steptally.lightning import Engine, Logger
from support.device import current_stream, on_device, traffic
from support.lightning import QUIET, Model, batches, make_trainer, pl, rank_trainer
from support.lightning_resumes import (
    AFTER_BATCH_3,
    IN_BATCH_3,
    At,
    Killed,
    assert_close,
    fit,
    history,
    saving,
)

pytestmark = pytest.mark.filterwarnings(QUIET)


def log_index(model, index):
    model.log("x", on_device(float(index)), on_step=True, on_epoch=True)


@pytest.mark.parametrize("every", [1, 3])
def test_loggers_get_the_rows_of_stock_lightning_two_batches_later(every):
    def train(*callbacks, step):
        counts = []
        model = Model(
            training_step=lambda model, index: (
                counts.append(len(logger.rows)),
                step(model, index),
            ),
            validation_step=lambda model, _: model.log("score", 0.5),
        )
        trainer = make_trainer(*callbacks, max_epochs=2, log_every_n_steps=every)
        logger = trainer.logger
        trainer.fit(model, batches(*[1] * 7), batches(1))
        return logger.rows, counts[:7]

    def on_host(model, index):
        model.log("x", float(index), on_step=True, on_epoch=True)

    expected, counts = train(step=on_host)
    assert train(Engine(lag=2), step=log_index) == (expected, [0, 0, *counts[:5]])


def test_a_logged_step_waits_for_no_device_and_keeps_its_time(tmp_path):
    times, device = [], ExitStack()

    def step(model, index):
        times.append(time.time())
        if index == 0:
            device.enter_context(current_stream().busy())
            traffic.clear()
        elif index == 3:
            assert (traffic["transfers"], traffic["blocking"], traffic["polls"]) == (3, 0, 0)
            device.close()
        log_index(model, index)

    with device:
        trainer = make_trainer(Engine(lag=3), logger=Logger(tmp_path, sinks=()))
        trainer.fit(Model(training_step=step), batches(*[1] * 5))
    series = steptally.read(trainer.logger.log_dir)["x_step"]
    assert list(zip(series.steps, series.values)) == [(step, step) for step in range(5)]
    for start, written, end in zip(times, series.wall_times, times[1:]):
        assert start <= written <= end


def kill(trainer):
    raise Killed


@pytest.mark.parametrize("turn", [IN_BATCH_3, AFTER_BATCH_3])
def test_checkpoints_and_exceptions_lose_no_late_row(tmp_path, turn):
    options = {"log_every_n_steps": 1, "monitors": turn == AFTER_BATCH_3}
    fit(tmp_path / "whole", **options)
    whole = history(tmp_path / "whole")
    saver = pl.callbacks.OnExceptionCheckpoint(tmp_path, "last")
    with pytest.raises(Killed):
        fit(
            tmp_path, saving(tmp_path / "c.ckpt", turn - 3), At(kill, turn), saver, lag=2, **options
        )
    assert history(tmp_path)["x_step"] == whole["x_step"][:3]
    for checkpoint in "last.ckpt", "c.ckpt":
        fit(tmp_path, checkpoint=tmp_path / checkpoint, lag=2, **options)
        assert history(tmp_path) == whole
    assert not [
        each for each in steptally.read(tmp_path / "run").events if each["kind"] == "missing"
    ]


def fit_with_lag(rank, folder):
    fit(folder, build=rank_trainer, lag=2)

    def step(model, index):
        model.log("x", on_device(1.0), on_step=True, on_epoch=True)
        model.log("shown", on_device(1.0), prog_bar=True)
        if index == 0:
            stuck.enter_context(current_stream().busy())
        if index == 2:
            raise Killed

    trainer = rank_trainer(Engine(lag=5))
    with (
        ExitStack() as stuck,
        patch("steptally.lightning._seam._SECONDS_FOR_A_DEVICE", 0.1),
        pytest.warns(steptally.Warning) as told,
        pytest.raises(Killed),
    ):
        trainer.fit(Model(training_step=step), batches(1, 1, 1))
    messages = " ".join(str(each.message) for each in told)
    assert "from step 0 on are lost" in messages
    assert "did not finish its work within 0.1 s" in messages


def test_several_ranks_give_the_same_rows_and_give_up_on_a_stuck_device(ranks, whole, tmp_path):
    ranks.run(fit_with_lag, tmp_path)
    assert_close(history(tmp_path), whole)


@pytest.mark.parametrize(("lag", "error"), [(-1, ValueError), (1025, ValueError), (1.0, TypeError)])
def test_a_bad_lag_is_refused(lag, error):
    with pytest.raises(error, match="lag must be a whole number from 0 to 1024"):
        Engine(lag=lag)
