"""What stands in for the trainer's logger connector, on one process.

The loops call it at each turn of their course. It fills the dictionaries and feeds the loggers.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from steptally import _core
from steptally.lightning._late_rows import LateRows
from steptally.lightning._patches import wrap
from steptally.lightning._position import Position
from steptally.lightning._probes import Probes
from steptally.lightning._results import (
    CALLBACK,
    LOGGED,
    PROGRESS_BAR,
    VIEWS,
    Numbers,
    Readings,
    Results,
)
from steptally.lightning._run import EngineRun
from steptally.lightning._run_rows import ATTACHMENTS, RunRows
from steptally.lightning._scopes import RUN_IN_EVALUATION, RUN_IN_TRAINING, Place, Point
from steptally.lightning._signals import Signals
from steptally.lightning._stock import Stock
from steptally.lightning._views import Views


def _on_log(name: str) -> Any:
    return property(
        lambda self: getattr(self._log, name),
        lambda self, value: setattr(self._log, name, value),
    )


def _dictionary(view: int) -> Any:
    return property(lambda self: self._look(view))


class Connector:
    _current_fx = _on_log("hook")
    _first_loop_iter = _on_log("first_batch")
    callback_metrics = _callback_metrics = _dictionary(CALLBACK)
    logged_metrics = _logged_metrics = _dictionary(LOGGED)
    progress_bar_metrics = _progress_bar_metrics = _dictionary(PROGRESS_BAR)

    def __init__(self, trainer: Any, stock: Stock, log: _core._Log, run: EngineRun) -> None:
        self.original = trainer._logger_connector
        self.trainer = trainer
        self.run = run
        self.training = Results(stock, log, run, training=True)
        self.evaluation = Results(stock, log, run, training=False)
        self.on_teardown: Callable[[], None] | None = None
        self.checkpoints: Any = None  # It is told how far training has come.
        self.position = Position(trainer)
        self.signals = Signals(trainer, stock, run._reducer)
        self.diverted: dict[str, Any] | None = None  # Takes the rows in the loggers' place.
        self.probes = Probes()
        self.late_rows = LateRows(trainer, lambda row, at: self._give(row, None, at))
        self._stock = stock
        self._log = log
        self._reducer = run._reducer
        self._views = Views(trainer.lightning_module)
        self._epoch_loop = trainer.fit_loop.epoch_loop
        self._in_batch = self.training  # The collection of the latest batch.
        self._evaluated: Readings = []
        self._run_rows = RunRows(run, trainer, self._views)
        self._run_row: dict[str, float] = {}  # What it has for the loggers, at an epoch's end.
        self.is_run_used = False  # In training, on this rank.
        self._is_run_evaluating: bool | None = None  # None before an evaluation, False at its end.
        self._unwrap: Callable[[], None] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__["original"], name)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self.original), (self.trainer,), self._dictionaries()

    def _dictionaries(self) -> dict[str, Any]:
        names = "_callback_metrics", "_logged_metrics", "_progress_bar_metrics"
        return {name: self._look(view) for view, name in zip(VIEWS, names)}

    def leave(self) -> None:
        """Collective."""

    def hand_back(self) -> None:
        """Leaves Lightning's own connector with the dictionaries."""
        if self._unwrap:
            self._unwrap()
        vars(self.original).update(self._dictionaries())

    def teardown(self) -> None:
        if self.on_teardown:
            self.on_teardown()
        self.original.teardown()

    # ---- Engine.run, and exchanges ----

    def run_scope(self) -> int | None:
        """The one that takes values now."""
        trainer = self.trainer
        if not (trainer.evaluating or trainer.sanity_checking):
            self.is_run_used = True
            return RUN_IN_TRAINING
        if self._is_run_evaluating is None:  # Totals and rates start with each evaluation.
            self._is_run_evaluating = True
            self._reducer.clear(RUN_IN_EVALUATION)
        return RUN_IN_EVALUATION if self._is_run_evaluating else None

    def has_run(self) -> bool:
        """Whether training is known to use it. The same on all ranks."""
        return self.is_run_used

    def on_evaluation_start(self) -> None:
        self.signals.defer()
        self.late_rows.catch_up()
        self.run_scope()

    def _exchange(
        self, place: Place, steps: int = 0, epochs: int = 0, kept: int = 0, step: int | None = None
    ) -> None:
        """Collective. Three arguments have a bit for each scope, as in `_Reducer.exchange`."""
        own = place.number
        if step is not None:
            row_step = step
        else:
            step = self._epoch_loop._batches_that_stepped
            # Lightning logs a training epoch at its last step, which it has counted by now.
            row_step = max(self.position.step_and_epoch()[0] - (epochs >> RUN_IN_TRAINING & 1), 0)
        while True:
            lowest, rows, failure = self._reducer.exchange(own, step, steps, epochs, kept)
            self._run_rows.failure = self._run_rows.failure or failure
            for scope, counts_repeats, results, sightings in rows:
                if scope in (RUN_IN_TRAINING, RUN_IN_EVALUATION):
                    self._run_rows.counts_repeats |= counts_repeats
                    self._run_rows.take(results, sightings, row_step)
                else:
                    self._take_shared(scope, results, sightings)
            self.signals.handle_agreed()
            if lowest == own:
                return
            if lowest is not None:
                self._catch_up(Place.numbered(lowest))

    def _share_epoch(self, results: Results, place: Place, steps: int = 0, epochs: int = 0) -> None:
        """Closes those windows of `Engine.run`. On several ranks it pools `results` too."""
        self._exchange(place, steps, epochs)

    def _take_shared(self, scope: int, results: list[Any], sightings: list[Any]) -> None:
        """A row of `self.log`, which one process has no need to exchange."""

    def _catch_up(self, place: Place) -> None:
        """After an exchange that this rank has only answered."""

    # ---- The dictionaries ----

    def _look(self, view: int) -> dict[str, Any]:
        results = self.trainer._results
        if results is None:
            self._views.settle()
        else:
            on_step = self._log.first_batch is not None
            self._views.show(view, results, on_step, results.dataloader_idx)
        return self._views.dicts[view]

    def _show_epoch(self, results: Results, dataloader: int | None) -> Readings:
        return [self._views.show(view, results, False, dataloader) for view in VIEWS][LOGGED]

    def reset_metrics(self) -> None:
        self._views.clear()
        self.position.find_evaluated()

    def reset_results(self) -> None:
        self._views.settle()
        if (results := self.trainer._results) is not None:
            results.reset()
        self._is_run_evaluating = None
        self._log.first_batch = self._log.hook = None
        self._evaluated = []

    def should_reset_tensors(self, fx: str) -> bool:
        resets = self._log.hook != fx and self._log.first_batch is not False
        if resets:
            self._views.settle()
        return resets

    # ---- Batches ----

    def on_batch_start(self, batch: Any, dataloader_idx: int | None = None) -> None:
        log = self._log
        log.first_batch = log.first_batch is None
        log.batch_size = None
        results = self._in_batch = self.trainer._results
        results.batch = batch
        results.dataloader_idx = dataloader_idx
        results.activate()
        if results.training:
            self.checkpoints.start_batch()

    def on_before_optimizer_step(self, optimizer: object) -> None:
        if self.is_logged_step():
            self.probes.measure_gradients(self.run._scope_for({}), self.trainer, optimizer)

    def _before_logged_step(self) -> int:
        """Gives the scopes whose step windows close there."""
        if self.probes.gpu_memory:
            self.probes.measure_memory(self.run._scope_for({}))
        return 1 << RUN_IN_TRAINING

    def _end_batch(self) -> None:
        if self._in_batch.training and self.is_logged_step():
            self._exchange(Place(Point.TRAINING_BATCH_END), self._before_logged_step())

    def on_batch_end(self) -> None:
        self.signals.handle_own()
        self._end_batch()
        self.checkpoints.end_batch()
        self._in_batch.batch = self._log.batch_size = None
        self._views.owe_steps(self._in_batch)

    def is_logged_step(self) -> bool:
        """The same on all ranks, because it leaves out trainer.should_stop."""
        trainer = self.trainer
        interval = trainer.log_every_n_steps
        is_due = interval and (self._epoch_loop._batches_that_stepped + 1) % interval == 0
        return bool(is_due or trainer.fast_dev_run) and not self._is_accumulating()

    def is_stopping_step(self) -> bool:
        trainer = self.trainer
        return (
            bool(trainer.should_stop and trainer.log_every_n_steps) and not self._is_accumulating()
        )

    def _is_accumulating(self) -> bool:
        trainer = self.trainer
        is_automatic = trainer.lightning_module.automatic_optimization
        return bool(is_automatic and trainer.fit_loop._should_accumulate())

    def update_train_step_metrics(self) -> None:
        self.late_rows.count_batch()
        if not self.is_logged_step() and not self.is_stopping_step():
            return
        results, readings = self.training, []
        if self.trainer.loggers:
            spans = results.close_spans() if results.averages else []
            readings = results.read(True, LOGGED, None) + spans
        else:
            results.drop_spans()
        numbers = self._numbers(readings, on_step=True)
        others = {}
        if self.is_logged_step():
            others = self._run_rows.complete(self._run_rows.show(results, on_step=True))
        if self.late_rows.lag and self.diverted is None and not self.checkpoints.awaits_row():
            self.late_rows.add(numbers, others, self.position.step_and_epoch())
        else:
            self._send({**numbers.collect(), **others})
        self._run_rows.finish_row()

    def update_eval_step_metrics(self, step: int) -> None:
        results = self.evaluation
        readings = results.read(True, LOGGED, results.dataloader_idx)
        if readings and self.trainer.loggers:
            self._send(self._row(readings, on_step=True), step)

    # ---- Epochs ----

    def epoch_end_reached(self) -> None:
        self._views.settle()
        self.late_rows.catch_up()
        self._log.first_batch = self._log.batch_size = None
        if self.trainer.training:
            self.checkpoints.end_batches()
            self._exchange_before_monitors()

    def _exchange_before_monitors(self) -> None:
        """Lightning calls nothing of ours between the module's on_train_epoch_end and that of the
        monitors, which read what it logged. So the first monitor's hook is wrapped, this once."""
        callbacks = self._stock.package.callbacks
        kinds = callbacks.EarlyStopping, callbacks.Checkpoint
        monitor = next((each for each in self.trainer.callbacks if isinstance(each, kinds)), None)
        if monitor is None:
            return

        def exchange_first(_: Any, hook: Any, *arguments: Any) -> None:
            unwrap()
            self.checkpoints.before_monitors()
            self._end_epoch(self.training, Point.BEFORE_MONITORS)
            hook(*arguments)

        unwrap = self._unwrap = wrap(monitor, on_train_epoch_end=exchange_first).close

    def _end_epoch(self, results: Results, point: Point) -> None:
        """The step windows of training go on until the next logged step."""
        if results.training:
            self._share_epoch(results, Place(point), 0, 1 << RUN_IN_TRAINING)
        else:
            self.run_scope()
            self._share_epoch(results, Place(point), 1 << RUN_IN_EVALUATION, 1 << RUN_IN_EVALUATION)
            self._is_run_evaluating = False
        self._run_row = self._run_rows.show(results, on_step=False)

    def _evaluation_epoch_end(self) -> None:
        self.evaluation.dataloader_idx = None
        self.evaluation.activate()

    def on_epoch_end(self) -> None:
        self.signals.handle_own()
        results = self.trainer._results
        self._end_epoch(results, Point.EPOCH_END if results.training else Point.EVALUATION_END)
        self._show_epoch(results, results.dataloader_idx)
        self._log.hook = None

    def update_eval_epoch_metrics(self) -> dict[str, Any]:
        if self.trainer.sanity_checking:
            return {}
        readings = self._show_epoch(self.evaluation, self.evaluation.dataloader_idx)
        self._evaluated += readings
        outputs = {entry.names[False]: reading.tensor for entry, reading in readings}
        return {**outputs, **{name: self._views.dicts[LOGGED][name] for name in self._run_row}}

    def log_eval_end_metrics(self, metrics: dict[str, Any]) -> None:
        """`metrics` holds tensors of ours, whose numbers are more precise than they are."""
        row = {}
        if not self.trainer.sanity_checking and self.trainer.loggers:
            known = {id(reading.tensor): (entry, reading) for entry, reading in self._evaluated}
            self._views.dicts[LOGGED].update(metrics)
            readings = [known[id(tensor)] for tensor in metrics.values() if id(tensor) in known]
            row = {**self._row(readings, on_step=False), **self._run_row}
        self._finish_epoch(row)

    def update_train_epoch_metrics(self) -> None:
        readings = self.training.read(False, LOGGED, None) if self.trainer.loggers else []
        self._finish_epoch({**self._row(readings, on_step=False), **self._run_row})
        self.reset_results()
        self.checkpoints.end_epoch()

    def _finish_epoch(self, row: dict[str, Any]) -> None:
        self._run_row = {}
        self._send(self._run_rows.complete(row))
        self._run_rows.finish_row()

    def end_training(self, step: int, epoch: int, logs: bool) -> None:
        """Collective. Closes the step windows of `Engine.run`, or its totals would end short."""
        self._exchange(Place(Point.TRAINING_END), 1 << RUN_IN_TRAINING, step=step)
        self._views.settle()
        shown = self._views.dicts[CALLBACK]
        # As in stock, a name with both series ends with its epoch's value.
        of_epochs = {name: value for name, value in shown.items() if f"{name}_epoch" in shown}
        row = self._run_rows.complete(self._run_rows.show(self.training, on_step=True))
        shown.update(of_epochs)
        if row and logs and self.trainer.log_every_n_steps:
            self._send({"epoch": epoch, "step": step, **row})
        self._run_rows.finish_row()

    # ---- Loggers ----

    def log_metrics(self, metrics: dict[str, Any], step: int | None = None) -> None:
        if self.trainer.loggers and metrics:
            self._views.settle()
            self._views.dicts[LOGGED].update(metrics)
            self._send(dict(self._stock.to_scalars(metrics)), step)

    def _numbers(self, readings: Readings, on_step: bool) -> Numbers:
        # One rank's value must not pass for that of all.
        final = [pair for pair in readings if pair[1].is_pooled or not pair[0].is_shared]
        return self.training.numbers(final, on_step)

    def _row(self, readings: Readings, on_step: bool) -> dict[str, Any]:
        return self._numbers(readings, on_step).collect()

    def _send(self, row: dict[str, Any], step: int | None = None) -> None:
        if self.diverted is not None:
            self.diverted.update(row)
        elif row:
            self.late_rows.catch_up()
            self._give(row, step, None)

    def _give(self, row: dict[str, Any], step: int | None, late: tuple[int, int] | None) -> None:
        """A `late` row brings the step and the epoch that the trainer had then."""
        if not row:
            return
        has_own_step = step is not None
        if step is None and "step" in row:
            step = int(row.pop("step"))
        elif step is None:
            step, epoch = late or self.position.step_and_epoch()
            row.setdefault("epoch", epoch)
        loggers = self.trainer.loggers
        if ATTACHMENTS in row:
            takers = self._run_rows.hand_over(row.pop(ATTACHMENTS))
            loggers = loggers if row.keys() - {"epoch"} else takers
        self._run_rows.tell_faults(row, step)
        for logger in loggers:
            logger.log_metrics(metrics=row, step=step)
            logger.save()
        if not has_own_step and not late:
            self.checkpoints.after_row()
        self._run_rows.warn()
