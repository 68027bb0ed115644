"""The results of `Engine.run`, on their way to the dictionaries and the loggers.

In the dictionaries they are float64 tensors on the CPU, and `validate` and `test` return them too.

A NaN or an infinity gives a warning when its window ends, and an event in our logger's run log.
That holds with `logger=False` and `nonfinite="skip"` too, but the sanity check gives no event. A
value of `self.log` gives them only if it reaches that logger.
"""

from __future__ import annotations

import math
import warnings
from typing import TYPE_CHECKING, Any

from steptally._adapter import NO_RANK
from steptally._core import Warning
from steptally.lightning._logger import own_loggers
from steptally.lightning._results import Results
from steptally.lightning._run import EngineRun
from steptally.lightning._views import Views

if TYPE_CHECKING:
    from steptally._core import _Result

# The key under which a row has its attachments. No metric can have this name.
ATTACHMENTS = "\0attachments"


class RunRows:
    def __init__(self, run: EngineRun, trainer: Any, views: Views) -> None:
        self._run = run
        self._trainer = trainer
        self._views = views
        self._results: dict[str, _Result] = {}  # Since the last row of each kind.
        self._attachments = b""  # Likewise.
        self._has_told_of_loss = False
        self._clashes: set[str] = set()
        # The series that have met a value that is not finite: the rank on which it was, and
        # whether the reducer has warned of it.
        self._faults: dict[str, tuple[int, bool]] = {}
        self._warnings: list[str] = []  # A filter may make them errors, so they wait for the row,
        self.failure: Exception | None = None  # as does what an exchange has given to raise.
        self.counts_repeats = False  # Whether a result pools values that have no ids.

    def take(self, results: list[_Result], sightings: list[Any], step: int) -> None:
        self._results.update((result[0], result) for result in results)
        attachments = self._run._reducer.take_attachments("")
        if self._trainer.sanity_checking:  # It gives the loggers nothing.
            return
        self._attachments += attachments
        # A step window gave the sighting of an epoch's result, and a checkpoint keeps none.
        any_rank = 0 if self._trainer.world_size == 1 else NO_RANK
        bad = [result for result in results if not math.isfinite(result[1])]
        faults = {name: (value, any_rank, False) for name, value, *_, plain in bad if not plain}
        for name, value, rank in reversed(sightings):  # The lowest rank stays.
            faults[name] = value, rank, True
        logged = {name for name, _, is_logged, *_ in bad if is_logged}
        for name, (value, rank, has_warned) in faults.items():
            if name in logged:  # It takes the step of its row, which the user may set.
                self._faults[name] = rank, has_warned
            else:
                self._tell(name, value, step, rank, has_warned)

    def blame(self, names: list[str], rank: int) -> None:
        """For the series of a `self.log` entry."""
        self._faults.update(dict.fromkeys(names, (rank, False)))

    def show(self, entries: Results, on_step: bool) -> dict[str, float]:
        """Derives what it can from the results so far and from `entries`, and shows all of it.

        It gives the values for the loggers.
        """
        results = list(self._results.values())
        if self._run._derivations:
            wanted = {source for _, _, *sources in self._run._derivations for source in sources}
            sources = results + entries.as_sources(wanted, on_step)
            results += self._run._reducer.derive_from(sources, not on_step)
        for name in {name for name, *_ in results} & entries.names - self._clashes:
            self._clashes.add(name)
            message = f'"{name}" of engine.run hides that of self.log; rename one of them'
            warnings.warn(message, Warning, stacklevel=1)
        self._views.add(results)
        return {name: value for name, value, is_logged, *_ in results if is_logged}

    def complete(self, row: dict[str, Any]) -> dict[str, Any]:
        """Adds the attachments so far to a row with the values that `show` gave."""
        attachments, self._attachments = self._attachments, b""
        return {**row, ATTACHMENTS: attachments} if attachments else row

    def hand_over(self, attachments: bytes) -> list[Any]:
        """Gives the loggers that take them, with their next row."""
        loggers = own_loggers(self._trainer)
        for logger in loggers:
            logger._attachments += attachments
        if self._trainer.loggers and not loggers and not self._has_told_of_loss:
            self._has_told_of_loss = True
            self._warnings.append(
                "the histograms, text, tables and images of engine.run are dropped: only "
                "steptally's Logger takes them, so give the Trainer one"
            )
        return loggers

    def finish_row(self) -> None:
        """Once the loggers have what `show` gave."""
        self._results.clear()
        self.counts_repeats = False
        failure, self.failure = self.failure, None
        if failure is not None:
            raise failure
        self.warn()

    def warn(self) -> None:
        while self._warnings:
            warnings.warn(self._warnings.pop(0), Warning, stacklevel=1)

    def tell_faults(self, row: dict[str, Any], step: int) -> None:
        """Before our logger gets the row, where it would blame its own rank."""
        for name in self._faults.keys() & row.keys():
            if not math.isfinite(row[name]):
                self._tell(name, row[name], step, *self._faults.pop(name))

    def _tell(self, name: str, value: float, step: int, rank: int, has_warned: bool) -> None:
        for logger in own_loggers(self._trainer):
            self._warnings += logger._tell_nonfinite(name, value, step, rank, has_warned)
