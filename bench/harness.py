"""What the benchmarks share: a figure with its target, and a fair way to time several things."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NATIVE = ROOT / "build" / "native"
sys.path.append(str(ROOT / "tests" / "python"))  # For the tests' package, support.


@dataclass(frozen=True)
class Figure:
    """One measurement, and the peer or floor that was measured beside it.

    With a peer, `at_most` bounds ours / theirs and `times_faster` bounds theirs / ours. Without
    one, `at_most` bounds ours. With neither bound the figure has no target.
    """

    work: str
    ours: float
    unit: str = "s"  # Seconds and bytes ("B") are scaled for display.
    peer: str | None = None
    theirs: float | None = None
    at_most: float | None = None
    times_faster: float | None = None

    @property
    def meets_target(self) -> bool:
        relative = self.ours if self.theirs is None else self.ours / self.theirs
        if self.times_faster is not None:
            return relative * self.times_faster <= 1
        return self.at_most is None or relative <= self.at_most


def best_times(*works: Callable[[], object], rounds: int = 7) -> list[float]:
    """The least seconds that each work takes. They take turns, so that noise hits all alike."""
    best = [float("inf")] * len(works)
    for _ in range(rounds):
        for index, work in enumerate(works):
            start = time.perf_counter()
            work()
            best[index] = min(best[index], time.perf_counter() - start)
    return best
