"""The rows of logged steps that wait for their device, while training goes on.

After an exception on several ranks, a device may be stuck in a collective. With or without a lag,
each wait for it then ends after 10 seconds, and what it has not finished is dropped with a warning.

A callback that calls a logger itself, such as LearningRateMonitor, makes our logger catch up first.
Other loggers get that call before the late rows.
"""

from __future__ import annotations

import math
import time
import warnings
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from steptally._core import Warning
from steptally.lightning._logger import own_loggers
from steptally.lightning._results import Numbers

Position = tuple[int, int]  # A step and an epoch.


class _Row(NamedTuple):
    due: int  # The count of batches at which the loggers get it.
    numbers: Numbers
    others: dict[str, float]
    position: Position
    wall_time: float


class LateRows:
    """Whatever else reaches the loggers must `catch_up` first, so that rows keep their order."""

    def __init__(self, trainer: Any, send: Callable[[dict[str, Any], Position], None]) -> None:
        self.lag = 0
        self._trainer = trainer
        self._send = send
        self._rows: deque[_Row] = deque()
        self._batches = 0
        self._is_sending = False

    def add(self, numbers: Numbers, others: dict[str, float], position: Position) -> None:
        self._rows.append(_Row(self._batches + self.lag, numbers, others, position, time.time()))
        for logger in own_loggers(self._trainer):
            logger._catch_up = self.catch_up

    def count_batch(self) -> None:
        self._batches += 1
        if self._rows:
            self._send_until(self._batches)

    def catch_up(self) -> None:
        if self._rows:
            self._send_until(math.inf)

    def end(self) -> None:
        """Catches up, and drops the rows of a device that is stuck."""
        try:
            self.catch_up()
        except TimeoutError:
            if not self._rows or not self._trainer.interrupted:
                raise
            step, _ = self._rows[0].position
            self._rows.clear()
            message = f"the rows from step {step} on are lost: the fit ended before its device"
            warnings.warn(message, Warning, stacklevel=1)

    def _send_until(self, due: float) -> None:
        if self._is_sending:
            return
        loggers = own_loggers(self._trainer)
        try:
            self._is_sending = True
            while self._rows and self._rows[0].due <= due:
                numbers = self._rows[0].numbers.collect()  # Ctrl-C here loses nothing.
                row = self._rows.popleft()
                for logger in loggers:
                    logger._late_time = row.wall_time
                self._send({**numbers, **row.others}, row.position)
        finally:
            self._is_sending = False
            for logger in loggers:
                logger._late_time = None
