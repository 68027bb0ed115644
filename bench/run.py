"""Runs the benchmarks and prints each figure beside its peer or floor and its target.

Each bench_<name>.py has a generator `figures()`, and runs in a process of its own.
"""

from __future__ import annotations

import argparse
import dataclasses
import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

from harness import ROOT, Figure

RESULTS = ROOT / "build" / "bench"
SCALES = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
    "B": [(1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")],
}


def rounded(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def amount(number: float, unit: str) -> str:
    scales = SCALES.get(unit, [(1, unit)])
    scale, name = next((pair for pair in scales if abs(number) >= pair[0]), scales[-1])
    return f"{rounded(number / scale)} {name}"


def columns(figure: Figure) -> list[str]:
    peer = ratio = target = ""
    if figure.theirs is not None:
        peer = f"{figure.peer}: {amount(figure.theirs, figure.unit)}"
        if figure.times_faster is not None or figure.theirs > 2 * figure.ours:
            ratio = f"{rounded(figure.theirs / figure.ours)} x less"
        else:
            ratio = f"{rounded(figure.ours / figure.theirs)} x"
    if figure.times_faster is not None:
        target = f"{figure.times_faster:g} x less"
    elif figure.at_most is not None:
        target = "at most " + (
            f"{figure.at_most:g} x" if peer else amount(figure.at_most, figure.unit)
        )
    if not figure.meets_target:
        target += " (missed)"
    return [figure.work, amount(figure.ours, figure.unit), peer, ratio, target]


def measure(name: str) -> None:
    figures = []
    for figure in importlib.import_module(f"bench_{name}").figures():
        print("  {:<62} {:>9}  {:<44} {:<14} {}".format(*columns(figure)), flush=True)
        figures.append(dataclasses.asdict(figure))
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(figures, indent=1))


def main() -> int:
    known = sorted(path.stem[len("bench_") :] for path in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: {', '.join(known)}")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no benchmark {', '.join(unknown)}; there are {', '.join(known)}")
    if arguments.here:
        measure(*arguments.names)
        return 0

    os.environ.update(
        DO_NOT_TRACK="true",
        GLOO_SOCKET_IFNAME="lo",
        HF_HUB_DISABLE_TELEMETRY="1",
        HF_HUB_OFFLINE="1",
        MLFLOW_DISABLE_TELEMETRY="true",
    )
    failed = False
    for name in arguments.names or known:
        print(name, flush=True)
        failed |= subprocess.run([sys.executable, __file__, "--here", name]).returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
