"""How a fit saves the engine's state in a checkpoint, and goes on from there.

Lightning saves a checkpoint before the windows of its step and its epoch have closed, and on
resuming it may pass over those closings. The engine then makes them up, and the loggers get the
rows unless the first attempt gave them.

Without our logger the engine cannot know what that attempt gave, and gives the rows only for a
checkpoint that was saved after an exception.

The state is under the key "steptally", and a trainer without the engine loads such a checkpoint
too, superseding nothing. It lacks a rate's open window and an evaluation's windows. On another
number of ranks, the open windows of unsynced values are dropped with a warning. The row of
`Engine.run`'s last window comes after the last epoch's checkpoint, so a resume that trains further
supersedes it; after a checkpoint that was saved once the fit had ended, it stays.

Some checkpoints hold no place in this run log. Loading one again supersedes all that was written
since its first load. That first load supersedes nothing if it was saved with the engine under
another version of our logger. If it was saved without the engine or without our logger, it
supersedes by step alone: the rows from the step at which training goes on. So if the version has
rows that count their steps in another way, such as a validation's `on_step` values, resume into a
new version.

The course of training after a resume is Lightning's. It passes over a validation that was due or
under way, and counts a validation's `on_step` values from 0 again. It passes over the whole epoch
if the checkpoint was saved in `on_train_epoch_start`. With `max_steps` and no validation, it
resumes a checkpoint from an epoch's end by training one more batch in that epoch, which joins the
epoch's results and moves their row one step on. To avoid that, limit the fit with `max_epochs`
alone, or save with `every_n_train_steps`.
"""

from __future__ import annotations

import uuid
import warnings
from collections.abc import Callable, Sequence
from enum import Enum, auto
from itertools import chain, repeat
from typing import Any

from steptally._core import Warning
from steptally._interrupts import suppress
from steptally.lightning import _places
from steptally.lightning._connector import Connector
from steptally.lightning._entries import Entry
from steptally.lightning._logger import own_loggers
from steptally.lightning._results import LOGGED
from steptally.lightning._scopes import (
    RUN_IN_TRAINING,
    SAVED_COUNT,
    SPANS,
    TRAINING_EPOCHS,
    Place,
    Point,
)
from steptally.lightning._specs import Specs
from steptally.lightning._state import KEY, State, state_in


class _Stage(Enum):
    BETWEEN_EPOCHS = auto()
    BATCH = auto()
    AFTER_BATCH = auto()
    EPOCH_END = auto()


def save_after_fit(trainer: Any, left: dict[str, Any]) -> dict[str, Any]:
    state = _left_by(trainer, left)
    if not state.repeats_batch:
        state = state._replace(places=[logger._place() for logger in own_loggers(trainer)])
    return state._asdict()


def _left_by(trainer: Any, left: dict[str, Any]) -> State:
    """An engine may have served another trainer before."""
    is_same = left.get("progress") == _progress(trainer)
    return state_in(left) if is_same else State()


def _progress(trainer: Any) -> list[int]:
    return [trainer.fit_loop.epoch_loop.batch_progress.total.ready, trainer.global_step]


def go_back(trainer: Any, state: State, moments: Sequence[str]) -> set[str]:
    """Takes our loggers to the last of `moments` that they reached. Gives all that they did."""
    reached: set[str] = set()
    for logger, place in zip(own_loggers(trainer), state.places):
        if place is not None:
            later = logger._places.look_up(logger.log_dir, state.id or place)
            logger._go_back_to(
                [place, *(later[moment] for moment in moments if moment in later)][-1]
            )
            reached.update(later)
    return reached


def go_back_without_place(trainer: Any, state: State, step: int) -> None:
    """Takes those of our loggers of which a checkpoint holds no place to its `step`.

    Only the first load must go by the step, which misses the rows that a resumed job logs at
    earlier ones, such as a validation's `on_step` values.
    """
    name = state.id or f"step {step}"
    for logger, place in zip(own_loggers(trainer), chain(state.places, repeat(None))):
        if place is not None:
            continue
        if loaded := logger._places.look_up(logger.log_dir, name).get(_places.LOADED):
            logger._go_back_to(loaded)
        else:
            logger._places.record(logger.log_dir, [name], _places.LOADED, logger._rewind(step))


class Checkpoints:
    """Follows one run of a trainer. It puts the state in which a fit ends into `left`."""

    def __init__(self, connector: Connector, left: dict[str, Any]) -> None:
        self._connector = connector
        self._trainer = trainer = connector.trainer
        self._loop = trainer.fit_loop.epoch_loop
        self._reducer = connector._reducer
        self._left = left
        self._stage = _Stage.BETWEEN_EPOCHS
        self._step = 0  # The loggers', when the latest batch or the epoch's end began.
        self._open: list[str] = []  # The ids of checkpoints whose rows are still coming.
        self._before_monitors: str | None = None  # The windows then, until the epoch's row.
        self._loaded: State | None = None  # Until `resume`.
        self._reached: set[str] = set()  # Its moments.
        self._resumed_step: int | None = None  # From `resume` until training goes on.
        self._epoch = 0  # The latest that was trained.
        self._owes_last_row = True  # Unless an earlier attempt may have left it with the loggers.
        self._is_fit = trainer.state.fn == "fit"
        if self._is_fit and (state := _left_by(trainer, left)).windows:
            self.load(state._replace(is_last=False, lacks_ranks=False), set())

    # ---- The connector's course ----

    def start_batch(self) -> None:
        if self._loaded:  # The Tuner has put the engine aside, or a subclass its on_train_start.
            self._loaded = self._loaded._replace(repeats_batch=False)
            self.resume()
        if self._resumed_step is not None:
            self._go_on()
            # In an epoch's first batch, a hook's first call empties its windows.
            self._connector._log.first_batch = self._loop.batch_idx == 0
        if self._open:
            self._record_place(_places.BATCH)
            self._open = []
        self._stage, self._step = _Stage.BATCH, self._loop._batches_that_stepped
        self._reducer.hold()

    def end_batch(self) -> None:
        if self._stage is _Stage.BATCH:
            self._stage = _Stage.AFTER_BATCH

    def awaits_row(self) -> bool:
        """Whether a checkpoint is to learn where the next row ends."""
        return bool(self._open)

    def after_row(self) -> None:
        if self._open and self._stage is _Stage.AFTER_BATCH:
            self._record_place(_places.BATCH)

    def end_batches(self) -> None:
        self._go_on()
        self._record_place(_places.BATCH)
        self._stage, self._step = _Stage.EPOCH_END, self._loop._batches_that_stepped
        self._epoch, self._owes_last_row = self._trainer.current_epoch, True

    def before_monitors(self) -> None:
        """Collective. The epoch windows of `Engine.run` close now, but a resume may need them."""
        if self._connector.has_run():
            self._before_monitors, _ = self._reducer.save(True)

    def end_epoch(self) -> None:
        self._record_place(_places.EPOCH)
        self._stage, self._open, self._before_monitors = _Stage.BETWEEN_EPOCHS, [], None

    def end_training(self) -> None:
        """Collective. The row comes after the last epoch's place, so a resume supersedes it."""
        self.resume(is_training=False)
        self._connector.end_training(
            max(self._next_step() - 1, 0), self._epoch, self._owes_last_row
        )

    def finish(self) -> None:
        """Collective, unless the run has failed."""
        if not self._is_fit:
            return
        has_failed = self._trainer.interrupted
        self._left.clear()
        # What ended the job may be a broken device, and its error is the one to see.
        with suppress(*[Exception] * has_failed):
            if not has_failed:  # With nothing left to train, Lightning calls no on_train_end.
                self.end_training()
            state = self._loaded or self._state()
            self._left.update({KEY: state._asdict(), "progress": _progress(self._trainer)})

    def _record_place(self, moment: str, checkpoints: Sequence[str] = ()) -> None:
        if checkpoints := checkpoints or self._open:
            for logger in own_loggers(self._trainer):
                if (place := logger._place()) is not None:
                    logger._places.record(logger.log_dir, checkpoints, moment, place)

    # ---- Saving ----

    def save(self) -> dict[str, Any]:
        """Collective, unless the run has failed."""
        if self._loaded and self._loaded.id:
            return self._loaded._asdict()
        self._connector.late_rows.end()
        name = uuid.uuid4().hex
        state = self._state()._replace(id=name)
        if not state.repeats_batch:
            state = state._replace(places=[each._place() for each in own_loggers(self._trainer)])
            if state.is_epoch_open:
                self._open.append(name)
                self._record_place(_places.SAVED, [name])
        return state._asdict()

    def _state(self) -> State:
        """It has places only if they are from before a batch."""
        trainer, connector = self._trainer, self._connector
        repeats = self._stage is _Stage.BATCH and not self._is_batch_done()
        row = None
        if self._stage is _Stage.BATCH and not repeats and connector.is_logged_step():
            readings = connector.training.read(True, LOGGED, None) if trainer.loggers else []
            row = connector._row(readings, on_step=True)
        windows, has_all_ranks = self._save_windows(repeats)
        return State(
            places=[each._place(before_batch=True) for each in own_loggers(trainer) if repeats],
            windows=windows,
            step=self._step if repeats else self._next_step(),
            epoch=trainer.current_epoch,
            row=row,
            is_epoch_open=self._stage is not _Stage.BETWEEN_EPOCHS,
            repeats_batch=repeats,
            is_last=trainer.interrupted,
            lacks_ranks=not has_all_ranks,
        )

    def _is_batch_done(self) -> bool:
        """Whether Lightning, resuming from here, would take the batch under way for done."""
        batches = self._loop.batch_progress.total
        is_done = batches.ready == batches.started == batches.processed <= batches.completed + 1
        return bool(is_done)

    def _next_step(self) -> int:
        if self._resumed_step is not None:
            return self._resumed_step
        if self._stage is _Stage.BETWEEN_EPOCHS:
            return int(self._loop._batches_that_stepped)
        has_stepped = self._stage is not _Stage.EPOCH_END and not self._loop._should_accumulate()
        return self._step + has_stepped

    def _save_windows(self, but_held: bool) -> tuple[str, bool]:
        """Also gives whether they are those of all ranks."""
        if self._before_monitors:
            return self._before_monitors, True
        return self._reducer.save(not self._trainer.interrupted, but_held)

    # ---- Resuming ----

    def load(self, state: State, reached: set[str]) -> None:
        """The windows have no entries before `resume`, so Lightning's resets pass them by."""
        self._connector.training.reset()
        for scope in range(SAVED_COUNT):
            self._reducer.clear(scope)
        self._stage, self._open, self._resumed_step = _Stage.BETWEEN_EPOCHS, [], None
        self._loaded, self._reached = state if state.windows else None, reached
        if state.windows:
            self._reducer.load(state.windows)

    def resume(self, is_training: bool = True) -> None:
        """Collective. By now Lightning has settled where it goes on."""
        state = self._loaded
        if state is None:
            return
        trainer, reached = self._trainer, self._reached
        if state.lacks_ranks and trainer.is_global_zero:
            message = (
                "this checkpoint was saved after an exception, without the other ranks' open "
                "windows, so the first results and the totals lack those values; to have them, "
                "resume from a checkpoint that was saved during training"
            )
            warnings.warn(message, Warning, stacklevel=1)
        is_restart = is_training and self._loop.restarting
        continues_epoch = is_restart and trainer.current_epoch == state.epoch
        if continues_epoch and _places.EPOCH in reached:  # It will be logged again.
            go_back(trainer, state, [_places.BATCH])
        if is_restart and state.repeats_batch:
            # Lightning would count the batch twice, and then repeat one at each later resume.
            self._loop.batch_progress.total.reset_on_restart()

        if not self._connector.training.averages:
            self._reducer.clear(SPANS)
        self._entries_in(SPANS)
        self._entries_in(TRAINING_EPOCHS)
        self._connector.is_run_used = True  # Its windows may have values.
        is_known = state.is_last or _places.SAVED in reached
        if state.row is not None:
            row = self._close(self._close_step, state.row)
            if is_known and not reached & {_places.BATCH, _places.EPOCH}:
                self._send(row, state)
        if state.is_epoch_open and not continues_epoch:
            row = self._close(self._close_epoch, {})
            if is_known and _places.EPOCH not in reached:
                self._send(row, state)
        self._connector.reset_metrics()
        self._loaded, self._resumed_step = None, state.step
        self._epoch = max(state.epoch - (not state.is_epoch_open), 0)
        self._owes_last_row = state.is_last or any(state.places)
        if state.is_epoch_open and continues_epoch:
            self._stage = _Stage.AFTER_BATCH

    def _entries_in(self, scope: int) -> list[Entry]:
        """Those with an open window there, made anew if need be."""
        results, specs = self._connector.training, Specs()
        return [
            results.entries.get((spec.hook, spec.name)) or results.define(spec, None)
            for spec in map(specs.__getitem__, self._reducer.open_labels(scope))
        ]

    def _show_epoch_windows(self) -> None:
        """No sooner than needed, or the dictionaries would have results of half an epoch."""
        for entry in self._entries_in(TRAINING_EPOCHS):
            entry.is_resumed = True

    def _close(self, close: Callable[[], None], row: dict[str, float]) -> dict[str, float]:
        """Gives what the loggers would have got, laid over `row`."""
        self._connector.diverted = row = dict(row)
        try:
            close()
        finally:
            self._connector.diverted = None
        return row

    def _close_step(self) -> None:
        connector = self._connector
        if connector.is_logged_step():
            spans = connector.training.averages << SPANS
            connector._exchange(Place(Point.TRAINING_BATCH_END), 1 << RUN_IN_TRAINING, spans, spans)
            connector.update_train_step_metrics()

    def _close_epoch(self) -> None:
        self._show_epoch_windows()
        self._connector.on_epoch_end()
        self._connector.update_train_epoch_metrics()

    def _send(self, row: dict[str, float], state: State) -> None:
        if row:
            self._connector._send({"epoch": state.epoch, "step": state.step - 1, **row})

    def _go_on(self) -> None:
        step, self._resumed_step = self._resumed_step, None
        if step is None:
            return
        self._show_epoch_windows()
        # From some checkpoints, Lightning's count is off by one. A larger change is the user's.
        if abs(step - self._loop._batches_that_stepped) == 1:
            self._loop._batches_that_stepped = step
