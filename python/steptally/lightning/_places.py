"""Where in a run log a checkpoint ends.

Lightning saves a checkpoint before it logs the step or the epoch that the checkpoint completes,
and never logs those again on resuming. So the place that a checkpoint holds is too early, and a
file beside the run log records those that the log reached before training went on.

If that file, checkpoint_places.jsonl, cannot be written, the logger warns once, and tries again at
its next write there and at the end of the fit. Should the job end before one succeeds, resuming
from a checkpoint of that time loses the rows of the step and the epoch that it completes.
"""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterable

from steptally._core import Warning
from steptally._interrupts import pass_on_interrupt, suppress

FILE_NAME = "checkpoint_places.jsonl"

# The checkpoint itself; the rows of its batch and of a validation after that; its epoch's row.
SAVED, BATCH, EPOCH = MOMENTS = "saved", "batch", "epoch"
# For a checkpoint that holds no place: where the log stood once it had first been loaded.
LOADED = "loaded"


class Places:
    """One logger's file. A line that the disk refuses waits here, and counts all the same."""

    _file_name = FILE_NAME

    def __init__(self, part: str | None = None) -> None:
        if part is not None:  # Its places are in another log.
            self._file_name = f"checkpoint_places.{part}.jsonl"
        self.unwritten = ""
        self._has_warned = False

    def record(self, folder: str, checkpoints: Iterable[str], moment: str, place: str) -> None:
        # The newline comes first, so that a line torn by a crash spoils no other.
        self.unwritten += "".join("\n" + json.dumps([each, place, moment]) for each in checkpoints)
        self.write(folder)

    def write(self, folder: str) -> None:
        path, lines = os.path.join(folder, self._file_name), self.unwritten
        try:
            with open(path, "a") as file:
                file.write(lines)
        except OSError as error:
            pass_on_interrupt(error)
            self._warn(
                f'cannot write "{path}" ({error.strerror}); training goes on, and the write is '
                "tried again. If the job ends before that succeeds, resuming from a checkpoint of "
                "this time loses the rows of its last step and epoch; make the folder writable"
            )
        else:
            self.unwritten = self.unwritten.removeprefix(lines)

    def look_up(self, folder: str, checkpoint: str) -> dict[str, str]:
        """The latest place of each moment.

        A checkpoint with no id goes by its place, and has at most one line that counts, which
        names no moment.
        """
        places = {}
        for line in (self._read(folder) + self.unwritten.encode()).splitlines():
            with suppress(ValueError, TypeError):
                name, place, *moment = json.loads(line)
                if name == checkpoint:
                    if not moment:
                        return {EPOCH: str(place)}
                    places[moment[0]] = str(place)
        return places

    def _read(self, folder: str) -> bytes:
        path = os.path.join(folder, self._file_name)
        try:
            with suppress(FileNotFoundError), open(path, "rb") as file:
                return file.read()
        except OSError as error:
            pass_on_interrupt(error)
            self._warn(
                f'cannot read "{path}" ({error.strerror}), so the rows of the checkpoint\'s last '
                "step and epoch may be lost; to keep them, make it readable and resume again"
            )
        return b""

    def _warn(self, message: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(message, Warning, stacklevel=1)
