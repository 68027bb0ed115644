"""Where in a run log a checkpoint ends.

Lightning saves a checkpoint before it logs the step or the epoch that the checkpoint completes,
and never logs those again on resuming. So the place that a checkpoint holds is too early, and a
file beside the run log gives the one that the log had reached when training went on.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable

FILE_NAME = "checkpoint_places.jsonl"


def record(folder: str, saved: Iterable[str], reached: str) -> None:
    # The newline comes first, so that a line torn by a crash spoils no other.
    lines = "".join("\n" + json.dumps([place, reached]) for place in saved if place != reached)
    if lines:
        with contextlib.suppress(OSError), open(os.path.join(folder, FILE_NAME), "a") as file:
            file.write(lines)


def look_up(folder: str, saved: str) -> str:
    with contextlib.suppress(OSError), open(os.path.join(folder, FILE_NAME), "rb") as file:
        for line in file:
            with contextlib.suppress(ValueError, TypeError):
                place, reached = json.loads(line)
                if place == saved:
                    return str(reached)
    return saved
