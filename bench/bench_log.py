"""What Python pays to log, to commit and to import, and what many names cost in memory."""

from __future__ import annotations

import operator
import shutil
import subprocess
import tempfile
import timeit
import venv
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torchmetrics

import steptally
from harness import Figure, best_times

MANY_NAMES = """
import sys, steptally
def print_peak():  # Unlike ru_maxrss, this does not start from the size of the parent.
    print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
with steptally.Run(sys.argv[1]) as run:
    for step in range(3):
        for index in range(100_000):
            run.log(f"layer/{index}/norm", 0.1 * (index + step), on_epoch=True)
        run.commit()
    run.end_epoch()
print_peak()
assert len(run.callback_metrics) == 300_000
print_peak()
"""


def per_call(*statements: str, calls: int = 20_000, **names: object) -> list[float]:
    """The seconds that each statement takes. Many short turns get past a busy machine's noise."""
    timers = [timeit.Timer(statement, globals=names) for statement in statements]
    times = best_times(*(partial(timer.timeit, calls) for timer in timers), rounds=60)
    return [seconds / calls for seconds in times]


def scalars(run: steptally.Run) -> Iterator[Figure]:
    floor, plain, options, small = per_call(
        'operator.is_("a", 2.3)',
        'run.log("a", 2.3)',
        'run.log("b", 2.3, weight=32, on_epoch=True, prog_bar=True)',
        'run.log("a", small)',
        run=run,
        operator=operator,
        small=np.float32(2.3),
    )
    yield Figure("log a float", plain, "s", "operator.is_", floor, at_most=2.5)
    yield Figure("log a float with three options", options, "s", "operator.is_", floor)
    yield Figure("log a numpy float32", small, "s", "operator.is_", floor)

    current, held = per_call(
        'steptally.log("a", 2.3)', 'run.log("a", 2.3)', run=run, steptally=steptally
    )
    assert steptally.current() is run
    yield Figure("steptally.log of a float", current, "s", "run.log", held, at_most=2)

    loss = torch.tensor(2.3, requires_grad=True) * 1
    ours, item = per_call('run.log("a", loss)', "loss.item()", calls=5000, run=run, loss=loss)
    yield Figure("log a CPU tensor with a gradient", ours, "s", "item()", item, at_most=1.5)
    ours, theirs = per_call(
        'run.log("a", loss, weight=32)',
        "metric.update(loss, 32)",
        calls=100,
        run=run,
        loss=loss,
        metric=torchmetrics.MeanMetric(),
    )
    yield Figure("log a CPU tensor with a weight", ours, "s", "MeanMetric.update", theirs)


def reducers(run: steptally.Run) -> Iterator[Figure]:
    targets = {"total": 1.1, "rate": 1.1, "std": 2}
    statements = (f'run.log("{name}", 2.3, reduce="{name}")' for name in ["mean", *targets])
    mean, *times = per_call(*statements, run=run)
    for (name, target), ours in zip(targets.items(), times):
        yield Figure(f'log with reduce="{name}"', ours, "s", 'reduce="mean"', mean, at_most=target)


def samples(run: steptally.Run) -> Iterator[Figure]:
    values = np.random.default_rng(0).standard_normal(1_000_000, dtype=np.float32)
    ours, theirs = per_call(
        'run.log_samples("s", values)', 'values.sum(dtype="f8")', calls=2, run=run, values=values
    )
    yield Figure("log_samples of a million float32", ours, "s", "numpy's sum", theirs, at_most=2)


def commits() -> Iterator[Figure]:
    values = {f"metric/{index}": 0.1 * index for index in range(20)}
    with tempfile.TemporaryDirectory() as folder, steptally.Run(folder) as on_disk:
        for place, run in [("in memory", steptally.Run()), ("to the run log", on_disk)]:
            step = "run.log_dict(values); run.commit()"
            (ours,) = per_call(step, calls=200, run=run, values=values)
            yield Figure(f"log_dict of 20 metrics and commit, {place}", ours)


def install_alone(folder: Path) -> Path:
    """A Python that has only this package, and none of an editable install's start-up hooks."""
    venv.create(folder, symlinks=True)
    package = next(folder.glob("lib/*/site-packages")) / "steptally"
    shutil.copytree(Path(steptally.__file__).parent, package)
    shutil.copy(steptally._core.__file__, package)
    return folder / "bin" / "python"


def processes(folder: Path) -> Iterator[Figure]:
    interpreter = install_alone(folder / "venv")

    def python(*arguments: str | Path) -> bytes:
        return subprocess.check_output([interpreter, "-c", *arguments])

    peak, viewed = (int(size) * 1024 for size in python(MANY_NAMES, folder / "run").split())
    yield Figure("a process with 100,000 names, each on step and epoch", peak, "B", at_most=150e6)
    yield Figure("the same, once the views hold all 300,000 results", viewed, "B")
    ours, bare = best_times(partial(python, "import steptally"), partial(python, "pass"), rounds=25)
    yield Figure("python -c 'import steptally'", ours, "s", "python -c pass", bare, at_most=2)


def figures() -> Iterator[Figure]:
    for group in (scalars, reducers, samples):
        with steptally.Run() as run:
            yield from group(run)
    yield from commits()
    with tempfile.TemporaryDirectory() as folder:
        yield from processes(Path(folder))
