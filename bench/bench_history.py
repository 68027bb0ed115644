"""A run into pandas, beside pandas reading the same table by itself."""

from __future__ import annotations

import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import steptally
from harness import Figure, best_times

NAMES = [f"train/metric_{number}" for number in range(10)]


def write_run(folder: Path, points: int, sinks: list[str]) -> None:
    uniform = random.Random(0).random
    with steptally.Run(folder, sinks=sinks, sync_every=1000) as run:
        for _ in range(points // len(NAMES)):
            for name in NAMES:
                run.log(name, uniform())
            run.commit()


def frame_of(path: Path) -> pd.DataFrame:
    return steptally.read(path).to_pandas()


def run_log(folder: Path) -> Iterator[Figure]:
    write_run(folder, 10_000_000, ["csv"])
    table = folder / "metrics.csv"
    pd.testing.assert_frame_equal(frame_of(folder), pd.read_csv(table))
    ours, theirs = best_times(lambda: frame_of(folder), lambda: pd.read_csv(table))
    work = "read(...).to_pandas(), a run log of ten million points"
    yield Figure(work, ours, peer="pandas.read_csv", theirs=theirs, times_faster=3)


def tables(folder: Path) -> Iterator[Figure]:
    write_run(folder, 2_000_000, ["csv", "jsonl"])
    table, lines = folder / "metrics.csv", folder / "metrics.jsonl"
    for path in (table, lines):
        pd.testing.assert_frame_equal(frame_of(path), frame_of(folder), check_exact=True)

    def on_one_thread() -> None:
        with pd.option_context("mode.max_threads", 1):
            pd.read_csv(table)

    ours, theirs, alone = best_times(
        lambda: frame_of(table), lambda: pd.read_csv(table), on_one_thread
    )
    work = "read(...).to_pandas(), a CSV file of two million points"
    yield Figure(work, ours, peer="pandas.read_csv", theirs=theirs, times_faster=1)
    yield Figure(work, ours, peer="pandas.read_csv on one thread", theirs=alone)

    ours, theirs = best_times(lambda: frame_of(lines), lambda: pd.read_json(lines, lines=True))
    work = "read(...).to_pandas(), a JSONL file of two million points"
    yield Figure(work, ours, peer="pandas.read_json", theirs=theirs, times_faster=2)


def figures() -> Iterator[Figure]:
    for measure in (run_log, tables):
        with tempfile.TemporaryDirectory() as folder:
            yield from measure(Path(folder))
