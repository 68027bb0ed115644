"""Runs beside a torch.distributed job: its collectives, its groups, its processes and its hosts."""

import ctypes
import os
import signal
import subprocess
import threading
import time
import warnings
from datetime import timedelta
from pathlib import Path
from unittest import mock

import pytest

import steptally
from steptally import distributed
from support.ranks import Ranks, on_path, run_on_ranks

SLACK = 20  # Seconds, for a busy machine.
DDP = {"preload": ["torch._dynamo"]}  # DistributedDataParallel imports it.


def points(folder, name):
    series = steptally.read(folder)[name]
    return list(zip(series.steps, series.values))


def test_a_hundred_runs_leak_no_socket_or_thread(tmp_path):
    def held():
        return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))

    def check(rank):
        runs = []  # Closing must release, while the object lives on.
        for number in range(101):
            with steptally.Run(tmp_path / str(number), sinks=["csv"]) as run:
                run.log("number", number + rank)
                run.commit()
            assert run.callback_metrics["number"] == number + 1
            runs.append(run)
            if number == 0:
                before = held()
        deadline = time.monotonic() + SLACK  # A thread is listed for a moment after it ends.
        while any(now > then for now, then in zip(held(), before)):
            assert time.monotonic() < deadline, (held(), before)
            time.sleep(0.01)

    run_on_ranks(3, check)


def test_a_commit_is_one_collective_and_sync_every_makes_fewer(tmp_path):
    def check(rank, sync_every):
        from steptally._backends.torch import TorchChannel

        sizes, all_gather = [], TorchChannel.all_gather
        TorchChannel.all_gather = lambda self, block: (
            sizes.append(len(block)) or all_gather(self, block)
        )
        with steptally.Run(tmp_path / str(sync_every), sync_every=sync_every) as run:
            for step in range(24):
                if step == 12:
                    sizes.clear()
                run.log_dict({f"m{n}": step + rank for n in range(20)}, weight=1 + 2 * rank)
                run.commit()
            return len(sizes)

    for sync_every, collectives in ((1, 12), (4, 3), (None, 0)):
        assert run_on_ranks(2, check, sync_every) == [collectives] * 2
        assert points(tmp_path / str(sync_every), "m7") == [(s, s + 0.75) for s in range(24)]


def test_only_the_writer_rank_touches_the_folder_and_its_failure_reaches_all(tmp_path):
    def check(rank):
        with steptally.Run(tmp_path / f"of-{rank}", writer_rank=1, sinks=["csv"]) as run:
            run.log("own", rank, sync_dist=False)
            run.commit()
        with pytest.raises(steptally.Error, match=r"run\.tally"):
            steptally.Run(tmp_path / "of-1" / "run.tally" / "x" if rank else None, writer_rank=1)
        for setting in ({"writer_rank": rank}, {"sync_every": rank + 1}):
            with pytest.raises(steptally.SyncError, match=next(iter(setting))):
                steptally.Run(**setting)

    run_on_ranks(2, check)
    assert [each.name for each in tmp_path.iterdir()] == ["of-1"]
    assert points(tmp_path / "of-1", "own") == [(0, 1.0)]


def test_logging_leaves_a_tensor_as_it_was_and_frees_its_graph():
    def check(rank):
        import weakref

        import torch

        with steptally.Run() as run:
            leaf = torch.tensor(50.0, requires_grad=True)
            accuracy, in_graph = leaf * 2, weakref.ref(leaf)
            run.log("d_acc", accuracy, on_step=True, on_epoch=True, sync_dist=True)
            run.commit()
            assert accuracy.item() == 100.0
            del leaf, accuracy
            assert in_graph() is None
            run.end_epoch()
        return run.logged_metrics

    assert run_on_ranks(2, check) == [{"d_acc_step": 100.0, "d_acc_epoch": 100.0}] * 2


def train_ddp(rank, batches, run=None, group=None):
    """Gives the trained weights. With a run, it commits in the midst of each backward pass."""
    import torch

    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Linear(4, 64), torch.nn.Linear(64, 1))
    model = torch.nn.parallel.DistributedDataParallel(
        layers, process_group=group, bucket_cap_mb=1e-4
    )
    if run is not None:  # One rank has by then begun to reduce the last layer, and the other not.
        layers[rank % 2].weight.register_hook(lambda gradient: run.commit())
    with model.join():
        for batch in range(batches):
            if run is not None:
                run.log("batches", 1, reduce="sum", on_epoch=True)
            model(torch.full((2, 4), rank + batch / 10)).square().mean().backward()
            with torch.no_grad():
                for parameter in model.parameters():
                    parameter -= 0.01 * parameter.grad
                    parameter.grad = None
    return [parameter.tolist() for parameter in model.parameters()]


def test_logging_in_the_midst_of_ddps_collectives_disturbs_neither(tmp_path):
    def check(rank):
        with steptally.Run(tmp_path) as run:
            assert train_ddp(rank, 5, run) == train_ddp(rank, 5)

    run_on_ranks(2, check, **DDP)
    assert points(tmp_path, "batches_step") == [(step, 2) for step in range(5)]


def test_uneven_ranks_under_join_log_every_batch(tmp_path):
    def check(rank):
        with steptally.Run(tmp_path, sync_every=None) as run:
            logged = train_ddp(rank, 3 + 2 * rank, run)
            run.end_epoch()
            assert logged == train_ddp(rank, 3 + 2 * rank)
        return run.step, run.callback_metrics["batches_epoch"]

    assert run_on_ranks(2, check, **DDP) == [(5, 8)] * 2
    assert points(tmp_path, "batches_step") == list(enumerate([2, 2, 2, 1, 1]))


def test_a_compiled_step_may_commit_and_call_the_collectives(tmp_path):
    def check(rank):
        import torch

        graphs = []

        @torch.compile(backend=lambda graph, inputs: graphs.append(graph) or graph)
        def step(x):
            run.log("loss", (x * 2).sum())
            run.commit()
            return distributed.all_reduce(x + 1), distributed.all_gather(rank)

        with steptally.Run(tmp_path) as run:
            for number in range(3):
                total, ranks = step(torch.full((2,), float(number + rank)))
                assert (total.tolist(), ranks) == ([2 * number + 3] * 2, [0, 1])
        assert len(graphs) == 2  # The step's own, and none of steptally's code.

    run_on_ranks(2, check, **DDP)
    assert points(tmp_path, "loss") == [(0, 2.0), (1, 6.0), (2, 10.0)]


def test_the_last_stage_of_a_pipeline_logs_alone(tmp_path):
    def check(rank):
        import torch
        import torch.distributed as dist

        last_stage = dist.new_group([1, 2])
        if rank == 0:
            with pytest.raises(ValueError, match="rank 0 is not in the group"):
                steptally.Run(group=last_stage)
            for step in range(3):
                for peer in (1, 2):
                    dist.send(torch.tensor([step * peer]), peer)
        else:
            with steptally.Run(tmp_path, group=last_stage) as run:
                for _ in range(3):
                    dist.recv(activation := torch.tensor([0]), 0)
                    run.log("loss", activation)
                    run.commit()
            assert distributed.all_gather(rank, last_stage) == [1, 2]
        total = torch.ones(1)
        dist.all_reduce(total, group=dist.new_group([0, 1, 2]))  # Its name is the same on all.
        assert total.item() == 3

    run_on_ranks(3, check)
    assert points(tmp_path, "loss") == [(0, 0.0), (1, 1.5), (2, 3.0)]


def test_absent_ranks_are_named_and_the_job_can_then_connect():
    def check(rank):
        import torch.distributed as dist

        if rank == 0:
            with pytest.raises(steptally.SyncError, match="for ranks 1, 2 to connect"):
                steptally.Run(timeout=timedelta(milliseconds=300))
        dist.barrier()
        with steptally.Run() as run:
            run.log("ranks", 1, reduce="sum")
        return run.callback_metrics["ranks"]

    assert run_on_ranks(3, check) == [3] * 3


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_every_survivor_raises_and_exits_cleanly(fate, tmp_path):
    def check(rank):
        with steptally.Run(tmp_path, timeout=4) as run:
            run.log("loss", rank)
            run.commit()
            distributed.barrier()
            if rank == 2:
                time.sleep(0.2)
                os.kill(os.getpid(), fate)
            run.commit()

    with Ranks(4) as ranks:
        ranks.start(check)
        for rank in (0, 1, 3):
            assert isinstance(ranks.outcome(rank), steptally.SyncError)
        ranks.signal(2, signal.SIGKILL)
        assert ranks.exit_codes() == [0, 0, -signal.SIGKILL, 0]
    assert points(tmp_path, "loss") == [(0, 1.5)]


def test_an_exchange_may_wait_longer_than_connecting_may():
    def check(rank):
        from steptally._backends import torch as adapter

        adapter.GLOO_CONNECT_SECONDS = 2
        with steptally.Run() as run:
            time.sleep(2.5 * rank)
            run.log("rank", rank)
        return run.callback_metrics["rank"]

    assert run_on_ranks(2, check) == [0.5] * 2


def test_the_collectives_follow_a_process_group_that_is_made_again(tmp_path):
    def check(rank):
        import torch.distributed as dist

        assert distributed.all_gather(rank) == [0, 1]
        dist.destroy_process_group()
        with pytest.raises(steptally.Error, match="WORLD_SIZE=2 shows several ranks"):
            distributed.all_gather(rank)
        with pytest.raises(steptally.Error, match="init_process_group"):
            steptally.Run(backend="torch")
        dist.init_process_group("gloo", f"file://{tmp_path}/store", rank=1 - rank, world_size=2)
        assert distributed.all_gather(rank) == [1, 0]

    with Ranks(2) as ranks:
        ranks.run(check)
        assert ranks.exit_codes() == [0, 0]


def test_a_forked_worker_neither_joins_nor_harms_the_ranks():
    def check(rank):
        import sys

        with steptally.Run() as run:
            distributed.barrier()
            if (child := os.fork()) == 0:
                try:
                    with pytest.raises(steptally.Error, match="forked process"):
                        distributed.barrier()
                    distributed._job.close()
                    run.close()
                finally:
                    os._exit(sys.exc_info()[0] is not None)
            assert os.waitpid(child, 0)[1] == 0
            run.log("rank", distributed.all_reduce(rank))
        return run.callback_metrics["rank"]

    assert run_on_ranks(2, check) == [1.0] * 2


def test_a_second_thread_is_refused_while_one_is_in_a_collective():
    def check(rank):
        import torch.distributed as dist

        distributed.barrier()
        if rank == 1:
            dist.barrier()
            return distributed.barrier()
        outcomes = []

        def call():
            try:
                distributed.barrier()
            except steptally.Error as error:
                outcomes.append(str(error))
                dist.barrier()

        (thread := threading.Thread(target=call)).start()
        call()
        thread.join()
        return outcomes

    [message], _ = run_on_ranks(2, check)
    assert "another thread is in a collective" in message


def test_a_tensor_of_many_pages_reduces_and_gathers_whole():
    def check(rank):
        import torch

        ramp = torch.arange(3_000_001.0)
        assert torch.equal(distributed.all_reduce(ramp + rank), 2 * ramp + 1)
        assert torch.equal(distributed.all_gather(ramp[rank:]), torch.cat([ramp, ramp[1:]]))

    run_on_ranks(2, check)


def test_tensors_without_plain_values_are_refused_or_resolved():
    def check(rank):
        import torch
        from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

        mesh, values = init_device_mesh("cpu", (2,)), torch.arange(4.0)
        for tensor, message in (
            (distribute_tensor(values, mesh, [Shard(0)]), "full_tensor"),
            (values.to("meta"), "no values"),
            (values.to_sparse(), "sparse"),
        ):
            with pytest.raises(TypeError, match=message):
                distributed.all_reduce(tensor)
        for tensor in (
            distribute_tensor(values, mesh, [Replicate()]),
            torch.nn.Parameter(values),
            (values * -1j).conj().imag,
        ):
            total = distributed.all_reduce(tensor)
            assert (type(total), total.tolist()) == (torch.Tensor, [0, 2, 4, 6])

    run_on_ranks(2, check, preload=["torch.distributed.tensor"])


def open_with_fallback(rank, folder, backend):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run = steptally.Run(folder)
    messages = [str(each.message) for each in caught if each.category is steptally.Warning]
    assert len(messages) == (rank == 0)
    assert all("GLOO_SOCKET_IFNAME" in each and f"job's {backend}" in each for each in messages)
    with run:
        run.log("loss", rank)


@pytest.mark.parametrize("tree", [False, True])
def test_a_job_whose_back_end_is_not_gloo_lends_it_when_gloo_cannot_connect(tree, tmp_path):
    """NCCL needs GPUs, so a gloo group that is tied to the loopback address goes by its name."""

    def check(rank):
        import torch
        import torch.distributed as dist

        from steptally._backends import torch as adapter

        def make_group(store, rank, size, timeout):
            options = dist.ProcessGroupGloo._Options()
            options._devices = [dist.ProcessGroupGloo.create_device(interface="lo")]
            return dist.ProcessGroupGloo(store, rank, size, options)

        dist.Backend.register_backend("like_nccl", make_group, devices=["cpu"])
        dist.init_process_group("like_nccl", f"file://{tmp_path}/store", rank=rank, world_size=2)
        adapter.GLOO_CONNECT_SECONDS = 1
        if rank == 1:
            os.environ["GLOO_SOCKET_IFNAME"] = "absent0"
        open_with_fallback(rank, tmp_path / "run", "like_nccl")
        assert len(dist.distributed_c10d._world.pg_map) == 1  # The run's group is gone.
        warnings.simplefilter("ignore")
        assert distributed.all_reduce(torch.ones(9000)).tolist() == [2] * 9000

    with on_path(tree):
        run_on_ranks(2, check, init=False)
    assert points(tmp_path / "run", "loss") == [(0, 0.5)]


def open_on_a_subgroup_without_gloo(rank, members):
    """Ranks outside the group make no call. It gives the mean of the members' ranks."""
    import torch.distributed as dist

    device = dist.group.WORLD.bound_device_id
    if rank not in members:
        return None
    with mock.patch.object(dist, "is_gloo_available", return_value=False):
        run = steptally.Run(group=members, timeout=60)
    with run:
        run.log("rank", rank)
    assert dist.group.WORLD.bound_device_id == device is not None
    return run.callback_metrics["rank"]


def test_a_subgroup_does_not_inherit_the_default_groups_device():
    """Inheriting it is what makes torch split NCCL's communicator. It refuses to inherit a CPU."""

    def check(rank):
        import torch
        import torch.distributed as dist

        dist.group.WORLD.bound_device_id = torch.device("cpu", 0)
        with pytest.raises(ValueError, match="device_id"):
            dist.new_group([rank], use_local_synchronization=True)
        return open_on_a_subgroup_without_gloo(rank, [1, 2])

    assert run_on_ranks(3, check) == [None, 1.5, 1.5]


def has_a_gpu():
    return Path("/dev/nvidiactl").exists()  # Asking torch would start CUDA, which no fork survives.


@pytest.mark.skipif(not has_a_gpu(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("backend", ["nccl", "gloo"])
def test_cuda_tensors_stay_on_their_device(backend, tmp_path):
    def check(rank):
        import torch
        import torch.distributed as dist

        torch.cuda.set_device(rank % torch.cuda.device_count())
        dist.init_process_group(backend, f"file://{tmp_path}/store", rank=rank, world_size=2)
        with steptally.Run() as run:
            run.log("rank", torch.tensor(rank, device="cuda"))
        assert run.callback_metrics["rank"] == 0.5
        # NCCL refuses two ranks on one GPU, and only a large tensor needs it.
        lengths = [2, 9000] if backend == "gloo" or torch.cuda.device_count() > 1 else [2]
        for length in lengths:
            mine = torch.full((length,), rank + 1, dtype=torch.bfloat16, device="cuda")
            for result, expected in (
                (distributed.all_reduce(mine, "mean"), [1.5] * length),
                (distributed.all_gather(mine), [1] * length + [2] * length),
                (distributed.broadcast(mine, 1), [2] * length),
            ):
                assert (result.device, result.dtype) == (mine.device, mine.dtype)
                assert result.tolist() == expected

    run_on_ranks(2, check, init=False)


@pytest.mark.skipif(
    len(list(Path("/dev").glob("nvidia[0-9]*"))) < 3, reason="needs a CUDA GPU for each of 3 ranks"
)
def test_a_subgroup_connects_when_the_default_nccl_group_has_a_device(tmp_path):
    def check(rank):
        import torch
        import torch.distributed as dist

        device = torch.device("cuda", rank)
        place = {"rank": rank, "world_size": 3, "device_id": device}
        dist.init_process_group("nccl", f"file://{tmp_path}/store", **place)
        mean = open_on_a_subgroup_without_gloo(rank, [1, 2])
        if rank:
            total = distributed.all_reduce(torch.ones(9000, device=device), group=[1, 2])
            assert total.tolist() == [2] * 9000
        dist.all_reduce(everyone := torch.ones(1, device=device))
        return mean, everyone.item()

    assert run_on_ranks(3, check, init=False) == [(None, 3), (1.5, 3), (1.5, 3)]


NEW_USERS, NEW_NETWORK = 0x10000000, 0x40000000


def ip(command):
    subprocess.run(
        ["ip", *command.split()], check=True, env={"PATH": "/usr/sbin:/sbin:/usr/bin:/bin"}
    )


def become_a_host(rank, pids):
    """Rank 0 makes a user namespace, so that the test needs no privilege, and rank 1 joins it."""
    libc, user = ctypes.CDLL(None, use_errno=True), os.getuid()
    if rank == 0:
        assert libc.unshare(NEW_USERS) == 0, os.strerror(ctypes.get_errno())
        Path("/proc/self/uid_map").write_text(f"0 {user} 1")
    else:
        with open(f"/proc/{pids[0]}/ns/user") as users:
            assert libc.setns(users.fileno(), NEW_USERS) == 0, os.strerror(ctypes.get_errno())
    assert libc.unshare(NEW_NETWORK) == 0, os.strerror(ctypes.get_errno())
    if rank == 1:
        ip(f"link add wire1 type veth peer name wire0 netns {pids[0]}")


def start_the_job(rank):
    import torch.distributed as dist

    ip(f"address add 192.0.2.{rank + 1}/24 dev wire{rank}")
    ip(f"link set wire{rank} up")
    ip("link set lo up")
    os.environ.update(MASTER_ADDR="192.0.2.1", GLOO_SOCKET_IFNAME=f"wire{rank}")
    dist.init_process_group("gloo")


@pytest.fixture
def hosts():
    """Two ranks in network namespaces of their own, joined by one link and nothing else."""
    with Ranks(2, init=False, **DDP) as ranks:
        for rank in (0, 1):
            ranks.start(become_a_host, ranks.pids, ranks=[rank])
            assert ranks.outcome(rank) is None
        ranks.run(start_the_job)
        yield ranks


def test_two_hosts_train_together_and_both_raise_when_their_link_is_cut(hosts, tmp_path):
    def check(rank):
        with pytest.raises(steptally.SyncError), steptally.Run(tmp_path, timeout=4) as run:
            weights = train_ddp(rank, 3, run)
            assert distributed.all_gather(weights) == [weights] * 2
            if rank == 1:
                time.sleep(0.2)
                ip("link set wire1 down")
            start = time.monotonic()
            run.commit()
            run.commit()  # The first may get through in one direction.
        assert time.monotonic() - start < 4 + SLACK

    hosts.run(check)
    assert hosts.exit_codes() == [0, 0]
    assert points(tmp_path, "batches_step") == [(step, 2) for step in range(3)]


def test_hosts_whose_gloo_picks_an_unshared_interface_use_the_jobs_group(hosts, tmp_path):
    def check(rank):
        from steptally._backends import torch as adapter

        adapter.GLOO_CONNECT_SECONDS = 1
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        open_with_fallback(rank, tmp_path, "gloo")

    hosts.run(check)
    assert points(tmp_path, "loss") == [(0, 0.5)]


@pytest.mark.parametrize("size", [1, 2**20])
def test_a_wait_for_a_short_or_a_long_block_may_outlast_the_limit_on_connecting(size):
    def job(rank):
        from steptally._backends import torch as adapter

        adapter.GLOO_CONNECT_SECONDS = 2
        with distributed.connect() as connection:
            time.sleep(3 * rank)
            return connection.all_gather(str(rank) * size)

    assert run_on_ranks(2, job) == [["0" * size, "1" * size]] * 2
