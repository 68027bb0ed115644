"""A run log into pandas, beside pandas reading the same table from CSV."""

from __future__ import annotations

import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import steptally
from harness import Figure, best_times

ROWS = 1_000_000
NAMES = [f"train/metric_{number}" for number in range(10)]


def write_run(folder: Path) -> None:
    """The run log, and the same table from the CSV sink."""
    uniform = random.Random(0).random
    with steptally.Run(folder, sinks=["csv"], sync_every=1000) as run:
        for _ in range(ROWS):
            for name in NAMES:
                run.log(name, uniform())
            run.commit()


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = folder / "metrics.csv"
        write_run(folder)
        # pandas' default parser is off in the last digits.
        pd.testing.assert_frame_equal(steptally.read(folder).to_pandas(), pd.read_csv(table))
        ours, theirs, from_csv = best_times(
            lambda: steptally.read(folder).to_pandas(),
            lambda: pd.read_csv(table),
            lambda: steptally.read(table).to_pandas(),
            rounds=3,
        )
    work = "read(...).to_pandas(), ten million points"
    yield Figure(work, ours, peer="pandas.read_csv", theirs=theirs, times_faster=3)
    yield Figure(f"{work} in CSV", from_csv, peer="pandas.read_csv", theirs=theirs)
