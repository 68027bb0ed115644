"""What Python pays for a timer, a vector, and readings of the machine."""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np
import psutil
from bench_log import per_call

import steptally
from harness import Figure

LENGTH = 256


def timer(run: steptally.Run) -> Figure:
    ours, floor = per_call(
        "with run.timer('data'): pass",
        "start = clock(); run.log('by hand', clock() - start)",
        run=run,
        clock=time.perf_counter,
    )
    return Figure("an empty timer block", ours, "s", "two perf_counter and a log", floor, at_most=2)


def vectors(run: steptally.Run) -> Iterator[Figure]:
    array = np.random.default_rng(0).random(LENGTH)
    for kind, values in (("a list", array.tolist()), ("an array", array)):
        ours, theirs = per_call(
            "run.log_vector('vector', values)",
            "run.log_dict(named)",
            calls=500,
            run=run,
            values=values,
            named={f"named/{index}": value for index, value in enumerate(array.tolist())},
        )
        work = f"log_vector of {LENGTH} floats in {kind}"
        yield Figure(work, ours, "s", "log_dict of them", theirs, at_most=1)


def ask_psutil() -> None:
    psutil.cpu_percent()
    psutil.virtual_memory()
    psutil.disk_io_counters()
    psutil.net_io_counters()


def system(run: steptally.Run) -> Iterator[Figure]:
    [between] = per_call("run.log_system()", calls=1000, run=run)
    yield Figure("log_system between two looks at the machine", between)
    least = [float("inf")] * 2
    for _ in range(10):
        for index, work in enumerate((run.log_system, ask_psutil)):
            time.sleep(0.11)
            start = time.perf_counter()
            work()
            least[index] = min(least[index], time.perf_counter() - start)
    yield Figure("log_system when it looks", least[0], "s", "four calls of psutil", least[1])


def figures() -> Iterator[Figure]:
    with steptally.Run() as run:
        yield timer(run)
        yield from vectors(run)
        yield from system(run)
