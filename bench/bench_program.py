"""The steptally program, timed as a whole process."""

from __future__ import annotations

import itertools
import math
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import steptally
from harness import Figure, best_times

PROGRAM = Path(sys.executable).parent / "steptally"
SERIES = 50
STREAMING = {"show": [], "check": [], "plot": ["s0"], "export": ["--format", "csv"]}


def call(*arguments: object) -> None:
    subprocess.run([PROGRAM, *map(str, arguments)], stdout=subprocess.DEVNULL, check=True)


def time_and_memory(*arguments: object) -> tuple[float, float]:
    """GNU time starts the program, because a child of ours would count our memory as its own."""
    command = ["time", "--format", "%M", PROGRAM, *map(str, arguments)]
    reports = []

    def work() -> None:
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "check": True}
        reports.append(subprocess.run(command, **options).stderr)

    (seconds,) = best_times(work, rounds=1)
    return seconds, 1024 * int(reports[0].split()[-1])


def data_server_seconds(folder: Path) -> float:
    """How long the server says that its load took, which leaves out its start."""
    import tensorboard_data_server

    command = [tensorboard_data_server.server_binary(), "--logdir", folder, "--verbose"]
    command += ["--host", "127.0.0.1", "--port", "0", "--reload", "once", "--die-after-stdin"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as server:
        for line in server.stderr:
            if found := re.search(r"Finished load cycle \(([\d.]+)(m?)s\)", line):
                server.terminate()
                return float(found[1]) * (1e-3 if found[2] else 1)
    raise RuntimeError("TensorBoard's data server ended without loading")


def event_file(folder: Path) -> Iterator[Figure]:
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    folder.mkdir()
    with open(folder / "events.out.tfevents.1700000000.bench", "wb") as file:
        records = RecordWriter(file)
        records.write(Event(wall_time=1.7e9, file_version="brain.Event:2").SerializeToString())
        for step, tag in itertools.product(range(20_000), range(10)):
            event = Event(wall_time=1.7e9 + step + tag / 1000, step=step)
            event.summary.value.add(tag=f"train/metric_{tag}", simple_value=math.sin(step + tag))
            records.write(event.SerializeToString())

    (ours,) = best_times(lambda: call("show", folder), rounds=15)
    (theirs,) = best_times(lambda: EventAccumulator(str(folder), {"scalars": 0}).Reload(), rounds=3)
    work = "show, an event file of 200,000 points"
    yield Figure(work, ours, peer="EventAccumulator", theirs=theirs, times_faster=300)
    theirs = min(data_server_seconds(folder) for _ in range(5))
    yield Figure(work, ours, peer="TensorBoard's Rust loader", theirs=theirs, times_faster=1)


def log_until(run: steptally.Run, steps: int, series: int = SERIES) -> None:
    generator = random.Random(run.step)
    rows = [{f"s{n}": generator.uniform(1, 2) for n in range(series)} for _ in range(4999)]
    for row in itertools.islice(itertools.cycle(rows), steps - run.step):
        run.log_dict(row)
        run.commit()
    run.flush()


def long_run(folder: Path) -> Iterator[Figure]:
    """One run grows to 10, 50 and 100 million points, and is measured at each size."""
    with steptally.Run(folder) as run:
        log_until(run, 200_000)
        short = {name: time_and_memory(name, folder, *rest)[0] for name, rest in STREAMING.items()}

        log_until(run, 1_000_000)
        page = folder / "report.html"
        call("report", *[folder] * 10, "-o", page)
        work = "report, 10 runs with 50 series of a million points"
        yield Figure(work, page.stat().st_size, "B", at_most=10e6)
        log_until(run, 2_000_000)

    for name, rest in STREAMING.items():
        seconds, memory = time_and_memory(name, folder, *rest)
        work, linear = f"{name}, 100 million points", 10 * short[name]
        yield Figure(work, seconds, peer="10 x its time on a tenth", theirs=linear, at_most=1.5)
        yield Figure(f"{work}: peak memory", memory, "B", at_most=100e6)
    _, memory = time_and_memory("plot", folder, "*", "--against", "elapsed", "--smooth", 0.9)
    yield Figure("plot, all 100 million points drawn: peak memory", memory, "B", at_most=100e6)


def many_runs(folder: Path) -> Iterator[Figure]:
    """The thousand logs of each length are links to one, to spare the disk."""
    lengths = [10_000, 1_000_000]
    for steps in lengths:
        with steptally.Run(folder / str(steps) / "0") as run:
            log_until(run, steps, series=5)
        for index in range(1, 1000):
            copy = folder / str(steps) / str(index)
            copy.mkdir()
            (copy / "run.tally").hardlink_to(folder / str(steps) / "0/run.tally")
    short, long = best_times(*(lambda n=n: call("ls", folder / str(n), "-m", "*") for n in lengths))
    work = "ls, 1,000 run logs of a million rows"
    yield Figure(work, long, peer="of 10,000 rows", theirs=short, at_most=1.3)


def figures() -> Iterator[Figure]:
    for measure in (event_file, many_runs, long_run):
        with tempfile.TemporaryDirectory() as folder:
            yield from measure(Path(folder) / "runs")
