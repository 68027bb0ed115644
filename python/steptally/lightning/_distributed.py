"""The connector of a job with several ranks: it chooses the points at which they exchange.

In training they follow one plan. In evaluation, the ranks that have a shared step value exchange,
and the others answer when they come to an exchange of their own.

With a sharded model, all exchange at every evaluation batch. They also exchange before a validation
in `fit`, if there are shared step values that no one has read; around the `on_*_epoch_end` hooks;
and at the end of a fit. The gloo group is the engine's own, whatever a value's `sync_dist_group`,
and has the strategy's timeout.
"""

from __future__ import annotations

from typing import Any

from steptally import _core
from steptally.lightning._connector import Connector
from steptally.lightning._plan import Plan, may_watch_steps
from steptally.lightning._results import CALLBACK, LOGGED, PROGRESS_BAR, Readings, Results
from steptally.lightning._run import EngineRun
from steptally.lightning._scopes import METRIC_OBJECTS, RUN_IN_TRAINING, SPANS, STEPS, Place, Point
from steptally.lightning._specs import Specs
from steptally.lightning._stock import Stock

# What a rank tells the others of itself, as names in the scope of steps.
_WATCHED, _USES_RUN = "watched", "uses run"


class DistributedConnector(Connector):
    def __init__(self, trainer: Any, stock: Stock, log: _core._Log, run: EngineRun) -> None:
        super().__init__(trainer, stock, log, run)
        self._plan = Plan()
        self._specs = Specs()
        self._place: Place | None = None  # Of this rank's latest exchange.
        self._batches_done = 0  # Of the current evaluation dataloader.
        self._first_step = 0  # The loggers' step for its first batch.
        self._missed: Readings = []  # The results of dataloaders in which this rank had no batch.
        self._withheld_step: int | None = None  # One to log, whose shared values are not in yet.

    def leave(self) -> None:
        """For a rank that had no batches, and so has answered no one yet."""
        self._exchange(Place(Point.LEAVING))
        self._run_rows.finish_row()

    def has_run(self) -> bool:
        return self._plan.has_run

    def _look(self, view: int) -> dict[str, Any]:
        if view != PROGRESS_BAR and self._first_loop_iter is not None and self.trainer.training:
            self._plan.is_watched_here = True
        return super()._look(view)

    # ---- Exchanges ----

    def _share(
        self, results: Results, place: Place, steps: int = 0, epochs: int = 0, kept: int = 0
    ) -> None:
        """Pools the new step values, and the windows of the scopes that are given as bits."""
        plan, offered = self._plan, results.offer_steps()
        if results.training:
            is_watched = plan.is_watched_here or any(entry.spec.prog_bar for entry in offered)
            self._say(_WATCHED, is_watched and not plan.is_watched)
            self._say(_USES_RUN, (self.is_run_used or any(self.probes)) and not plan.has_run)
        self._place = place
        # Non-finite values are told with the step windows, which the kept scopes do not have.
        steps |= kept | 1 << STEPS | 1 << METRIC_OBJECTS
        self._exchange(place, steps, epochs | kept, kept)
        for entry in offered:
            entry.pool_step()

    def _say(self, fact: str, is_news: bool) -> None:
        if is_news:
            self._reducer.scope(STEPS).log(fact, 1, reduce="last")

    def _share_epoch(self, results: Results, place: Place, steps: int = 0, epochs: int = 0) -> None:
        results.offer_metric_objects()
        self._share(results, place, steps, epochs, 1 << results.scope)
        results.pool_empty_epochs()

    def _take_shared(self, scope: int, results: list[Any], sightings: list[Any]) -> None:
        plan, rank = self._plan, self._reducer._rank
        for label, number, *_ in results:
            if label in (_WATCHED, _USES_RUN):
                plan.is_watched |= label == _WATCHED
                plan.has_run |= label == _USES_RUN
            elif self.signals.take(label, number):
                continue
            elif (spec := self._specs[label]).ranks is not None:
                if scope == STEPS and spec.training:
                    plan.step_hooks.add(spec.hook)
                if not spec.ranks or rank in spec.ranks:
                    (self.training if spec.training else self.evaluation).take(spec, scope, number)
        for label, _, at_fault in reversed(sightings):  # The lowest rank stays.
            if (spec := self._specs[label]).ranks is not None:
                self._run_rows.blame(spec.names, at_fault)

    def _catch_up(self, place: Place) -> None:
        """Shows and logs what the others have evaluated, at a point that this rank passed by."""
        if place.point > Point.EVALUATION_END or self.trainer.sanity_checking:
            return
        if place.point >= Point.DATALOADER_END:
            readings = self._show_epoch(self.evaluation, place.dataloader)
            self._missed += [] if self.trainer.training else readings
            if place.point == Point.EVALUATION_END:
                self._run_rows.show(self.evaluation, on_step=False)
                self._run_rows.finish_row()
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
            if not self._plan.has_run and self.is_logged_step():
                self._reducer.clear(RUN_IN_TRAINING)  # It is empty, but its rates start here.

    def _end_batch(self) -> None:
        if not self._in_batch.training:
            self._share_evaluation_step(Point.EVALUATION_BATCH_END)
            self._batches_done += 1
        elif self._plan.is_due_after_hooks(self.is_logged_step()):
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
        self._share(self.training, Place(point), closes, kept=spans << SPANS)
        plan.learn(ends_step=point == Point.TRAINING_BATCH_END and not self._is_accumulating())

    def update_train_step_metrics(self) -> None:
        super().update_train_step_metrics()
        # Lightning logs the step at which it stops, which the ranks could not foresee together.
        is_withheld = self.is_stopping_step() and self.training.new_steps()
        self._withheld_step = self._epoch_loop._batches_that_stepped if is_withheld else None

    def on_evaluation_start(self) -> None:
        super().on_evaluation_start()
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
        if self.signals.offer() or self._is_sharded() or results.new_steps():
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
        elif place != self._place:
            self._share_epoch(self.evaluation, place)
            self._batches_done = 0
        super().epoch_end_reached()

    def _evaluation_epoch_end(self) -> None:
        super()._evaluation_epoch_end()
        if self.trainer._active_loop.num_dataloaders > 1:  # One may be empty on some rank.
            self._share_epoch(self.evaluation, Place(Point.BEFORE_EVALUATION_HOOKS))

    def update_eval_epoch_metrics(self) -> dict[str, Any]:
        missed, self._missed = self._missed, []
        self._evaluated += missed
        outputs = {entry.names[False]: reading.tensor for entry, reading in missed}
        return {**outputs, **super().update_eval_epoch_metrics()}
