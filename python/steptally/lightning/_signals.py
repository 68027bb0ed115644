"""Puts off the handlers of the requeue signal and of SIGTERM until a checkpoint can be saved.

Such a handler finalizes the loggers, saves a checkpoint or makes a collective. So it must not run
inside a call of ours, and several ranks must all run it at the same point.

Until training or an evaluation has begun, it runs at once. In training, the ranks agree before the
next batch, with an all-reduce that takes the place of Lightning's own broadcast there. A Lightning
without that broadcast, such as 2.5.0, leaves each rank to run it after its own batch. In an
evaluation they run it at the next exchange, which a rank with a signal starts after its batch.
"""

from __future__ import annotations

import inspect
import signal
import threading
from collections.abc import Callable
from types import MethodType
from typing import Any

import torch

from steptally import _core
from steptally.lightning._scopes import STEPS
from steptally.lightning._stock import Stock

# Lightning's ranks call this before each training batch, to learn of a SIGTERM.
_BEFORE_BATCH = "_broadcast_sigterm_tensor"


class Signals:
    def __init__(self, trainer: Any, stock: Stock, reducer: _core._Reducer) -> None:
        self._trainer = trainer
        self._stock = stock
        self._reducer = reducer
        self._loop = trainer.fit_loop.epoch_loop
        environment = trainer._accelerator_connector.cluster_environment
        requeue = getattr(environment, "requeue_signal", None) or signal.SIGUSR1
        # How often each signal has come to this rank, to any rank, and to its handler. Counting
        # lets a rank whose signal comes late see that it has been handled.
        self._received = dict.fromkeys((requeue, signal.SIGTERM), 0)
        self._agreed = dict(self._received)
        self._handled = dict(self._received)
        self._labels = {f"signal {number:d}": number for number in self._received}
        self._handlers: dict[int, Callable[..., object]] = {}
        self._has_deferred = self._is_handling = False
        self._is_together = (
            reducer._world_size > 1
            and hasattr(self._loop, _BEFORE_BATCH)
            and torch.distributed.is_available()
            and torch.distributed.is_initialized()
        )

    def defer(self) -> None:
        """Once Lightning has registered its handlers."""
        if self._has_deferred:
            return
        self._has_deferred = True
        if self._is_together:

            def before_batch(loop: object) -> None:
                is_ending = self._agree()
                self.handle_agreed()
                if is_ending:
                    self._end()

            before_batch.__name__ = _BEFORE_BATCH  # So it pickles as Lightning's own.
            vars(self._loop)[_BEFORE_BATCH] = MethodType(before_batch, self._loop)
        for number in self._received:
            handler = signal.getsignal(number)
            if callable(handler) and threading.current_thread() is threading.main_thread():
                self._handlers[number] = handler
                signal.signal(number, self._receive)

    def release(self) -> None:
        vars(self._loop).pop(_BEFORE_BATCH, None)
        for number, handler in self._handlers.items():
            if signal.getsignal(number) == self._receive:
                signal.signal(number, handler)

    def _receive(self, number: Any, frame: object) -> None:
        self._received[number] += 1

    def _handle(self, counts: dict[Any, int]) -> None:
        if self._is_handling:
            return
        self._is_handling = True
        try:
            for number, count in counts.items():
                if count > self._handled[number]:
                    self._handled[number] = count
                    if number in self._handlers:
                        self._handlers[number](number, inspect.currentframe())
        finally:
            self._is_handling = False

    def handle_own(self) -> None:
        if self._received != self._handled and not self._is_together:
            self._handle(self._received)

    def handle_last(self) -> None:
        """After the run. Collective, unless that has failed."""
        if not self._is_together:
            self._handle(self._received)
        elif not self._trainer.interrupted:
            self._agree()
            self._handle(self._agreed)

    # ---- Several ranks ----

    def _agree(self) -> bool:
        """Collective, in place of Lightning's broadcast. True if some rank is to end."""
        trainer = self._trainer
        own = [trainer.received_sigterm, *self._received.values()]
        counts = torch.tensor(own, dtype=torch.int32, device=trainer.strategy.root_device)
        torch.distributed.all_reduce(counts, torch.distributed.ReduceOp.MAX)
        is_ending, *agreed = counts.tolist()
        self._agreed.update(zip(self._received, agreed))
        return bool(is_ending)

    def offer(self) -> bool:
        """In an evaluation, where the ranks are not in step. True if an exchange is to follow."""
        if not self._is_together or self._received == self._handled:
            return False
        news = {
            label: self._received[number]
            for label, number in self._labels.items()
            if self._received[number] > self._handled[number]
        }
        self._reducer.scope(STEPS).log_dict(news, reduce="max")
        return bool(news)

    def take(self, label: str, count: float) -> bool:
        """False for a result that no `offer` gave."""
        if label in self._labels:
            self._agreed[self._labels[label]] = int(count)
        return label in self._labels

    def handle_agreed(self) -> None:
        """All ranks are here."""
        if self._is_together and self._agreed != self._handled:
            self._handle(self._agreed)
            if self._handled[signal.SIGTERM] and self._trainer.received_sigterm:
                self._end()

    def _end(self) -> None:
        """Lightning would let each rank end at a batch of its own."""
        self._reducer.save(True)  # A checkpoint after the exception then has every rank's windows.
        raise self._stock.package.utilities.exceptions.SIGTERMException
