"""The connector of a job with several ranks: it chooses the points at which they exchange.

In training, a rank that waits alone would stall the others' next backward pass, so all follow one
plan. They exchange in the first step, at logged steps and at an epoch's end; and at every batch,
once that has shown them a shared step value and someone who may read it. In evaluation, the ranks
that have such a value exchange, and the others answer when they come to an exchange of their own.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from steptally import _core
from steptally.lightning._connector import Connector
from steptally.lightning._ranks import (
    END,
    EPOCH,
    EVALUATING,
    LEAVING,
    SPAN,
    STEP,
    TRAINING,
    Position,
    Ranks,
)
from steptally.lightning._results import CALLBACK, LOGGED, PROGRESS_BAR, Readings, Results
from steptally.lightning._stock import Stock
from steptally.lightning._watchers import may_watch_steps

# The parts of a batch: before its on_*_batch_end hooks, where monitors read, and after them.
EARLY, LATE = range(2)


class DistributedConnector(Connector):
    def __init__(self, trainer: Any, stock: Stock, recorder: _core._Recorder, channel: Any) -> None:
        super().__init__(trainer, stock, recorder)
        self.training.has_ranks = self.evaluation.has_ranks = True
        self._ranks = Ranks(channel, trainer.lightning_module, (self.evaluation, self.training))
        strategies = stock.package.strategies
        is_ddp = isinstance(trainer.strategy, strategies.DDPStrategy)
        # A sharded model communicates in each forward pass, so no rank can answer later.
        self._is_sharded = not is_ddp or isinstance(trainer.strategy, strategies.DeepSpeedStrategy)
        self._plan = {EARLY, LATE}
        self._is_first_step = True
        self._had_shared_steps = False  # In the epoch before this one.
        self._did_early = False
        self._position: Position | None = None
        self._batches_done = 0  # Of the current evaluation dataloader.
        self._first_step = 0  # The loggers' step for its first batch.
        self._missed: Readings = []
        self._withheld_step: int | None = None
        self._unwrap: Callable[[], None] | None = None

    def leave(self, in_step: bool) -> None:
        try:
            if in_step:  # For a rank that had no batches, and so has answered no one yet.
                self._ranks.exchange((LEAVING, 0, 0, 0), (), self._catch_up)
        finally:
            self._ranks.close()
            super().leave(in_step)

    def _exchange(self, position: Position, *scopes: int) -> None:
        self._position = position
        self._ranks.exchange(position, scopes, self._catch_up)

    def _look(self, view: int) -> dict[str, Any]:
        if view != PROGRESS_BAR and self._first_loop_iter is not None and self.trainer.training:
            self._ranks.is_watched_here = True
        return super()._look(view)

    # ---- Batches ----

    def before_batch_end_hooks(self) -> None:
        if not self._in_batch.training:
            if not self._is_sharded:
                self._exchange_evaluation_step(EARLY)
        elif EARLY in self._plan:
            self._exchange_training_step(EARLY)
            self._did_early = True

    def on_batch_end(self) -> None:
        if not self._in_batch.training:
            self._exchange_evaluation_step(LATE)
            self._batches_done += 1
        elif LATE in self._plan or (not self._did_early and (self._plan or self.is_logged_step())):
            self._exchange_training_step(LATE)
        self._did_early = False
        super().on_batch_end()

    def _exchange_training_step(self, part: int) -> None:
        ranks = self._ranks
        if not ranks.is_watched:
            ranks.is_watched_here |= (
                self.trainer.should_stop
                or any(map(self._views.is_held, (CALLBACK, LOGGED)))
                or (self._is_first_step and may_watch_steps(self.trainer, self._stock.package))
            )
        averages = self.training.averages and self.is_logged_step()
        self._exchange((TRAINING, 0, 0, part), *((STEP, SPAN) if averages else (STEP,)))
        if self._is_first_step and part == LATE and not self._is_accumulating():
            self._plan, self._is_first_step = set(), False
        self._plan |= self._parts_in_use()

    def _parts_in_use(self) -> set[int]:
        hooks = self._ranks.step_hooks if self._ranks.is_watched else ()
        return {LATE if hook == "on_train_batch_end" else EARLY for hook in hooks}

    def update_train_step_metrics(self) -> None:
        super().update_train_step_metrics()
        # Lightning logs the step at which it stops, which the ranks could not foresee together.
        is_withheld = self.is_stopping_step() and self._ranks.has_new_steps(self.training)
        self._withheld_step = self._epoch_loop._batches_that_stepped if is_withheld else None

    def before_validation(self) -> None:
        if (self._ranks.step_hooks or self._had_shared_steps) and not self._plan:
            self._exchange((TRAINING, 0, 0, LATE + 1), STEP)
            self._send_withheld()

    def _send_withheld(self) -> None:
        step, self._withheld_step = self._withheld_step, None
        if step is not None and (row := self._shared_row(self.training, None)):
            self._send({"epoch": self.trainer.current_epoch, "step": step, **row})

    def _shared_row(self, results: Results, dataloader: int | None) -> dict[str, Any]:
        readings = results.read(True, LOGGED, dataloader) if self.trainer.loggers else []
        return self._row([pair for pair in readings if pair[0].is_shared], on_step=True)

    def _exchange_evaluation_step(self, part: int) -> None:
        if self._is_sharded or self._ranks.has_new_steps(self.evaluation):
            self._exchange((EVALUATING, self._dataloader(), self._batches_done, part), STEP)

    def _dataloader(self) -> int:
        index = self.evaluation.dataloader_idx
        return -1 if index is None else index

    def update_eval_step_metrics(self, step: int) -> None:
        self._first_step = step - (self._batches_done - 1)
        super().update_eval_step_metrics(step)

    # ---- Epochs ----

    def epoch_end_reached(self) -> None:
        if self.trainer.training:
            self._exchange((TRAINING, END, 0, 0), STEP, EPOCH)
            self._send_withheld()
            self._plan = self._parts_in_use()
            self._had_shared_steps = bool(self._ranks.step_hooks)
            self._ranks.step_hooks.clear()
            self._exchange_before_monitors()
        elif (position := (EVALUATING, self._dataloader(), END, 0)) != self._position:
            self._exchange(position, STEP, EPOCH)
            self._batches_done = 0
        super().epoch_end_reached()

    def _exchange_before_monitors(self) -> None:
        """Lightning calls nothing of ours between the module's on_train_epoch_end and that of the
        monitors, which read what it logged. So the first monitor's hook is wrapped, this once."""
        callbacks = self._stock.package.callbacks
        kinds = callbacks.EarlyStopping, callbacks.Checkpoint
        monitor = next((each for each in self.trainer.callbacks if isinstance(each, kinds)), None)
        if monitor is None:
            return
        hook, own = monitor.on_train_epoch_end, vars(monitor).get("on_train_epoch_end")

        def unwrap() -> None:
            self._unwrap = None
            del monitor.on_train_epoch_end
            if own is not None:
                monitor.on_train_epoch_end = own

        def exchange_first(*arguments: Any) -> None:
            unwrap()
            self._exchange((TRAINING, END, 0, 1), EPOCH)
            hook(*arguments)

        monitor.on_train_epoch_end, self._unwrap = exchange_first, unwrap

    def hand_back(self) -> None:
        if self._unwrap:
            self._unwrap()
        super().hand_back()

    def _evaluation_epoch_end(self) -> None:
        super()._evaluation_epoch_end()
        if self.trainer._active_loop.num_dataloaders > 1:  # One may be empty on some rank.
            self._exchange((EVALUATING, END, END, 0), EPOCH)

    def on_epoch_end(self) -> None:
        is_training = self.trainer.training
        self._exchange((TRAINING, END, 0, 2) if is_training else (EVALUATING, END, END, 1), EPOCH)
        super().on_epoch_end()

    def update_eval_epoch_metrics(self) -> dict[str, Any]:
        missed, self._missed = self._missed, []
        self._evaluated += missed
        outputs = {entry.names[False]: reading.tensor for entry, reading in missed}
        return {**outputs, **super().update_eval_epoch_metrics()}

    def _catch_up(self, position: Position) -> None:
        """Shows and logs what the others have evaluated, at a point that this rank passed by."""
        phase, index, batch, _ = position
        if phase != EVALUATING or self.trainer.sanity_checking:
            return
        dataloader = index if 0 <= index < END else None
        if batch == END:
            readings = self._show_epoch(self.evaluation, dataloader)
            self._missed += [] if self.trainer.training else readings
        elif index == self._dataloader() and batch < self._batches_done:
            self._send(self._shared_row(self.evaluation, dataloader), self._first_step + batch)
