"""From the start of a server until its first chart has all of its runs, beside TensorBoard.

Each server is asked what its page asks: which runs there are until it has them all, then the names
of the series, then one chart. No browser draws it. The runs of a sweep are links to one file.
"""

from __future__ import annotations

import contextlib
import json
import os
import random
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import steptally
from harness import Figure, best_times

PROGRAM = Path(sys.executable).parent / "steptally"
TENSORBOARD = [sys.executable, "-m", "tensorboard.main", "--load_fast=true"]
FIRST = "train/metric_0"
PAUSE = 0.02


def rows_of(series: int, steps: int) -> Iterator[dict[str, float]]:
    generator = random.Random(0)
    names = [f"train/metric_{n}" for n in range(series)]
    rows = [{name: generator.uniform(1, 2) for name in names} for _ in range(min(steps, 4999))]
    return (rows[step % len(rows)] for step in range(steps))


def write_events(folder: Path, series: int, steps: int) -> None:
    """An event for each point, as add_scalar writes them."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter

    folder.mkdir(parents=True)
    records = RecordWriter(str(folder / "events.out.tfevents.1700000000.bench"))
    records.write(Event(wall_time=1.7e9, file_version="brain.Event:2").SerializeToString())
    for step, row in enumerate(rows_of(series, steps)):
        for name, value in row.items():
            event = Event(wall_time=1.7e9 + step, step=step)
            event.summary.value.add(tag=name, simple_value=value)
            records.write(event.SerializeToString())
    records.close()


def write_log(folder: Path, series: int, steps: int) -> None:
    with steptally.Run(folder) as run:
        for row in rows_of(series, steps):
            run.log_dict(row)
            run.commit()


def multiply(first: Path, count: int) -> None:
    (file,) = first.iterdir()
    for index in range(1, count):
        (first.parent / str(index)).mkdir()
        os.link(file, first.parent / str(index) / file.name)


def get(address: str) -> bytes:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as response:
        return response.read()


@contextlib.contextmanager
def started(*command: object) -> Iterator[tuple[str, int]]:
    """The server's address and process."""
    words = [*map(str, command), "--host", "127.0.0.1", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(words, text=True, start_new_session=True, **pipes) as server:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\S+", line) for line in server.stdout)
            yield next(filter(None, found))[0], server.pid
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def ask(address: str, route: str, query: str = "") -> bytes:
    return get(f"{address.replace('/?', f'/api/{route}?')}&{query}")


def our_chart(address: str) -> bytes:
    news = {"version": 0, "loading": 1}
    while (news := json.loads(ask(address, "runs", f"since={news['version']}")))["loading"]:
        time.sleep(PAUSE)
    ask(address, "names")
    return ask(address, "curves", f"name={FIRST}")


def our_seconds(root: Path, runs: int, steps: int) -> float:
    start = time.perf_counter()
    with started(PROGRAM, "serve", root) as (address, _):
        chart = our_chart(address)
        seconds = time.perf_counter() - start
    assert [curve["count"] for curve in json.loads(chart)["curves"]] == [steps] * runs
    return seconds


def their_seconds(root: Path, runs: int, steps: int) -> float:
    request = quote(json.dumps([{"plugin": "scalars", "tag": FIRST}]))
    start = time.perf_counter()
    with started(*TENSORBOARD, "--logdir", root) as (address, _):
        while len(json.loads(get(f"{address}data/runs"))) < runs:
            time.sleep(5 * PAUSE)
        asking = f"{address}data/plugin/timeseries/timeSeries?requests={request}"
        while True:
            chart = get(asking)
            seconds = time.perf_counter() - start
            lines = json.loads(chart)[0].get("runToSeries", {}).values()
            if [line[-1]["step"] for line in lines] == [steps - 1] * runs:
                break
            start = time.perf_counter() - seconds  # Our parsing is no time of theirs.
        start = time.perf_counter()
        get(f"{address}data/plugin/timeseries/tags")
        return seconds + time.perf_counter() - start


def first_charts(folder: Path) -> Iterator[Figure]:
    for what, (runs, series, steps), targets in [
        ("200 runs of 20 series and 10,000 steps", (200, 20, 10_000), (3, 10)),
        ("one run of 10,000 series and 100 steps", (1, 10_000, 100), (5, 5)),
    ]:
        events, logs = folder / f"events{runs}", folder / f"logs{runs}"
        for write, root in [(write_events, events), (write_log, logs)]:
            write(root / "0", series, steps)
            multiply(root / "0", runs)
        sides = [(their_seconds, events), (our_seconds, events), (our_seconds, logs)]
        rounds = [[measure(root, runs, steps) for measure, root in sides] for _ in range(3)]
        theirs, *ours = map(min, zip(*rounds))
        for kind, seconds, target in zip(["event files", "run logs"], ours, targets):
            work = f"first chart, {what}, as {kind}"
            yield Figure(work, seconds, peer="TensorBoard", theirs=theirs, times_faster=target)


def large_boards(folder: Path) -> Iterator[Figure]:
    for what, runs, series, steps in [
        ("1,000 runs of 20 series and 5,000 steps", 1000, 20, 5000),
        ("1,000 runs of 1,000 series and 100 steps", 1000, 1000, 100),
        ("one run of 100 million points", 1, 50, 2_000_000),
    ]:
        root = folder / f"large{series}"
        write_log(root / "0", series, steps)
        multiply(root / "0", runs)
        with started(PROGRAM, "serve", root) as (address, process):
            our_chart(address)
            charts = [f"name=train/metric_{n}&smooth=0.9" for n in range(19)]
            times = best_times(
                *(lambda c=c, a=address: ask(a, "curves", c) for c in charts), rounds=1
            )
            status = Path(f"/proc/{process}/status").read_text()
        peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])
        yield Figure(f"serve, {what}: peak memory", peak, "B", at_most=500e6)
        yield Figure(f"serve, {what}: a smoothed chart", statistics.median(times))


def figures() -> Iterator[Figure]:
    for measure in (first_charts, large_boards):
        with tempfile.TemporaryDirectory() as folder:
            yield from measure(Path(folder))
