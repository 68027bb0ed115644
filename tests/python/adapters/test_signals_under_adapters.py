"""A signal at each call boundary, under Ignite and under Trainer."""

import gc
import itertools

import pytest
from ignite.engine import Engine, Events

import steptally
from steptally.ignite import Logger
from support.device import on_device
from support.signals import at_boundaries, installed, preempt_everywhere, send
from support.trainer import Job


def double(x):
    return abs(2 * x)


@pytest.fixture(autouse=True)
def no_collections(monkeypatch):
    """Trainer collects garbage as each training starts, which takes longer than these do."""
    monkeypatch.setattr(gc, "collect", lambda: 0)


def is_open(run):
    return getattr(run, "_is_open", True)


def under_ignite(folder):
    engine, logger = (
        Engine(lambda _, batch: on_device(batch + 1.0)),
        Logger(folder / "run", sinks=()),
    )
    logger.attach_output_handler(engine, Events.ITERATION_COMPLETED, "a", None, lambda out: out)
    logger.run.derive("double", double, "a/output")

    def train():
        with logger:
            engine.run(range(2))

    return logger.run, train, "a/output"


def under_trainer(folder):
    job = Job(folder, max_steps=1, logging_steps=1, gradient_accumulation_steps=1)
    job.callback.run.derive("double", double, "z_loss")
    return job.callback.run, job.train, "z_loss"


@pytest.mark.parametrize("adapter", [under_ignite, under_trainer])
def test_a_handlers_exception_comes_out_wherever_it_is_raised(adapter, tmp_path):
    folders = (tmp_path / str(number) for number in itertools.count())
    adapter(next(folders))[1]()  # Imports.
    but = "_config.py", "_process.py"  # A plain loop covers these.
    assert "double" in preempt_everywhere(lambda: adapter(next(folders))[1], [double], but)


@pytest.mark.parametrize("adapter", [under_ignite, under_trainer])
def test_a_handler_that_logs_wherever_it_runs_spoils_no_derived_value(adapter, tmp_path):
    run, train, source = adapter(tmp_path)
    handler = installed(lambda *_: is_open(run) and run.log("signals", 1, reduce="sum"))
    with handler, at_boundaries(lambda _: send(), [double]):
        train()
    history = steptally.read(tmp_path / "run")
    assert history["double"].values == [2 * value for value in history[source].values]
    assert sum(history["signals"].values) > 10
