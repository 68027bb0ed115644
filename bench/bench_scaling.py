"""Whether any cost grows faster than the work: CPU time at a usual size, and at ten times that.

Each case prepares its input in a folder and returns the work to time. Linear work takes ten times
as long, or up to twenty once a hash table outgrows the caches; quadratic work, a hundred times.
"""

from __future__ import annotations

import json
import resource
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import steptally
from harness import Figure

PROGRAM = Path(sys.executable).parent / "steptally"
SINKS = ["csv", "jsonl", "tensorboard"]
Work = Callable[[], object]


def write(folder: Path, rows: int, names: int = 5, **options: object) -> Path:
    values = {f"layer/{number}": number / 7 for number in range(names)}
    with steptally.Run(folder, **options) as run:
        for _ in range(rows):
            run.log_dict(values, on_epoch=True)
            run.commit()
    return folder


def program(*arguments: object, stderr: int | None = None) -> Work:
    command = [PROGRAM, *map(str, arguments)]
    return lambda: subprocess.run(command, stdout=subprocess.DEVNULL, stderr=stderr, check=True)


def names(folder: Path, size: int) -> Work:
    return lambda: steptally.read(write(folder, 5, size, sinks=SINKS))


def names_one_by_one(folder: Path, size: int) -> Work:
    def work() -> None:
        with steptally.Run(folder, sinks=["jsonl", "tensorboard"]) as run:
            for number in range(size):
                run.log(f"layer/{number}", 0.5)
                run.commit()
        steptally.read(folder)

    return work


def names_shown(folder: Path, size: int) -> Work:
    return program("show", write(folder, 20, size))


def names_listed(folder: Path, size: int) -> Work:
    return program("ls", write(folder, 1, size), "-m", "*")


def names_in_other_commands(folder: Path, size: int) -> Work:
    run = write(folder, 2, size)
    commands = ["check"], ["tail"], ["report"], ["compare", "--exact", "--all", run]
    return lambda: [program(*command, run)() for command in commands]


def names_in_a_state(folder: Path, size: int) -> Work:
    run = steptally.Run()
    run.log_dict({f"layer/{number}": 0.5 for number in range(size)}, on_epoch=True)
    return lambda: (run.load_state_dict(run.state_dict()), run.close())


def derived(folder: Path, size: int) -> Work:
    def work() -> None:
        with steptally.Run(folder) as run:
            for number in range(size):
                run.derive(f"size/{number}", abs, f"layer/{number}")
                run.log(f"layer/{number}", 0.5)
            run.commit()

    return work


def ids(folder: Path, size: int) -> Work:
    batches = np.random.default_rng(0).permutation(size).reshape(-1, 1000)

    def work() -> None:
        with steptally.Run() as run:
            for batch in batches:
                run.log_samples("accuracy", batch, ids=batch, on_epoch=True)
                run.commit()

    return work


def config_keys(folder: Path, size: int) -> Work:
    config = {f"layer {number}": {"width": number} for number in range(size)}
    return lambda: steptally.read(write(folder, 1, config=config, sinks=SINKS)).config


def config_updates(folder: Path, size: int) -> Work:
    def work() -> None:
        with steptally.Run(folder) as run:
            for number in range(size):
                run.update_config({f"key {number}": number})
        steptally.read(folder)

    return work


def rows(folder: Path, size: int) -> Work:
    return lambda: steptally.read(write(folder, size, sinks=SINKS))


def rows_compared(folder: Path, size: int) -> Work:
    return program("compare", write(folder / "a", size), write(folder / "b", size))


def rows_before_a_rewind(folder: Path, size: int) -> Work:
    run = steptally.Run(write(folder, size))
    return lambda: (run.rewind(size - 10), run.close())


def rewinds(folder: Path, size: int) -> Work:
    def work() -> None:
        with steptally.Run(folder) as run:
            for _ in range(size):
                for _ in range(100):
                    run.log("loss", 0.5)
                    run.commit()
                run.rewind(run.step - 10)
        steptally.read(folder)

    return work


def loads(folder: Path, size: int) -> Work:
    """Going back to one state, and forth to another."""

    def work() -> None:
        with steptally.Run(folder) as run:
            states = [run.state_dict()] * 2
            for number in range(size):
                run.load_state_dict(states[number % 2])
                for _ in range(100):
                    run.log("loss", 0.5)
                    run.commit()
                if number < 2:
                    states[number] = run.state_dict()
        steptally.read(folder)

    return work


def events(folder: Path, size: int) -> Work:
    def work() -> None:
        with steptally.Run(folder) as run:
            for number in range(size):
                run.update_config({"phase": number})
        assert len(steptally.read(folder).events) == size - 1

    return work


def reading(path: Path, lines: list[str]) -> Work:
    path.write_text("\n".join(lines) + "\n")
    return lambda: steptally.read(path)


def csv_columns(folder: Path, size: int) -> Work:
    header = ",".join(f"c{number}" for number in range(size))
    return reading(folder / "table", [header] + [",".join(["0.5"] * size)] * 20)


def jsonl_keys(folder: Path, size: int) -> Work:
    line = json.dumps({f"c{number}": 0.5 for number in range(size)})
    return reading(folder / "table", [line] * 20)


def csv_line(folder: Path, size: int) -> Work:
    return reading(folder / "table", ["step,a,text"] + [f'{n},1,"{"x" * size}"' for n in range(5)])


def jsonl_line(folder: Path, size: int) -> Work:
    return reading(folder / "table", [json.dumps({"a": 1, "text": "x" * size})] * 5)


def runs_listed(folder: Path, size: int) -> Work:
    log = (write(folder / "first", 100) / "run.tally").read_bytes()
    for number in range(size - 1):
        (folder / str(number)).mkdir()
        (folder / str(number) / "run.tally").write_bytes(log)
    return program("ls", folder)


def runs_compared(folder: Path, size: int) -> Work:
    return program("compare", "--exact", "--all", *[write(folder, 10)] * size)


def runs_with_their_own_names(folder: Path, size: int) -> Work:
    tables = [folder / f"{run}.jsonl" for run in range(size)]
    for run, table in enumerate(tables):
        table.write_text(json.dumps({f"{run}/{number}": 0.5 for number in range(20)}) + "\n")
    commands = ["ls", *tables, "-m", "0/0"], ["plot", *tables, "0/0"], ["report", *tables]
    return lambda: [program(*command, stderr=subprocess.DEVNULL)() for command in commands]


CASES = [
    ("names, logged to all file sinks and read", names, 2_000),
    ("names, a new one at each step", names_one_by_one, 5_000),
    ("names, under `show`", names_shown, 1_000),
    ("names, under `ls -m '*'`", names_listed, 2_000),
    ("names, under `check`, `tail`, `report` and `compare`", names_in_other_commands, 1_000),
    ("names, in a state", names_in_a_state, 10_000),
    ("derived series", derived, 2_000),
    ("ids in an epoch", ids, 200_000),
    ("keys in a config", config_keys, 2_000),
    ("updates of a config, a new key each", config_updates, 100),
    ("rows, logged to all file sinks and read", rows, 10_000),
    ("rows, under `compare`", rows_compared, 10_000),
    ("rows, before a rewind", rows_before_a_rewind, 20_000),
    ("rewinds, 100 rows apart", rewinds, 100),
    ("loads of a state, 100 rows apart", loads, 100),
    ("events", events, 2_000),
    ("columns in CSV", csv_columns, 5_000),
    ("keys in JSONL", jsonl_keys, 5_000),
    ("bytes in a line of CSV", csv_line, 1_000_000),
    ("bytes in a line of JSONL", jsonl_line, 1_000_000),
    ("runs, under `ls`", runs_listed, 200),
    ("runs, under `compare --exact`", runs_compared, 200),
    ("runs with their own names, under `ls`, `plot` and `report`", runs_with_their_own_names, 100),
]


def cpu_time() -> float:
    """Of all threads, and of the programs that have ended."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def measure(case: Callable[[Path, int], Work], size: int) -> float:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", '.*left out the .* "text"|continuing the run')
        work = case(Path(folder), size)
        start = cpu_time()
        work()
        return cpu_time() - start


def figures() -> Iterator[Figure]:
    for what, case, size in CASES:
        usual, larger = (min(measure(case, n) for _ in range(2)) for n in (size, 10 * size))
        yield Figure(f"{10 * size:,} {what}", larger, peer=f"{size:,}", theirs=usual, at_most=20)
