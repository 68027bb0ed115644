"""A job that is restarted finds the keys of its last attempt in torch's store."""

import contextlib
import os
import subprocess
import sys

import pytest
import torch.distributed as dist

import steptally
from steptally import distributed
from support import restarted_job
from support.ranks import PATIENCE, Died, Ranks, free_port


def torchrun(folder, fates, *agents):
    """Runs the job under an agent for each list of options. Gives each rank's restart counts."""
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--max-restarts={len(fates)}"]
    launcher += ["--monitor-interval=0.1", "--start-method=fork"]  # No rank imports torch anew.
    job = ["--run-path", restarted_job.__file__, str(folder), *fates]
    with contextlib.ExitStack() as stack:
        started = []
        for options in agents:
            agent = subprocess.Popen([*launcher, *options, *job])
            started.append(stack.enter_context(agent))
            stack.callback(agent.terminate)
        assert [agent.wait(PATIENCE) for agent in started] == [0] * len(agents)
    assert list(steptally.read(folder / "run")["ranks"].values) == [2]
    return [each.read_text().split() for each in sorted(folder.glob("starts of *"))]


def c10d(port, is_host):
    place = ["--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{port}", "--local-addr=127.0.0.1"]
    return [*place, f"--rdzv-conf=is_host={is_host}"]


@pytest.mark.parametrize("rendezvous", ["static", "c10d"])
def test_torchrun_restarts_ranks_that_die_before_in_and_after_opening(rendezvous, tmp_path):
    static = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    options = ["--nproc-per-node=2", *(static if rendezvous == "static" else c10d(free_port(), 1))]
    counts = torchrun(tmp_path, ["1:before", "0:roll call", "1:after"], options)
    assert counts == [["0", "1", "2", "3"]] * 2


def test_nodes_that_disagree_on_the_number_of_restarts_meet(tmp_path):
    port = free_port()
    agents = [["--nnodes=2", *c10d(port, is_host)] for is_host in (1, 0)]
    assert torchrun(tmp_path, ["1:before"], *agents) == [["0", "0"], ["0", "1"]]


@pytest.fixture
def restart(monkeypatch):
    """Does as torchrun does, but forks the ranks, which is many times quicker."""
    store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    monkeypatch.setenv("TORCHELASTIC_USE_AGENT_STORE", "True")
    monkeypatch.setenv("TORCHELASTIC_RESTART_COUNT", "0")

    def attempt(rank, work, number, fate):
        os.environ["MASTER_PORT"] = str(port)
        return work(restarted_job.start(number, fate))

    def run(size, work, fates, preload=()):
        for number, fate in enumerate(fates):
            with Ranks(size, init=False, preload=preload) as ranks:
                ranks.start(attempt, work, number, fate)
                assert ranks.outcome(int(fate[0])) is Died
        with Ranks(size, init=False, preload=preload) as ranks:
            return ranks.run(attempt, work, len(fates), "")

    port = store.port
    yield run


@pytest.mark.parametrize("point", ["before", "roll call", "gloo", "outcome", "after"])
def test_new_ranks_meet_wherever_the_last_ones_died(restart, point, tmp_path):
    def work(may_die):
        return restarted_job.count_ranks(tmp_path, may_die), distributed.all_reduce(1)

    assert restart(3, work, [f"{victim}:{point}" for victim in (2, 2, 0)]) == [(3, 3)] * 3


def test_a_dead_ranks_vote_does_not_stand_in_for_its_successor(restart, tmp_path):
    def work(may_die):
        if dist.get_rank() == 0 and not (tmp_path / "waited").exists():
            (tmp_path / "waited").touch()
            steptally.Run()
        elif dist.get_rank() == 1:
            with pytest.raises(steptally.SyncError, match="for rank 0 to connect"):
                steptally.Run(timeout=0.3)
        dist.barrier()
        return distributed.all_reduce(1)

    assert restart(2, work, ["1:before"]) == [2, 2]


def test_a_job_that_had_many_connections_starts_again(restart):
    def work(may_die):
        pair = distributed.all_gather(dist.get_rank(), [0, 2]) if dist.get_rank() != 1 else None
        with distributed.connect(timeout=60) as connection:
            connection.barrier()
        may_die("after")
        return pair, distributed.all_reduce(1)

    assert restart(3, work, ["2:after", "0:before"]) == [([0, 2], 3), (None, 3), ([0, 2], 3)]


def test_lightning_starts_again(restart):
    def work(may_die):
        from support.lightning import Model, batches, rank_trainer

        def step(model, _):
            may_die("after")
            model.log("ranks", 1, reduce_fx="sum", sync_dist=True)

        trainer = rank_trainer(steptally.lightning.Engine())
        trainer.fit(Model(training_step=step), batches(1))
        return trainer.callback_metrics["ranks"].item()

    preload = ["support.lightning", "steptally.lightning"]
    assert restart(2, work, ["1:arrival", "0:after"], preload) == [2, 2]


def test_trainer_starts_again(restart, tmp_path):
    def work(may_die):
        from support.trainer import Job

        def also(job):
            may_die("after")
            job.callback.run.log("calls", 1, reduce="sum")

        Job(tmp_path, also=also, max_steps=1, logging_steps=1).train()

    restart(2, work, ["1:arrival", "0:after"], ["support.trainer"])
    assert list(steptally.read(tmp_path / "run")["calls"].values) == [4]  # Two batches a rank.
