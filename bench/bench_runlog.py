"""The run log: its size, a commit beside a bare write, reopening, and memory over a long run."""

from __future__ import annotations

import os
import random
import struct
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import steptally
from harness import Figure, best_times

METRICS = 20


def write_run(folder: Path, rows: int, *, float32: bool) -> Path:
    numbers = [random.random() for _ in range(METRICS)]
    if float32:
        numbers = [struct.unpack("f", struct.pack("f", number))[0] for number in numbers]
    values = {f"train/metric_{index}": number for index, number in enumerate(numbers)}
    with steptally.Run(folder, config={"lr": 3e-4}) as run:
        for _ in range(rows):
            run.log_dict(values)
            run.commit()
    return folder / "run.tally"


def read_file(path: Path) -> None:
    block = bytearray(1 << 17)
    with open(path, "rb", buffering=0) as file:
        while file.readinto(block):
            pass


def size_and_reopening(scratch: Path) -> Iterator[Figure]:
    rows = 500_000
    narrow = write_run(scratch / "narrow", rows, float32=True)
    wide = write_run(scratch / "wide", rows, float32=False)
    for kind, path, limit in ("doubles", wide, 10), ("float32", narrow, 6):
        size = path.stat().st_size / rows / METRICS
        yield Figure(f"Run log, a point of {METRICS} {kind} a row", size, "B", at_most=limit)

    runs: list[steptally.Run] = []
    ours = theirs = float("inf")
    for _ in range(7):
        opening, reading = best_times(
            lambda: runs.append(steptally.Run(wide.parent)), lambda: read_file(wide), rounds=1
        )
        runs.pop().close()
        ours, theirs = min(ours, opening), min(theirs, reading)
    yield Figure(
        "Reopening a run of ten million points", ours, "s", "reading the file", theirs, at_most=3
    )


def commit_one_metric(run: steptally.Run, count: int) -> None:
    for _ in range(count):
        run.log("loss", 2.3)
        run.commit()


def commit_beside_write(scratch: Path) -> Iterator[Figure]:
    count, record = 50_000, bytes(35)
    with steptally.Run(scratch / "commits") as run, open(scratch / "bare", "wb") as file:
        descriptor = file.fileno()

        def write() -> None:
            for _ in range(count):
                os.write(descriptor, record)

        ours, theirs = best_times(lambda: commit_one_metric(run, count), write)
    yield Figure("A log and a commit to the run log", ours / count, "s", "os.write", theirs / count)


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def memory_over_a_long_run(scratch: Path) -> Iterator[Figure]:
    with steptally.Run(scratch / "long") as run:
        commit_one_metric(run, 100_000)
        early = resident_bytes()
        commit_one_metric(run, 9_900_000)
        late = resident_bytes()
    yield Figure("Memory after ten million commits", late, "B", "after 100,000", early, 1.02)


def figures() -> Iterator[Figure]:
    warnings.filterwarnings("ignore", "continuing the run")
    random.seed(0)
    for measure in size_and_reopening, commit_beside_write, memory_over_a_long_run:
        with tempfile.TemporaryDirectory() as scratch:
            yield from measure(Path(scratch))
