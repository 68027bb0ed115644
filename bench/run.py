"""Runs the benchmarks and prints each figure beside its peer or floor and its target.

Each bench_<name>.py has a generator `figures()`, and runs in a process of its own.
"""

from __future__ import annotations

import argparse
import dataclasses
import importlib
import json
import subprocess
import sys
from pathlib import Path

import page
from display import columns
from harness import ROOT, Figure
from support.offline import stay_offline

RESULTS = ROOT / "build" / "bench"


def measure(name: str) -> None:
    figures = []
    for figure in importlib.import_module(f"bench_{name}").figures():
        print("  {:<62} {:>9}  {:<44} {:<14} {}".format(*columns(figure)), flush=True)
        figures.append(dataclasses.asdict(figure))
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(figures, indent=1))


def latest_figures(name: str) -> list[Figure]:
    results = RESULTS / f"{name}.json"
    if not results.exists():
        sys.exit(f"there are no results of {name}; run `make bench ARGS={name}` first")
    return [Figure(**fields) for fields in json.loads(results.read_text())]


def main() -> int:
    known = sorted(path.stem[len("bench_") :] for path in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: {', '.join(known)}")
    parser.add_argument(
        "--page", action="store_true", help="only put the latest results into docs/benchmarks.md"
    )
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no benchmark {', '.join(unknown)}; there are {', '.join(known)}")
    if arguments.page:
        page.rewrite({name: latest_figures(name) for name in known})
        return 0
    if arguments.here:
        measure(*arguments.names)
        return 0

    stay_offline()
    failed = False
    for name in arguments.names or known:
        print(name, flush=True)
        failed |= subprocess.run([sys.executable, __file__, "--here", name]).returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
