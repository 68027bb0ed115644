"""The file sinks: beside other writers, with a long backlog, and with a column that comes late."""

from __future__ import annotations

import contextlib
import io
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import steptally
import steptally.tensorboard
from harness import Figure

FILE_SINKS = ["tensorboard", "csv", "jsonl"]
METRICS = {f"train/metric_{index}": 1 / (index + 3) for index in range(20)}
ROUNDS = 3

# Takes a folder and a number of steps, and returns the seconds that count.
Job = Callable[[str, int], float]


def step_times(*jobs: tuple[Job, int]) -> list[float]:
    """The least seconds for a step of each job. They take turns, so that noise hits all alike."""
    best = [float("inf")] * len(jobs)
    for _ in range(ROUNDS):
        for index, (job, steps) in enumerate(jobs):
            with tempfile.TemporaryDirectory() as folder:
                best[index] = min(best[index], job(folder, steps) / steps)
    return best


def train(run: steptally.Run, steps: int) -> None:
    for _ in range(steps):
        for name, value in METRICS.items():
            run.log(name, value)
        run.commit()


def ours_from_open_to_close(folder: str, steps: int) -> float:
    start = time.perf_counter()
    with steptally.Run(folder, sinks="tensorboard", backend="serial") as run:
        train(run, steps)
    return time.perf_counter() - start


def writer_from_open_to_close(writer_class: type) -> Job:
    def job(folder: str, steps: int) -> float:
        start = time.perf_counter()
        with writer_class(folder) as writer:
            for step in range(steps):
                for name, value in METRICS.items():
                    writer.add_scalar(name, value, step)
        return time.perf_counter() - start

    return job


def trackio_from_open_to_close(_folder: str, steps: int) -> float:
    import trackio

    with contextlib.redirect_stdout(io.StringIO()):
        start = time.perf_counter()
        trackio.init("bench", embed=False, auto_log_gpu=False, auto_log_cpu=False)
        for step in range(steps):
            trackio.log(METRICS, step)
        trackio.finish()
        return time.perf_counter() - start


def trackio_figure() -> Figure:
    with tempfile.TemporaryDirectory() as store:
        # Its other variables would send the run to a server.
        for name in [name for name in os.environ if name.startswith("TRACKIO_")]:
            del os.environ[name]
        os.environ["TRACKIO_DIR"] = store
        ours, theirs = step_times(
            (ours_from_open_to_close, 10_000), (trackio_from_open_to_close, 10_000)
        )
    work = "A step of 20 metrics, from open to close"
    return Figure(work, ours, peer="Trackio, local", theirs=theirs)


def tensorboard_figures() -> Iterator[Figure]:
    import tensorboardX
    from torch.utils.tensorboard import SummaryWriter

    steps = 10_000
    ours, drop_in, torch_time, x_time = step_times(
        (ours_from_open_to_close, steps),
        (writer_from_open_to_close(steptally.tensorboard.SummaryWriter), steps),
        (writer_from_open_to_close(SummaryWriter), steps),
        (writer_from_open_to_close(tensorboardX.SummaryWriter), steps // 10),
    )
    work = "A step of 20 metrics into TensorBoard, from open to close"
    yield Figure(work, ours, peer="SummaryWriter", theirs=torch_time, times_faster=100)
    yield Figure(work, ours, peer="tensorboardX", theirs=x_time)
    work = "A step of 20 add_scalar calls to our SummaryWriter, from open to close"
    yield Figure(work, drop_in, peer="torch's", theirs=torch_time, times_faster=50)


def ours_into_csv(folder: str, steps: int) -> float:
    with steptally.Run(folder, sinks="csv", backend="serial") as run:
        start = time.perf_counter()
        train(run, steps)
        return time.perf_counter() - start


def lightning_into_csv(folder: str, steps: int) -> float:
    from pytorch_lightning.loggers import CSVLogger

    logger = CSVLogger(folder)
    logger.save()
    start = time.perf_counter()
    for step in range(steps):
        logger.log_metrics(METRICS, step)
        logger.save()  # As Lightning's Trainer does.
    return time.perf_counter() - start


def csv_figures() -> Iterator[Figure]:
    ours, theirs = step_times((ours_into_csv, 100_000), (lightning_into_csv, 2000))
    work = "A step of 20 metrics into CSV, on the training thread"
    yield Figure(work, ours, peer="Lightning's CSVLogger", theirs=theirs, times_faster=10)


def peak_bytes() -> int:
    """On Linux, getrusage would count the parent's memory from before the exec."""
    status = Path("/proc/self/status")
    if not status.exists():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])


def deliver_backlog(folder: str) -> list[float]:
    with steptally.Run(folder) as run:
        train(run, 500_000)
    start = time.perf_counter()
    steptally.Run(folder, sinks=FILE_SINKS).close()
    return [time.perf_counter() - start, peak_bytes()]


def slowest_step(run: steptally.Run, until: Callable[[], bool]) -> float:
    slowest = 0.0
    while not until():
        start = time.perf_counter()
        train(run, 1)
        slowest = max(slowest, time.perf_counter() - start)
        time.sleep(0.001)
    return slowest


def add_late_column(folder: str) -> list[float]:
    table = Path(folder, "metrics.csv")
    with steptally.Run(folder, sinks="csv") as run:
        train(run, 1_000_000)
        run.flush()
        narrow, start = table.stat().st_ino, time.perf_counter()
        run.log("late", 1)
        during = slowest_step(run, until=lambda: table.stat().st_ino != narrow)
        end = 2 * time.perf_counter() - start
        after = slowest_step(run, until=lambda: time.perf_counter() > end)
    return [during, after, peak_bytes()]


def in_fresh_process(work: Callable[[str], list[float]]) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-W", "ignore", __file__, work.__name__, folder]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def figures() -> Iterator[Figure]:
    yield from tensorboard_figures()
    yield trackio_figure()
    yield from csv_figures()

    seconds, peak = in_fresh_process(deliver_backlog)
    work = "A backlog of ten million points into the three file sinks"
    yield Figure(work, seconds)
    yield Figure(f"{work}: the process's memory", peak, "B", at_most=50e6)

    during, after, peak = in_fresh_process(add_late_column)
    work = "A new CSV column after a million rows"
    yield Figure(f"{work}: the slowest step", during, peer="with no new column", theirs=after)
    yield Figure(f"{work}: the process's memory", peak, "B", at_most=50e6)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](sys.argv[2])))
