"""The step and the epoch of a row: the trainer's, or those of a checkpoint under evaluation."""

from __future__ import annotations

from typing import Any

from steptally.lightning._logger import own_loggers
from steptally.lightning._state import next_step


class Position:
    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._evaluated: tuple[int, int] | None = None

    def find_evaluated(self) -> None:
        """Also without `on_load_checkpoint`, which a checkpoint of weights alone does not call."""
        trainer = self._trainer
        checkpoint = trainer._checkpoint_connector._loaded_checkpoint
        if trainer.state.fn == "fit" or "global_step" not in checkpoint:
            return
        self._evaluated = next_step(trainer, checkpoint), checkpoint.get("epoch", 0)
        for logger in own_loggers(trainer):
            logger._evaluated_epoch = self._evaluated[1]

    def step_and_epoch(self) -> tuple[int, int]:
        trainer = self._trainer
        step = trainer.fit_loop.epoch_loop._batches_that_stepped
        return self._evaluated or (step, trainer.current_epoch)
