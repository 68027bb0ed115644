"""A job that a signal ends or requeues has the series of an unbroken one."""

import contextlib
import importlib
import os
import signal
import sys
import traceback
from unittest import mock

import pytest
import torch

import steptally
from steptally.lightning import Logger
from support.lightning import PACKAGE, QUIET, pl, rank_trainer
from support.lightning_resumes import (
    AFTER_BATCH_4,
    BATCHES,
    EPOCH_END,
    IN_BATCH_3,
    VALIDATED,
    At,
    Killed,
    assert_close,
    but_score,
    fit,
    fit_on_ranks,
    history,
)

pytestmark = pytest.mark.filterwarnings(QUIET)

SIGTERMException = pl.utilities.exceptions.SIGTERMException


@contextlib.contextmanager
def requeueing(trainers):
    """Lightning's own handler, for the last of `trainers`, with nothing in place of scontrol."""

    def handler(number, frame):
        connector = trainers[-1]._signal_connector
        with (
            mock.patch(f"{type(connector).__module__}.call", return_value=0),
            mock.patch.dict(os.environ, SLURM_JOB_ID="1"),
        ):
            connector._slurm_sigusr_handler_fn(number, frame)

    before = signal.signal(signal.SIGUSR1, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGUSR1, before)


@contextlib.contextmanager
def at_boundaries(action):
    """Calls `action(place)` at each call and return in steptally's code."""
    package = os.path.dirname(steptally.__file__)

    def profile(frame, event, argument):
        if frame.f_code.co_filename.startswith(package):
            action((frame.f_code, frame.f_lasti, event))

    sys.setprofile(profile)
    try:
        yield
    finally:
        sys.setprofile(None)


class Keeps(pl.Callback):
    def __init__(self):
        self.trainers = []

    def setup(self, trainer, *_, **__):
        self.trainers.append(trainer)


def fit_with_requeues(folder, sends=True, **options):
    """The signal comes at every call boundary. Gives how many different ones there were."""
    keeps, raised = Keeps(), set()

    def send(place):
        callers = {frame.f_code.co_name for frame, _ in traceback.walk_stack(sys._getframe())}
        # Until the loop starts, one of several ranks would wait in Lightning's barrier.
        start = "advance" if "build" in options else "_run_stage"
        if sends and start in callers and "_slurm_sigusr_handler_fn" not in callers:
            raised.add(place)
            signal.raise_signal(signal.SIGUSR1)

    with requeueing(keeps.trainers), at_boundaries(send):
        fit(folder, keeps, **options)
    return len(raised)


def test_a_requeue_at_every_call_boundary_keeps_each_row_once(tmp_path, whole):
    assert fit_with_requeues(tmp_path) > 300
    assert history(tmp_path) == whole
    checkpoints = sorted(tmp_path.glob("hpc_ckpt_*.ckpt"))
    assert len(checkpoints) > 2 * BATCHES
    for checkpoint in checkpoints:
        fit(tmp_path, checkpoint=checkpoint)
        assert history(tmp_path) == whole, checkpoint


def test_slurms_own_requeue_signal_waits_for_the_batchs_end(tmp_path, whole):
    environments = importlib.import_module(f"{PACKAGE}.plugins.environments")
    slurm = environments.SLURMEnvironment(requeue_signal=signal.SIGUSR2)
    sender = At(lambda _: signal.raise_signal(signal.SIGUSR2), IN_BATCH_3)
    with (
        mock.patch(f"{PACKAGE}.trainer.connectors.signal_connector.call", side_effect=Killed),
        mock.patch.dict(os.environ, SLURM_JOB_ID="1"),
        pytest.raises(Killed),
    ):
        fit(tmp_path, sender, plugins=[slurm])
    assert torch.load(tmp_path / "hpc_ckpt_1.ckpt", weights_only=True)["global_step"] == 4
    fit(tmp_path, checkpoint=tmp_path / "hpc_ckpt_1.ckpt")
    assert history(tmp_path) == whole


@pytest.mark.parametrize("exits", [False, True])
def test_the_logger_alone_may_be_finalized_at_each_call_boundary(tmp_path, exits):
    def attempt(turn):
        logger, places = Logger(tmp_path, "", str(turn), sinks=()), []

        def interrupt(place):
            places.append(place)
            if len(places) == turn:
                logger.finalize("finished")
                if exits:
                    raise Killed

        logger.log_metrics({"a": 1}, 10)
        with contextlib.suppress(Killed), at_boundaries(interrupt):
            logger.log_metrics({"a": 2}, 20)
        logger.finalize("success")
        series = steptally.read(logger.log_dir)["a"]
        return list(zip(series.steps, series.values)), len(places)

    rows, count = attempt(0)
    assert rows == [(10, 1), (20, 2)] and count > 10
    for turn in range(1, count + 1):
        assert attempt(turn)[0] in (rows, rows[: 2 - exits])


@pytest.mark.parametrize("turn", [IN_BATCH_3, AFTER_BATCH_4, EPOCH_END])
def test_sigterm_ends_the_fit_with_a_checkpoint_that_resumes(tmp_path, whole, turn):
    terminate = At(lambda _: signal.raise_signal(signal.SIGTERM), turn)
    before = signal.getsignal(signal.SIGTERM)
    with pytest.raises(SIGTERMException):
        fit(tmp_path, terminate, pl.callbacks.OnExceptionCheckpoint(tmp_path, "c"))
    assert signal.getsignal(signal.SIGTERM) == before
    fit(tmp_path, checkpoint=tmp_path / "c.ckpt")
    assert but_score(history(tmp_path)) == but_score(whole)


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM])
@pytest.mark.parametrize(
    "turns", [(7, 10), (None, 13), (EPOCH_END, VALIDATED), "validation"], ids=str
)
def test_ranks_handle_a_signal_together_wherever_it_lands(ranks, tmp_path, whole, number, turns):
    class InValidation(pl.Callback):
        def on_validation_batch_start(self, trainer, model, batch, index):
            if trainer.current_epoch == 0 and index == trainer.global_rank:
                signal.raise_signal(number)

    def job(rank):
        keeps = Keeps()
        sender = InValidation() if turns == "validation" else None
        if sender is None and turns[rank] is not None:
            sender = At(lambda _: signal.raise_signal(number), turns[rank])
        saver = pl.callbacks.OnExceptionCheckpoint(tmp_path, "hpc_ckpt_0")
        with requeueing(keeps.trainers), contextlib.suppress(SIGTERMException):
            fit(tmp_path, keeps, sender, saver, build=rank_trainer)
        return keeps.trainers[0].interrupted

    assert ranks.run(job) == [number == signal.SIGTERM] * 2
    [checkpoint] = tmp_path.glob("hpc_ckpt_*")
    ranks.run(fit_on_ranks, tmp_path, checkpoint)
    ends_validation = number == signal.SIGTERM and turns in ((None, 13), "validation")
    compared = but_score if ends_validation else dict
    assert_close(compared(history(tmp_path)), compared(whole))


def test_one_rank_is_requeued_at_every_call_boundary(ranks, tmp_path, whole):
    counts = ranks.run(lambda rank: fit_with_requeues(tmp_path, rank == 1, build=rank_trainer))
    assert counts[1] > 300
    assert_close(history(tmp_path), whole)
    checkpoints = sorted(tmp_path.glob("hpc_ckpt_*.ckpt"))
    assert len(checkpoints) > 2 * BATCHES
    for checkpoint in checkpoints:
        fit(tmp_path, checkpoint=checkpoint)
        assert_close(history(tmp_path), whole)
