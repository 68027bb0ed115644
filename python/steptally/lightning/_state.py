"""What a checkpoint holds of the engine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

KEY = "steptally"


class State(NamedTuple):
    """A checkpoint has it as a dict of plain types, which load with `weights_only`."""

    places: Sequence[str | None] = ()  # One for each of our loggers.
    id: str | None = None  # Under which later places are recorded.
    windows: str | None = None  # The reducer's state.
    step: int = 0  # The loggers' step for the next batch.
    epoch: int = 0
    row: dict[str, float] | None = None  # The latest values, if a logged step has yet to close.
    is_epoch_open: bool = False
    repeats_batch: bool = False  # Then the windows and places are those from before the batch.
    is_last: bool = False  # An exception had ended the fit, so no row came after.
    lacks_ranks: bool = False


def state_in(checkpoint: dict[str, Any]) -> State:
    saved = checkpoint.get(KEY, ())
    if not isinstance(saved, dict):
        return State(places=saved)
    return State(**{name: saved[name] for name in State._fields if name in saved})


def next_step(trainer: Any, checkpoint: dict[str, Any]) -> int:
    """The loggers' step for the batch after a checkpoint, which may be stock Lightning's."""
    state = state_in(checkpoint)
    if state.windows:
        return state.step
    loop = checkpoint.get("loops", {}).get("fit_loop", {})
    step = checkpoint.get("global_step", 0)
    if not trainer.lightning_module.automatic_optimization:  # It counts each optimizer.
        step = loop.get("epoch_loop.batch_progress", {}).get("total", {}).get("processed", step)
    # This count lags until a batch's validation is over, but earlier resumes may have put it ahead.
    return int(max(step, loop.get("epoch_loop.state_dict", {}).get("_batches_that_stepped", 0)))
