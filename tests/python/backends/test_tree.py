"""The tree on real gloo ranks: whom a rank connects to, and what a failed rank does to the rest."""

import contextlib
import os
import signal
import threading
import time
from fractions import Fraction
from pathlib import Path

import pytest

import steptally
from steptally import distributed
from support.ranks import Ranks, on_path

RANKS, TIMEOUT = 6, 3
# Ranks 0 and 2 walk the tree for ranks 1 and 3 too.
PEER_COUNTS = [3, 1, 3, 1, 2, 2]


@pytest.fixture
def ranks():
    with on_path(tree=True), Ranks(RANKS) as ranks:
        yield ranks


def connections():
    """How many established TCP connections this process has."""
    own = set()
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            own.add(os.readlink(descriptor))
    tables = [each for each in map(Path, ["/proc/net/tcp", "/proc/net/tcp6"]) if each.exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return len({row[9] for row in rows if row[3] == "01" and f"socket:[{row[9]}]" in own})


def test_a_whole_job_is_exact_and_connects_each_rank_to_its_peers_alone(ranks, tmp_path):
    values = [1e100, 0.1, -1e100, 0.7, 3, 2**-60]

    def train(rank):
        before = connections()
        with steptally.Run(tmp_path, writer_rank=3, lag=1) as run:
            for step in range(1 + rank):
                run.log("loss", values[rank], weight=1 + step, on_epoch=True)
                run.log(f"only/{rank}", rank)
                run.commit()
            run.flush()
            run.load_state_dict(run.state_dict())
            run.end_epoch()
            made = connections() - before
        return made, connections() - before

    def press_ctrl_c(rank):
        threading.current_thread().kept_open = run = steptally.Run()
        if rank == 0:
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                run.commit()

    assert ranks.run(train) == [(count, 0) for count in PEER_COUNTS]
    history = steptally.read(tmp_path)
    exact = list(map(Fraction, values))
    means = [float(sum(exact[step:]) / (RANKS - step)) for step in range(RANKS)]
    assert list(history["loss_step"].values) == means
    weights = [sum(range(2 + rank)) for rank in range(RANKS)]
    mean = sum(value * weight for value, weight in zip(exact, weights)) / sum(weights)
    assert list(history["loss_epoch"].values) == [float(mean)]
    assert list(history["only/4"].values) == [4] * 5
    ranks.run(press_ctrl_c)


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_all_others_raise_within_one_timeout_of_a_ranks_end(ranks, fate):
    def train(rank):
        from steptally._backends import torch as adapter

        wait, deadlines = adapter._wait_in_slices, []

        def note_deadline(work, timeout):
            start = time.monotonic()
            deadlines.append(spent[0] + timeout)
            try:
                return wait(work, timeout)
            finally:
                spent[0] += time.monotonic() - start

        with steptally.Run(timeout=TIMEOUT) as run:
            distributed.barrier()
            if rank == 5:
                time.sleep(0.2)
                os.kill(os.getpid(), fate)
            if rank == 1:  # Rank 0 spends half of its timeout here, before it waits for rank 5.
                time.sleep(TIMEOUT / 2)
            adapter._wait_in_slices, spent = note_deadline, [0]
            with pytest.raises(steptally.SyncError):
                run.commit()
        return max(deadlines, default=0)

    ranks.start(train)
    assert max(ranks.outcome(rank) for rank in range(5)) == TIMEOUT
    ranks.signal(5, signal.SIGKILL)
    assert ranks.exit_codes() == [0] * 5 + [-signal.SIGKILL]
