"""A Lightning job that can be stopped at any point, to compare its resume with an unbroken run."""

import os
from fractions import Fraction

import pytest

import steptally
from steptally.lightning import Engine, Logger
from support.lightning import Model, batches, make_trainer, pl, rank_trainer

BATCHES = 5  # In an epoch.
SAMPLES = 6  # In a batch, over all ranks.
HOOKS = (
    "on_train_batch_start",
    "on_before_backward",
    "on_train_batch_end",
    "on_validation_end",
    "on_train_epoch_end",
)


class Killed(BaseException):
    pass


def value_of(epoch, batch, sample):
    return (100 * epoch + batch**2 + sample**3) / 8


def mean_of(epoch, indices):
    values = [value_of(epoch, batch, sample) for batch in indices for sample in range(SAMPLES)]
    return float(sum(map(Fraction, values)) / len(values))


MEANS = [(4, 0, mean_of(0, range(BATCHES))), (9, 1, mean_of(1, range(BATCHES)))]
# Turns of At: three in each batch, then the validation's end and the epoch's.
AFTER_BATCH_2, IN_BATCH_3, AFTER_BATCH_3, AFTER_BATCH_4 = 8, 10, 11, 14
VALIDATED, EPOCH_END = 15, 16


def train(model, index):
    trainer = model.trainer
    own = range(trainer.global_rank, SAMPLES, trainer.world_size)
    options = {"sync_dist": True, "batch_size": len(own)}
    values = [value_of(trainer.current_epoch, index, sample) for sample in own]
    mean = sum(values) / len(own)
    model.log("x", mean, on_step=True, on_epoch=True, **options)
    model.log("sum", sum(values), on_step=False, on_epoch=True, reduce_fx="sum", **options)
    model.log("count", len(own), reduce_fx="total", sync_dist=True)
    model.run.log_samples("spread", values, reduce=("std", "max"), on_epoch=True)
    model.run.log("tokens", sum(own) + len(own) * index, reduce="total", on_epoch=True)
    if index == 0:
        model.log("early", mean, on_step=False, on_epoch=True, **options)


def evaluate(model, index):
    model.log("score", model.current_epoch + index / 4, sync_dist=True, batch_size=1)


class At(pl.Callback):
    """Calls `action(trainer)` in each of HOOKS, or in the `turn`-th of those calls."""

    def __init__(self, action, turn=None):
        self.action, self.turn = action, turn
        self.hooks = []

    def visit(self, hook, trainer):
        self.hooks.append(hook)
        if self.turn in (None, len(self.hooks) - 1):
            self.action(trainer)


for _hook in HOOKS:
    setattr(At, _hook, lambda self, trainer, *_, hook=_hook: self.visit(hook, trainer))


def fit(folder, *callbacks, checkpoint=None, build=make_trainer, averages=True, **options):
    """Two epochs with a row at every second step, into the run log in `folder`."""
    validates = options.pop("validates", True)
    lag, monitors = options.pop("lag", 0), options.pop("monitors", True)
    options = {
        "logger": Logger(folder, "", "run", sinks=()),
        "default_root_dir": folder,
        "max_epochs": 2,
        "log_every_n_steps": 2,
        **options,
    }
    monitor = monitors and options["logger"] and pl.callbacks.LearningRateMonitor("step")
    engine = Engine(average_steps=averages, **{"lag": lag} if lag else {})
    trainer = build(engine, monitor, *callbacks, **options)
    model = Model(training_step=train, validation_step=evaluate)
    model.run = engine.run
    loaders = batches(*[1] * BATCHES), batches(1, 1) if validates else None
    trainer.fit(model, *loaders, ckpt_path=checkpoint)
    return trainer


def history(folder):
    read = steptally.read(os.path.join(folder, "run"))
    series = {name: read[name] for name in read.names}
    return {name: list(zip(s.steps, s.epochs, s.values)) for name, s in series.items() if len(s)}


def but_score(series):
    """Lightning does not make up a validation that was due when the checkpoint was saved."""
    return {name: points for name, points in series.items() if name != "score"}


def assert_close(found, expected):
    """Each rank rounds its own batch's mean."""
    assert found == {
        name: [(step, epoch, pytest.approx(value, rel=1e-14)) for step, epoch, value in points]
        for name, points in expected.items()
    }


def saving(path, turn):
    return At(lambda trainer: trainer.save_checkpoint(path), turn)


def fit_on_ranks(rank, folder, checkpoint=None, turn=None):
    saver = turn and saving(folder / "c.ckpt", turn)
    fit(folder, saver, checkpoint=checkpoint, build=rank_trainer)
