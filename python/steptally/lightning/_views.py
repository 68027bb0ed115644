"""The trainer's three dictionaries.

Lightning refills them after every batch. Here that is owed until someone looks, or until the values
are about to go out of sight.
"""

from __future__ import annotations

from sys import getrefcount
from typing import TYPE_CHECKING, Any

import torch

from steptally.lightning._results import (
    CALLBACK,
    LOGGED,
    PROGRESS_BAR,
    VIEWS,
    Readings,
    Results,
)

if TYPE_CHECKING:
    from steptally._core import _Result


class Views:
    def __init__(self, module: Any) -> None:
        self._module = module
        self.clear()
        self._unheld = getrefcount(self.dicts[CALLBACK])

    def clear(self) -> None:
        self.dicts: list[dict[str, Any]] = [{} for _ in VIEWS]
        self._owed: list[Results | None] = [None for _ in VIEWS]

    def owe_steps(self, results: Results) -> None:
        for view in VIEWS:
            if self._owed[view] is not results:
                self._settle(view)
                self._owed[view] = results
            if self.is_held(view):
                self._settle(view)

    def is_held(self, view: int) -> bool:
        """Whoever holds a dictionary can look into it unannounced."""
        return getrefcount(self.dicts[view]) > self._unheld

    def settle(self) -> None:
        for view in VIEWS:
            self._settle(view)

    def _settle(self, view: int) -> None:
        results, self._owed[view] = self._owed[view], None
        if results is not None:
            self._fill(view, results, True, results.dataloader_idx)

    def show(self, view: int, results: Results, on_step: bool, dataloader: int | None) -> Readings:
        """Brings a dictionary up to date, and gives what went into it."""
        if on_step and self._owed[view] is results and dataloader == results.dataloader_idx:
            self._owed[view] = None
        self._settle(view)
        return self._fill(view, results, on_step, dataloader)

    def add(self, results: list[_Result]) -> None:
        """Shows results that come from no entry."""
        if not results:
            return
        self.settle()
        values = torch.tensor([result[1] for result in results], dtype=torch.float64, device="cpu")
        for (name, number, logger, prog_bar, is_plain), tensor in zip(results, values.unbind()):
            self.dicts[CALLBACK][name] = tensor
            if logger:
                self.dicts[LOGGED][name] = tensor
            if prog_bar and not is_plain:
                self.dicts[PROGRESS_BAR][name] = number

    def _fill(self, view: int, results: Results, on_step: bool, dataloader: int | None) -> Readings:
        readings = results.read(on_step, view, dataloader)
        shown = self.dicts[view]
        if view == PROGRESS_BAR:
            shown.update(results.numbers(readings, on_step).collect())
            return readings
        for entry, reading in readings:
            tensor = entry.tensor_of(reading, on_step, self._module)
            if view == CALLBACK:
                shown[entry.plain_name] = tensor
            shown[entry.names[on_step]] = tensor
        return readings
