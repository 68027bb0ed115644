"""`wandb.watch`: calls `log_histograms` at the end of every so many backward passes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from steptally._core import Error, Run, Warning
from steptally._interrupts import pass_on_interrupt
from steptally._tracker.lacking import tell_once


def _after_backward(callback: Callable[[], None]) -> None:
    engine: Any = torch.autograd.Variable._execution_engine
    # Twice, so that it also follows the callback in which DDP averages the gradients.
    engine.queue_callback(lambda: engine.queue_callback(callback))


class Watcher:
    """Its hooks are on the parameters, which leaves the module fit to copy, save and compile."""

    def __init__(
        self, run: Run, model: torch.nn.Module, index: int, kinds: list[str], period: int
    ) -> None:
        if not isinstance(model, torch.nn.Module):
            raise TypeError(f"watch() takes a torch.nn.Module, not {type(model).__name__}")
        self.model, self.kinds = model, kinds
        self.has_logged = False  # Into the open row.
        self._named = torch.nn.ModuleDict({f"graph_{index}": model}) if index else model
        self._run, self._period = run, max(period, 1)
        self._passes, self._is_in_backward = 0, False
        trained = [each for each in model.parameters() if each.requires_grad]
        self._hooks = [each.register_post_accumulate_grad_hook(self._notice) for each in trained]

    def _notice(self, parameter: object) -> None:
        if not self._is_in_backward:
            self._is_in_backward = True
            _after_backward(self._count)

    def _count(self) -> None:
        self._is_in_backward = False
        self._passes += 1
        if self._passes % self._period == 0:
            self.has_logged = True
            try:
                for kind in self.kinds:
                    self._run.log_histograms(self._named, kind)  # type: ignore[arg-type]
            except (ValueError, Error, Warning) as error:
                pass_on_interrupt(error)
                tell_once("watch", f"watch() logs no histograms: {error}")

    def end_row(self) -> None:
        self.has_logged = self._is_in_backward = False  # A pass that raised has left that set.

    def remove(self) -> None:
        for hook in self._hooks:
            hook.remove()
