"""How an exchange along the tree grows with the job: on real gloo ranks, and on simulated ones."""

from __future__ import annotations

import os
import random
from collections.abc import Iterator
from pathlib import Path

from bench_merge import METRICS, simulate

from harness import ROOT, Figure
from support.ranks import Ranks

MANY_METRICS, WARM_STEPS, STEPS = 1000, 10, 20


def bytes_written() -> int:
    """By all threads, as the kernel counts them. gloo sends with writev."""
    fields = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(fields["wchar"])


def bytes_a_commit(rank: int) -> float:
    import steptally

    draw = random.Random(rank)
    with steptally.Run() as run:
        for step in range(WARM_STEPS + STEPS):
            if step == WARM_STEPS:
                before = bytes_written()
            values = {f"train/metric_{number}": draw.random() for number in range(MANY_METRICS)}
            run.log_dict(values, weight=draw.randint(1, 60))
            run.commit()
        return (bytes_written() - before) / STEPS


def busiest_ranks_bytes(world_size: int) -> float:
    with Ranks(world_size) as ranks:
        sent: float = max(ranks.run(bytes_a_commit))
    assert sent > 8 * MANY_METRICS, "this kernel or this gloo does not count what is sent"
    return sent


def figures() -> Iterator[Figure]:
    os.environ["PYTHONPATH"] = str(ROOT / "bench")  # The ranks import the harness.
    work = f"Bytes that the busiest of 32 gloo ranks sends for {MANY_METRICS:,} metrics"
    yield Figure(work, busiest_ranks_bytes(32), "B", "of 4", busiest_ranks_bytes(4), at_most=3.5)

    # They take turns, so that noise hits both alike.
    tries = [(simulate(16384, "tree"), simulate(128, "tree")) for _ in range(5)]
    (seconds, _, memory), (base_seconds, _, _) = map(min, zip(*tries))
    work = f"an exchange of {METRICS} metrics along a tree of 16,384 simulated ranks"
    yield Figure(f"One rank's time in {work}", seconds, "s", "of 128", base_seconds, at_most=3)
    yield Figure(f"One rank's peak memory in {work}", memory, "B", at_most=2e6)
