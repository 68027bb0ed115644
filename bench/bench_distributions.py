"""Quantiles and histograms, beside numpy and torch's SummaryWriter."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator

import numpy as np
import torch
from bench_log import per_call
from torch.utils.tensorboard import SummaryWriter

import steptally
from harness import Figure, best_times

STEPS = 50


def histogram(values: np.ndarray) -> Figure:
    """Both sides end with all of their steps in the event file."""
    tensor = torch.from_numpy(values)
    with tempfile.TemporaryDirectory() as folder:
        run = steptally.Run(f"{folder}/ours", sinks=["tensorboard"])
        with run, SummaryWriter(f"{folder}/theirs") as writer:

            def log() -> None:
                for _ in range(STEPS):
                    run.log_samples("weights", tensor, reduce="histogram")
                    run.commit()
                run.flush()

            def add() -> None:
                for step in range(STEPS):
                    writer.add_histogram("weights", tensor, step)
                writer.flush()

            ours, theirs = best_times(log, add, rounds=4)
    work = "a histogram of a million float32, into TensorBoard"
    return Figure(work, ours / STEPS, "s", "add_histogram", theirs / STEPS, times_faster=25)


def quantiles(values: np.ndarray) -> Iterator[Figure]:
    with steptally.Run() as run:
        ours, theirs = per_call(
            'run.log_samples("x", values, reduce=("p50", "p99")); run.commit()',
            "np.quantile(values, (0.5, 0.99))",
            calls=2,
            run=run,
            values=values,
            np=np,
        )
        work = "p50 and p99 of a million float32"
        yield Figure(work, ours, "s", "numpy.quantile", theirs, times_faster=8)

        # Windows of the first size keep their values, and those of the second count them.
        for size in (1000, 20_000):
            loop = 'for value in values: run.log("{0}", value, reduce="{0}")\nrun.commit()'
            floats = values[:size].astype(float).tolist()
            ours, mean = per_call(
                loop.format("p99"),
                loop.format("mean"),
                calls=20_000 // size,
                run=run,
                values=floats,
            )
            work = f'log with reduce="p99", {size:,} to a commit'
            yield Figure(work, ours / size, "s", 'reduce="mean"', mean / size, at_most=2)


def figures() -> Iterator[Figure]:
    values = np.random.default_rng(0).standard_normal(1_000_000, dtype=np.float32)
    yield histogram(values)
    yield from quantiles(values)
