"""Ranks that die, stall, raise or never come, on each engine whose waits can be bounded."""

import os
import signal
import subprocess
import sys
import threading
import time

import pytest

import steptally
from steptally import distributed
from support.engines import ENGINES, horovodrun, start_ranks
from support.ranks import Died

TIMEOUT = 3
SLACK = 20  # For a busy machine. The default timeout, and each engine's own, are far beyond it.
BOUNDED = [engine for engine in ENGINES if engine not in ("serial", "xla")]


def for_each(engines):
    """Parametrises a test by engine. Where there is none, the test does not apply."""
    return pytest.mark.parametrize("engine", engines) if engines else lambda test: None


def raise_an_error():
    raise ZeroDivisionError


FATES = {
    "raises": raise_an_error,
    "stopped": lambda: os.kill(os.getpid(), signal.SIGSTOP),
    "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
}


def train_until_rank_1_fails(rank, folder, fate):
    distributed.barrier()
    try:
        with steptally.Run(folder, timeout=TIMEOUT) as run:
            for step in range(5):
                run.log("loss", step + rank)
                if (rank, step) == (1, 3):
                    time.sleep(0.2)  # So that its last block has left the process.
                    FATES[fate]()
                start = time.monotonic()
                run.commit()
    except steptally.SyncError as error:
        return str(error), time.monotonic() - start


@for_each(BOUNDED)
def test_when_a_rank_fails_the_other_raises_and_keeps_its_rows(engine, tmp_path):
    with start_ranks(engine, 2) as ranks:
        # horovodrun ends the whole job when a rank dies.
        for fate in ["raises", "stopped"] if engine == "horovod" else FATES:
            ranks.start(train_until_rank_1_fails, tmp_path / fate, fate)
            message, waited = ranks.outcome(0)
            assert "rank 0 waited 3 s" in message or "rank 0 lost the other ranks" in message
            assert waited < TIMEOUT + SLACK
            assert list(steptally.read(tmp_path / fate)["loss"].values) == [0.5, 1.5, 2.5]
            if fate == "stopped":
                assert waited >= TIMEOUT
                ranks.signal(1, signal.SIGCONT)
                assert "rank 1" in ranks.outcome(1)[0]  # It finds itself alone.
            elif fate == "raises":
                assert isinstance(ranks.outcome(1), ZeroDivisionError)
            else:
                assert ranks.outcome(1) is Died


def interrupt(call):
    """Sends Ctrl-C during `call`, from a thread that can do so only if the wait lets it run."""
    timer = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
    start = time.monotonic()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        call()
    assert time.monotonic() - start < SLACK


@for_each(BOUNDED)
def test_ctrl_c_ends_a_wait_and_a_run_on_one_rank_names_the_serial_back_end(engine, tmp_path):
    def check(rank):
        run, connection = steptally.Run(tmp_path / "both"), distributed.connect()
        run.log("loss", rank)
        run.commit()
        if rank == 1:
            threading.current_thread().kept_open = run, connection
            return
        interrupt(run.commit)
        with pytest.raises(steptally.Error):
            run.commit()
        interrupt(connection.barrier)
        with pytest.raises(steptally.SyncError, match=r'waited 1 s .* backend="serial"'):
            steptally.Run(tmp_path / "alone", timeout=1)
        interrupt(steptally.Run)

    with start_ranks(engine, 2) as ranks:
        ranks.run(check)
    assert list(steptally.read(tmp_path / "both")["loss"].values) == [0.5]
    assert not (tmp_path / "alone").exists()


def shut_down(engine):
    if engine == "torch":
        import torch.distributed

        torch.distributed.destroy_process_group()
    elif engine == "mpi":
        from mpi4py import MPI

        MPI.Finalize()
    elif engine == "horovod":
        import horovod.torch

        horovod.torch.shutdown()
    else:
        import jax

        jax.distributed.shutdown()


@for_each(BOUNDED)
def test_a_job_that_shuts_its_engine_down_first_exits_cleanly_with_its_rows(engine, tmp_path):
    def check(rank):
        closed, never_closed = steptally.Run(tmp_path / "closed"), steptally.Run(tmp_path / "open")
        threading.current_thread().kept_open = never_closed
        for run in (closed, never_closed):
            run.log("loss", rank)
            run.commit()
        distributed.barrier()
        shut_down(engine)
        if engine == "torch":  # The run's own group lives on.
            closed.close()
        else:
            with pytest.raises(steptally.SyncError, match=f"lost the other ranks .{engine}"):
                closed.close()

    with start_ranks(engine, 2) as ranks:
        ranks.run(check)
        assert set(ranks.exit_codes()) == {0}
        assert "Traceback" not in ranks.output()
    for name in ("closed", "open"):
        assert list(steptally.read(tmp_path / name)["loss"].values) == [0.5]


@for_each([engine for engine in ENGINES if engine == "xla"])
def test_replicas_in_calls_of_different_runs_raise(engine):
    def check(rank):
        distributed.barrier()
        with pytest.raises(steptally.SyncError, match="different runs"), steptally.Run() as run:
            run.commit() if rank else distributed.all_gather("a" * 10_000)
        assert distributed.backend() == "xla"
        return os.getpid()

    with start_ranks(engine, 2) as ranks:
        first, second = ranks.run(check)
    assert first == second


def count_ranks(rank):
    with steptally.Run(timeout=SLACK) as run:
        run.log("ranks", 1, reduce="sum")
    return run.callback_metrics["ranks"], distributed.all_reduce(1)


@for_each([engine for engine in ENGINES if engine == "jax"])
def test_a_jax_process_that_is_restarted_alone_rejoins_the_others(engine, monkeypatch):
    def die_in_a_run(rank):
        distributed.barrier()
        with steptally.Run() as run:
            if rank == 1:
                FATES["killed"]()
            run.commit()

    def go_on(rank):
        if rank == 0:
            with pytest.raises(steptally.SyncError, match="rank 1 left"):
                distributed.barrier()
        return count_ranks(rank)

    monkeypatch.setenv("JAX_ENABLE_RECOVERABILITY", "true")
    with start_ranks(engine, 2) as ranks:
        ranks.start(die_in_a_run)
        assert ranks.outcome(1) is Died
        ranks.restart(1)
        ranks.start(go_on, ranks=[1])
        assert "rank 1 left" in str(ranks.outcome(0))
        ranks.start(go_on, ranks=[0])
        assert [ranks.outcome(rank) for rank in range(2)] == [(2, 2)] * 2


ELASTIC_JOB = """
import ctypes, sys
ctypes.CDLL(f"{sys.prefix}/lib/libmpi.so").MPI_Init(None, None)  # So that it outlives Horovod.
import horovod.torch as hvd, pytest, steptally
from steptally import distributed
from steptally._backends import channel

hvd.init()
old = steptally.Run(timeout=20)
distributed.barrier()
hvd.shutdown()
hvd.init()
if hvd.rank() == 1:  # It knows no more than a new worker.
    channel._channel_counts.clear()
    distributed._job._disconnect()
with steptally.Run(timeout=20) as run:
    run.log("ranks", 1, reduce="sum")
assert run.callback_metrics["ranks"] == distributed.all_reduce(1) == 2
with pytest.raises(steptally.SyncError, match="initialised again"):
    old.close()
hvd.shutdown()
ctypes.CDLL(f"{sys.prefix}/lib/libmpi.so").MPI_Finalize()
"""


@for_each([engine for engine in ENGINES if engine == "horovod"])
def test_survivors_and_a_new_worker_meet_when_horovod_starts_again(engine, tmp_path):
    (tmp_path / "job.py").write_text(ELASTIC_JOB)
    subprocess.run([*horovodrun(2), sys.executable, tmp_path / "job.py"], check=True)
