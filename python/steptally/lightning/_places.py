"""Where in a run log a checkpoint ends.

Lightning saves a checkpoint before it logs the step or the epoch that the checkpoint completes,
and never logs those again on resuming. So the place that a checkpoint holds is too early, and a
file beside the run log records those that the log reached before training went on.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable

from steptally._interrupts import suppress

FILE_NAME = "checkpoint_places.jsonl"

# The checkpoint itself; the rows of its batch and of a validation after that; its epoch's row.
SAVED, BATCH, EPOCH = MOMENTS = "saved", "batch", "epoch"


def record(folder: str, checkpoints: Iterable[str], moment: str, place: str) -> None:
    # The newline comes first, so that a line torn by a crash spoils no other.
    lines = "".join("\n" + json.dumps([each, place, moment]) for each in checkpoints)
    with suppress(OSError), open(os.path.join(folder, FILE_NAME), "a") as file:
        file.write(lines)


def look_up(folder: str, checkpoint: str) -> dict[str, str]:
    """The latest place of each moment.

    A checkpoint with no id goes by its place, and has at most one line that counts, with no moment.
    """
    places = {}
    with suppress(OSError), open(os.path.join(folder, FILE_NAME), "rb") as file:
        for line in file:
            with suppress(ValueError, TypeError):
                name, place, *moment = json.loads(line)
                if name == checkpoint:
                    if not moment:
                        return {EPOCH: str(place)}
                    places[moment[0]] = str(place)
    return places
