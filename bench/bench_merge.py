"""What an all-gather exchange costs one rank as the job grows, with the other ranks simulated."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator

from harness import NATIVE, Figure

METRICS = 100


def simulate(ranks: int, *how: str) -> tuple[float, ...]:
    """Seconds a commit, bytes a rank on the wire, and the peak bytes of the process's data."""
    command = [NATIVE / "bench" / "merge", str(ranks), str(METRICS), *how]
    return tuple(map(float, subprocess.check_output(command, text=True).split()))


def figures() -> Iterator[Figure]:
    # The sizes take turns, so that noise hits all alike.
    turns = [[simulate(ranks) for ranks in (128, 1024, 16384)] for _ in range(3)]
    (base_seconds, _, base_memory), (seconds, wire, memory), (most_seconds, _, most_memory) = map(
        min, zip(*turns)
    )
    yield Figure(f"Merging {METRICS} metrics from 1,024 ranks", seconds, at_most=5e-3)
    yield Figure("On the wire, a metric a rank", wire / METRICS, "B", at_most=32)
    # Proportional growth gives 1; the tenth above it is for the noise of two timings.
    for ranks, took, held in (1024, seconds, memory), (16384, most_seconds, most_memory):
        peer = "at 128 ranks"
        work = f"a rank, at {ranks:,} ranks"
        yield Figure(f"Merge time {work}", took / ranks, "s", peer, base_seconds / 128, 1.1)
        yield Figure(f"Memory {work}", held / ranks, "B", peer, base_memory / 128, 1)
