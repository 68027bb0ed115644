"""What stands in for the trainer's logger connector, on one process.

The loops call it at each turn of their course. It fills the dictionaries and feeds the loggers.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from steptally import _core
from steptally.lightning._probes import Probes
from steptally.lightning._results import (
    CALLBACK,
    LOGGED,
    PROGRESS_BAR,
    VIEWS,
    Readings,
    Results,
    to_numbers,
)
from steptally.lightning._scopes import RUN_IN_TRAINING, Place, Point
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

    def __init__(
        self, trainer: Any, stock: Stock, log: _core._Log, reducer: _core._Reducer
    ) -> None:
        self.original = trainer._logger_connector
        self.trainer = trainer
        self.training = Results(stock, log, reducer, training=True)
        self.evaluation = Results(stock, log, reducer, training=False)
        self.on_teardown: Callable[[], None] | None = None
        self.before_more_training: Callable[[], None] | None = None  # Called once.
        self.probes = Probes()
        self._stock = stock
        self._log = log
        self._reducer = reducer
        self._measured: dict[str, float] = {}  # At this logged step.
        self._views = Views(stock, trainer.lightning_module)
        self._epoch_loop = trainer.fit_loop.epoch_loop
        self._in_batch = self.training  # The collection of the latest batch.
        self._evaluated: Readings = []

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
        vars(self.original).update(self._dictionaries())

    def teardown(self) -> None:
        if self.on_teardown:
            self.on_teardown()
        self.original.teardown()

    # ---- Exchanges ----

    def _exchange(self, place: Place, steps: int = 0, epochs: int = 0, kept: int = 0) -> None:
        """Collective. The arguments have a bit for each scope, as in `_Reducer.exchange`."""
        own, step = place.number, self._epoch_loop._batches_that_stepped
        while True:
            lowest, rows, _ = self._reducer.exchange(own, step, steps, epochs, kept)
            for scope, _, results, _ in rows:
                for name, number, *_ in results:
                    if scope == RUN_IN_TRAINING:
                        self._measured[name] = number
                    else:
                        self._take_result(scope, name, number)
            if lowest == own:
                return
            if lowest is not None:
                self._catch_up(Place.numbered(lowest))

    def _take_result(self, scope: int, label: str, number: float) -> None:
        """One of `self.log`, which one process has no need to exchange."""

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

    def reset_results(self) -> None:
        self._views.settle()
        if (results := self.trainer._results) is not None:
            results.reset()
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
        if self.before_more_training and results.training:
            self._go_on_training()

    def on_before_optimizer_step(self) -> None:
        if self.is_logged_step():
            self.probes.measure_gradients(self._reducer, self.trainer)

    def _before_logged_step(self) -> int:
        """Gives the scopes whose step windows close there."""
        self.probes.measure_memory(self._reducer)
        return 1 << RUN_IN_TRAINING

    def _end_batch(self) -> None:
        if self._in_batch.training and self.is_logged_step():
            self._exchange(Place(Point.TRAINING_BATCH_END), self._before_logged_step())

    def on_batch_end(self) -> None:
        self._end_batch()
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
        if not self.is_logged_step() and not self.is_stopping_step():
            return
        measured, self._measured = self._measured, {}
        self._views.add(measured)
        results = self.training
        if not self.trainer.loggers:
            results.drop_spans()
            return
        spans = results.close_spans() if results.averages else []
        row = self._row(results.read(True, LOGGED, None) + spans, on_step=True)
        self._send({**row, **measured})

    def update_eval_step_metrics(self, step: int) -> None:
        results = self.evaluation
        readings = results.read(True, LOGGED, results.dataloader_idx)
        if readings and self.trainer.loggers:
            self._send(self._row(readings, on_step=True), step)

    # ---- Epochs ----

    def epoch_end_reached(self) -> None:
        self._views.settle()
        self._log.first_batch = self._log.batch_size = None

    def _evaluation_epoch_end(self) -> None:
        self.evaluation.dataloader_idx = None
        self.evaluation.activate()

    def on_epoch_end(self) -> None:
        results = self.trainer._results
        self._show_epoch(results, results.dataloader_idx)
        self._log.hook = None

    def update_eval_epoch_metrics(self) -> dict[str, Any]:
        if self.trainer.sanity_checking:
            return {}
        readings = self._show_epoch(self.evaluation, self.evaluation.dataloader_idx)
        self._evaluated += readings
        return {entry.names[False]: reading.tensor for entry, reading in readings}

    def log_eval_end_metrics(self, metrics: dict[str, Any]) -> None:
        """`metrics` holds tensors of ours, whose numbers are more precise than they are."""
        if self.trainer.sanity_checking or not self.trainer.loggers:
            return
        known = {id(reading.tensor): (entry, reading) for entry, reading in self._evaluated}
        self._views.dicts[LOGGED].update(metrics)
        self._send(self._row([known[id(tensor)] for tensor in metrics.values()], on_step=False))

    def update_train_epoch_metrics(self) -> None:
        if self.trainer.loggers:
            self._send(self._row(self.training.read(False, LOGGED, None), on_step=False))
        self.reset_results()
        if self.before_more_training:
            self._go_on_training()

    def _go_on_training(self) -> None:
        action, self.before_more_training = self.before_more_training, None
        assert action
        action()

    # ---- Loggers ----

    def log_metrics(self, metrics: dict[str, Any], step: int | None = None) -> None:
        if self.trainer.loggers and metrics:
            self._views.settle()
            self._views.dicts[LOGGED].update(metrics)
            self._send(dict(self._stock.to_scalars(metrics)), step)

    def _row(self, readings: Readings, on_step: bool) -> dict[str, Any]:
        # One rank's value must not pass for that of all.
        final = [pair for pair in readings if pair[1].is_pooled or not pair[0].is_shared]
        return to_numbers(final, on_step, self._stock)

    def _send(self, row: dict[str, Any], step: int | None = None) -> None:
        if not row:
            return
        if step is None and "step" in row:
            step = int(row.pop("step"))
        elif step is None:
            row.setdefault("epoch", self.trainer.current_epoch)
            step = self._epoch_loop._batches_that_stepped
        for logger in self.trainer.loggers:
            logger.log_metrics(metrics=row, step=step)
            logger.save()
