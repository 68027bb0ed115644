"""The results of `Engine.run`, on their way to the dictionaries and the loggers."""

from __future__ import annotations

import math
import warnings
from typing import TYPE_CHECKING, Any

from steptally._core import NonFiniteError, Warning
from steptally.lightning._logger import own_loggers
from steptally.lightning._results import Results
from steptally.lightning._run import EngineRun
from steptally.lightning._views import Views

if TYPE_CHECKING:
    from steptally._core import _Result


class RunRows:
    def __init__(self, run: EngineRun, trainer: Any, views: Views) -> None:
        self._run = run
        self._trainer = trainer
        self._views = views
        self._results: dict[str, _Result] = {}  # Since the last row of each kind.
        self._clashes: set[str] = set()
        # The series that have met a value that is not finite: the rank on which it was, and
        # whether the reducer has warned of it.
        self._faults: dict[str, tuple[int, bool]] = {}
        self.failure: str | None = None  # Of a metric with nonfinite="raise".

    def take(self, results: list[_Result], sightings: list[Any], step: int) -> None:
        self._results.update((result[0], result) for result in results)
        for metric, value, rank in sightings:
            stems = f"{metric}/", f"{metric}_step", f"{metric}_epoch"
            names = [name for name, *_ in results if name == metric or name.startswith(stems)]
            self._faults.update(dict.fromkeys(names, (rank, True)))
            if all(math.isfinite(self._results[name][1]) for name in names):  # It was skipped.
                self._tell(metric, value, step, rank, True)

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

    def finish_row(self) -> None:
        """Once the loggers have what `show` gave."""
        self._results.clear()
        failure, self.failure = self.failure, None
        if failure is not None:
            raise NonFiniteError(failure)

    def tell_faults(self, row: dict[str, Any], step: int) -> None:
        """Before our logger gets the row, where it would blame its own rank."""
        for name in self._faults.keys() & row.keys():
            if not math.isfinite(row[name]):
                self._tell(name, row[name], step, *self._faults.pop(name))

    def _tell(self, name: str, value: float, step: int, rank: int, has_warned: bool) -> None:
        for logger in own_loggers(self._trainer):
            logger._tell_nonfinite(name, value, step, rank, has_warned)
