"""The run on disk. It takes finished numbers on one rank, so writing never communicates."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from steptally._adapter import Resume, open_record, tell_nonfinite
from steptally._core import Error, Run, Warning
from steptally._interrupts import pass_on_interrupt


class Nonfinite(NamedTuple):
    """By series, as `tell_nonfinite` takes them."""

    values: dict[str, float]  # Also those that no log shows.
    ranks: dict[str, int]
    otherwise: int


class Facts(NamedTuple):
    dir: str | None
    id: str | None
    config: dict[str, Any]


# Trainer tells its callbacks of no exception. A record that one has left open is found here, by
# its folder, and ended when another callback wants that folder.
_open_records: dict[str, Record] = {}


class Record:
    def __init__(self, dir: str | os.PathLike[str] | None, sinks: Any, resume: Resume) -> None:
        self._dir = None if dir is None else os.path.realpath(dir)
        self._sinks = list(sinks) if isinstance(sinks, Iterator) else sinks
        self._resume = resume
        self._run: Run | None = None
        self._was_open = False
        self._last_facts = Facts(None, None, {})
        self._configs: list[object] = []
        self._refused: set[object] = set()

    @property
    def is_open(self) -> bool:
        return self._run is not None

    @property
    def facts(self) -> Facts:
        """Those of the open run, or else of the last."""
        run = self._run
        return self._last_facts if run is None else Facts(run.dir, run.id, run.config)

    def open(self, arguments: object) -> None:
        if self._run is not None:
            return self._run.update_config(arguments)
        if self._dir in _open_records and (self._was_open or self._resume != "new"):
            _open_records[self._dir].abandon(Error("the training did not reach its end"))
        self._run = open_record(
            self._dir, self._sinks, self._resume, self._was_open, _is_hidden=True
        )
        self._dir = self._run.dir
        if self._dir is not None:
            _open_records[self._dir] = self
        self._was_open = True
        for config in (arguments, *self._configs):
            self._run.update_config(config)

    def update_config(self, values: object) -> None:
        self._configs.append(values)
        if self._run is not None:
            self._run.update_config(values)

    def write(
        self, logs: Mapping[str, Any], step: int, epoch: float, bad: Nonfinite, attachments: bytes
    ) -> None:
        if self._run is None:
            return
        messages = tell_nonfinite(self._run, {**logs, **bad.values}, step, bad.ranks, bad.otherwise)
        for name, value in {"epoch": epoch, **logs}.items() if logs or attachments else ():
            try:
                self._run.log_dict({name: value}, reduce="last")
            except (TypeError, ValueError) as error:
                pass_on_interrupt(error)
                if name not in self._refused:
                    self._refused.add(name)
                    messages.append(f"a part of Trainer's log is left out: {error}")
        if logs or attachments:
            self._run._attach(attachments)
            self._run.commit(step)
        for message in messages:
            warnings.warn(message, Warning, stacklevel=2)

    def flush(self) -> None:
        if self._run is not None:
            self._run.flush()

    def place(self) -> dict[str, Any] | None:
        return None if self._run is None else {**self._run.state_dict(), "dir": self._dir}

    def go_back(self, place: Mapping[str, Any] | None, step: int) -> None:
        """Supersedes the rows that came after the checkpoint of `step`."""
        if self._run is None:
            return
        has_rows = self._run.step > 0
        if place is not None:
            try:
                self._run.load_state_dict(place)
            except (TypeError, ValueError) as error:
                pass_on_interrupt(error)
                place = None
        # The first load of a place in another run supersedes nothing, though this folder may hold
        # an earlier attempt.
        if has_rows and (place is None or place.get("dir") != self._dir):
            self._run.rewind(step + 1)

    def close(self) -> None:
        if (run := self._release()) is not None:
            run.close()

    def abandon(self, cause: BaseException) -> None:
        if (run := self._release()) is not None:
            run.__exit__(type(cause), cause, None)

    def _release(self) -> Run | None:
        self._last_facts = self.facts
        run, self._run = self._run, None
        if run is not None:
            _open_records.pop(self._dir or "", None)
        return run
