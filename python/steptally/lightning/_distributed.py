"""The connector of a job with several ranks: it chooses the points at which they exchange.

In training they follow one plan. In evaluation, the ranks that have a shared step value exchange,
and the others answer when they come to an exchange of their own.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from steptally import _core
from steptally.lightning._connector import Connector
from steptally.lightning._plan import Plan, may_watch_steps
from steptally.lightning._results import CALLBACK, LOGGED, PROGRESS_BAR, Readings, Results
from steptally.lightning._scopes import METRIC_OBJECTS, SPANS, STEPS, Place, Point
from steptally.lightning._specs import Specs
from steptally.lightning._stock import Stock

_WATCHED = "watched"


class DistributedConnector(Connector):
    def __init__(
        self, trainer: Any, stock: Stock, log: _core._Log, reducer: _core._Reducer
    ) -> None:
        super().__init__(trainer, stock, log, reducer)
        self._plan = Plan()
        self._specs = Specs()
        self._place: Place | None = None  # Of this rank's latest exchange.
        self._batches_done = 0  # Of the current evaluation dataloader.
        self._first_step = 0  # The loggers' step for its first batch.
        self._missed: Readings = []  # The results of dataloaders in which this rank had no batch.
        self._withheld_step: int | None = None  # One to log, whose shared values are not in yet.
        self._unwrap: Callable[[], None] | None = None

    def leave(self) -> None:
        """For a rank that had no batches, and so has answered no one yet."""
        self._exchange(Place(Point.LEAVING))

    def _look(self, view: int) -> dict[str, Any]:
        if view != PROGRESS_BAR and self._first_loop_iter is not None and self.trainer.training:
            self._plan.is_watched_here = True
        return super()._look(view)

    # ---- Exchanges ----

    def _share(self, results: Results, place: Place, closes: int = 0, kept: int = 0) -> None:
        """Pools the new step values, and the step and epoch windows of the scopes given as bits."""
        plan, reducer = self._plan, self._reducer
        steps = results.offer_steps()
        is_news = results.training and not plan.is_watched
        if is_news and (plan.is_watched_here or any(entry.spec.prog_bar for entry in steps)):
            scope, reducer.scope = reducer.scope, STEPS
            reducer.log(_WATCHED, 1, reduce="last")
            reducer.scope = scope
        self._place = place
        self._exchange(place, closes | 1 << STEPS | 1 << METRIC_OBJECTS, kept, kept)

    def _share_epoch(self, results: Results, place: Place) -> None:
        results.offer_metric_objects()
        self._share(results, place, kept=1 << results.scope)
        results.pool_empty_epochs()

    def _take_result(self, scope: int, label: str, number: float) -> None:
        if label == _WATCHED:
            self._plan.is_watched = True
            return
        spec = self._specs[label]
        if spec.ranks is None:
            return
        if scope == STEPS and spec.training:
            self._plan.step_hooks.add(spec.hook)
        if not spec.ranks or self._reducer._rank in spec.ranks:
            (self.training if spec.training else self.evaluation).take(spec, scope, number)

    def _catch_up(self, place: Place) -> None:
        """Shows and logs what the others have evaluated, at a point that this rank passed by."""
        if place.point > Point.EVALUATION_END or self.trainer.sanity_checking:
            return
        if place.point >= Point.DATALOADER_END:
            readings = self._show_epoch(self.evaluation, place.dataloader)
            self._missed += [] if self.trainer.training else readings
        elif (
            place.dataloader == self.evaluation.dataloader_idx and place.batch < self._batches_done
        ):
            row = self._shared_row(self.evaluation, place.dataloader)
            self._send(row, self._first_step + place.batch)

    def _shared_row(self, results: Results, dataloader: int | None) -> dict[str, Any]:
        readings = results.read(True, LOGGED, dataloader) if self.trainer.loggers else []
        return self._row([pair for pair in readings if pair[0].is_shared], on_step=True)

    # ---- Batches ----

    def before_batch_end_hooks(self) -> None:
        if not self._in_batch.training:
            if not self._is_sharded():
                self._share_evaluation_step(Point.BEFORE_EVALUATION_BATCH_HOOKS)
        elif Point.BEFORE_TRAINING_BATCH_HOOKS in self._plan.points:
            self._share_training_step(Point.BEFORE_TRAINING_BATCH_HOOKS, 0)

    def _end_batch(self) -> None:
        if not self._in_batch.training:
            self._share_evaluation_step(Point.EVALUATION_BATCH_END)
            self._batches_done += 1
        elif self._plan.is_due_after_hooks(self.is_logged_step(), any(self.probes)):
            closes = self._before_logged_step() if self.is_logged_step() else 0
            self._share_training_step(Point.TRAINING_BATCH_END, closes)
        self._plan.has_exchanged = False

    def _share_training_step(self, point: Point, closes: int) -> None:
        plan = self._plan
        if not plan.is_watched:
            plan.is_watched_here |= (
                self.trainer.should_stop
                or any(map(self._views.is_held, (CALLBACK, LOGGED)))
                or (plan.is_first_step and may_watch_steps(self.trainer, self._stock.package))
            )
        spans = self.training.averages and self.is_logged_step()
        self._share(self.training, Place(point), closes, spans << SPANS)
        plan.learn(ends_step=point == Point.TRAINING_BATCH_END and not self._is_accumulating())

    def update_train_step_metrics(self) -> None:
        super().update_train_step_metrics()
        # Lightning logs the step at which it stops, which the ranks could not foresee together.
        is_withheld = self.is_stopping_step() and self.training.new_steps()
        self._withheld_step = self._epoch_loop._batches_that_stepped if is_withheld else None

    def before_validation(self) -> None:
        if self._plan.may_hold_steps_back():
            self._share(self.training, Place(Point.BEFORE_VALIDATION))
            self._send_withheld()

    def _send_withheld(self) -> None:
        step, self._withheld_step = self._withheld_step, None
        if step is not None and (row := self._shared_row(self.training, None)):
            self._send({"epoch": self.trainer.current_epoch, "step": step, **row})

    def _is_sharded(self) -> bool:
        """Such a model communicates in each forward pass, so no rank can answer later."""
        strategy, kinds = self.trainer.strategy, self._stock.package.strategies
        is_ddp = isinstance(strategy, kinds.DDPStrategy)
        return not is_ddp or isinstance(strategy, kinds.DeepSpeedStrategy)

    def _share_evaluation_step(self, point: Point) -> None:
        results = self.evaluation
        if self._is_sharded() or results.new_steps():
            self._share(results, Place(point, results.dataloader_idx, self._batches_done))

    def update_eval_step_metrics(self, step: int) -> None:
        self._first_step = step - (self._batches_done - 1)
        super().update_eval_step_metrics(step)

    # ---- Epochs ----

    def epoch_end_reached(self) -> None:
        place = Place(Point.DATALOADER_END, self.evaluation.dataloader_idx)
        if self.trainer.training:
            self._share_epoch(self.training, Place(Point.BEFORE_EPOCH_HOOKS))
            self._send_withheld()
            self._plan.end_epoch()
            self._exchange_before_monitors()
        elif place != self._place:
            self._share_epoch(self.evaluation, place)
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
            self._share_epoch(self.training, Place(Point.BEFORE_MONITORS))
            hook(*arguments)

        monitor.on_train_epoch_end, self._unwrap = exchange_first, unwrap

    def hand_back(self) -> None:
        if self._unwrap:
            self._unwrap()
        super().hand_back()

    def _evaluation_epoch_end(self) -> None:
        super()._evaluation_epoch_end()
        if self.trainer._active_loop.num_dataloaders > 1:  # One may be empty on some rank.
            self._share_epoch(self.evaluation, Place(Point.BEFORE_EVALUATION_HOOKS))

    def on_epoch_end(self) -> None:
        results = self.trainer._results
        point = Point.EPOCH_END if results.training else Point.EVALUATION_END
        self._share_epoch(results, Place(point))
        super().on_epoch_end()

    def update_eval_epoch_metrics(self) -> dict[str, Any]:
        missed, self._missed = self._missed, []
        self._evaluated += missed
        outputs = {entry.names[False]: reading.tensor for entry, reading in missed}
        return {**outputs, **super().update_eval_epoch_metrics()}
