"""A step and the collectives on two real ranks, beside the engine's bare call and Ignite's."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator

from harness import NATIVE, ROOT, Figure, best_times
from support.engines import mpirun
from support.ranks import Ranks

NAMES = [f"train/metric_{number}" for number in range(20)]


def seconds_a_call(calls: int, *works: Callable[[], object], rounds: int = 15) -> list[float]:
    """gloo's threads now and then stall for a scheduler's tick, so rounds are many and short."""

    def repeated(work: Callable[[], object]) -> Callable[[], None]:
        def repeat() -> None:
            for _ in range(calls):
                work()

        return repeat

    return [seconds / calls for seconds in best_times(*map(repeated, works), rounds=rounds)]


def time_a_step(rank: int, folder: str) -> list[float]:
    import ignite.distributed as idist
    import torch
    import torch.distributed as dist

    import steptally

    values = [(name, 0.37 * number + rank) for number, name in enumerate(NAMES)]
    weight = 32 - rank
    block = torch.zeros(1024, dtype=torch.uint8)
    blocks = [torch.empty_like(block) for _ in range(2)]

    def step() -> None:
        for name, value in values:
            run.log(name, value, weight=weight)
        run.commit()

    def step_with_ignite() -> list[float]:
        total = idist.all_reduce(weight)
        return [idist.all_reduce(value * weight) / total for _, value in values]

    with steptally.Run(folder) as run:
        times = seconds_a_call(50, step, lambda: dist.all_gather(blocks, block), rounds=100)
    return times + seconds_a_call(3, step_with_ignite, rounds=100)


def time_a_collective(rank: int, name: str, large: bool) -> list[float]:
    import ignite.distributed as idist
    import torch

    from steptally import distributed

    value = torch.ones(16 << 20) if large else 0.5 + rank
    ours, theirs = getattr(distributed, name), getattr(idist, name)
    works = [lambda: ours(value), lambda: theirs(value)]
    if large:  # Ignite overwrites its input, so it is also timed on a copy, as ours leaves that.
        works.append(lambda: theirs(value.clone()))
    return seconds_a_call(1, *works) if large else seconds_a_call(50, *works, rounds=100)


def gloo_figures(folder: str) -> Iterator[Figure]:
    with Ranks(2, preload=["ignite.distributed"]) as ranks:
        step, bare, ignite = ranks.run(time_a_step, folder)[0]
        work = "A step of 20 weighted metrics on two gloo ranks"
        yield Figure(work, step, "s", "a bare all-gather of 1 KB", bare, at_most=1.3)
        yield Figure(work, step, "s", "Ignite's all_reduce for each", ignite, times_faster=10)
        for name in ("all_reduce", "all_gather"):
            ours, ignite = ranks.run(time_a_collective, name, False)[0]
            yield Figure(f"{name} of a number on two gloo ranks", ours, "s", "Ignite", ignite, 1)
        ours, ignite, on_a_copy = ranks.run(time_a_collective, "all_reduce", True)[0]
        work = "all_reduce of a 64 MB tensor"
        yield Figure(work, ours, "s", "Ignite, in place", ignite, at_most=1.2)
        yield Figure(work, ours, "s", "Ignite, on a copy", on_a_copy, at_most=1.2)


def mpi_figures(folder: str) -> Iterator[Figure]:
    command = [*mpirun(2, yielding=False), NATIVE / "bench" / "mpi_step", folder]
    in_memory, written, bare = map(float, subprocess.check_output(command, text=True).split())
    work, peer = "A step of 20 metrics from C on two MPI ranks", "a bare MPI_Allgather of 1 KB"
    yield Figure(work, written, "s", peer, bare, at_most=3)
    yield Figure(f"{work}, with no folder", in_memory, "s", peer, bare, at_most=3)


def figures() -> Iterator[Figure]:
    os.environ.update(HWLOC_COMPONENTS="-gl", OMP_NUM_THREADS="1")  # As torchrun sets the latter.
    os.environ["PYTHONPATH"] = str(ROOT / "bench")  # The ranks import the harness.
    for measure in (gloo_figures, mpi_figures):
        with tempfile.TemporaryDirectory() as folder:
            yield from measure(folder)
