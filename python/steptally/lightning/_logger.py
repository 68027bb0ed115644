"""A Lightning logger that writes a run log."""

from __future__ import annotations

import functools
import os
import re
import sys
import traceback
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from multiprocessing.context import get_spawning_popen
from typing import Any

from steptally._adapter import open_record, tell_nonfinite
from steptally._core import Error, Run
from steptally._summaries import Summaries, Values
from steptally.lightning._packages import LOGGERS, PACKAGES, global_rank
from steptally.lightning._places import Places


class Experiment(Summaries, Run):
    """A logger's run, which also takes the calls of TensorBoard's SummaryWriter."""

    log_dir: str
    _logger: weakref.ref[Logger]

    def get_logdir(self) -> str:
        """The run's folder."""
        return self.log_dir

    def _configure(self, values: Mapping[str, Any]) -> None:
        if logger := self._logger():
            logger.log_hyperparams(values)
        else:
            self.update_config(values)

    def _write_aside(self, step: int, wall_time: float, values: Values, packed: bytes) -> None:
        if logger := self._logger():
            logger._add_aside(step, wall_time, values, packed)
        else:
            self._add_aside(step, None, wall_time, values, packed)


class Logger(*LOGGERS):  # type: ignore[misc]
    """Keeps a run in `save_dir/name/version_N`, and feeds `sinks` from it.

    With no `version` it takes the next free number. A version that exists is continued. With a
    `part`, it writes beside that version's own writer, as a second process must.

    Logging after `finalize` reopens the run, and an exception marks it failed. `step`, `epoch` and
    `wall_time` are fields of a row, and never series. With the engine, an `evaluation` event comes
    before the first row of a `validate` or a `test`, so that `steptally check` does not take an
    earlier checkpoint's results for steps that go back.

    A SummaryWriter method of `experiment` writes a late result, at step 0 if it is given none. It
    moves no counter, closes no window and pools nothing over ranks, and a resume supersedes its row
    as it does the others. It waits for its tensor's device, and for the rows that a lag holds.
    `add_hparams` always adds to this run.
    """

    _part: str | None = None
    _attachments = b""  # From the engine, for the next row.
    # For an engine with a lag: how to get the rows that it holds, and the time of one of them.
    _catch_up: Callable[[], None] | None = None
    _late_time: float | None = None

    def __init__(
        self,
        save_dir: str | os.PathLike[str],
        name: str | None = "lightning_logs",
        version: int | str | None = None,
        sinks: Iterable[Any] = ("tensorboard",),
        *,
        part: str | None = None,
    ) -> None:
        super().__init__()
        if part is not None and version is None:
            raise ValueError("a part writes beside a run, so give that run's version too")
        self._part = part
        self._save_dir = os.path.expanduser(save_dir)
        if re.match(r"\w+://", self._save_dir):
            raise ValueError(f"save_dir must be a folder on a mounted disk, not {self._save_dir!r}")
        self._name = name or ""
        self._version = version
        is_one = isinstance(sinks, str) or hasattr(sinks, "log_metrics")
        self._sinks = (sinks,) if is_one else tuple(sinks)
        self._run: Run | None = None
        self._has_opened = False
        # Lightning gives some rows no epoch. They take that of the trainer, which the engine sets
        # while it runs, or else that of the row before.
        self._trainer: Any = None
        self._epoch: Any = None
        self._evaluated_epoch: int | None = None  # That of a checkpoint under evaluation.
        self._batch: int | None = None  # The latest training batch during which a row came.
        self._place_before_batch: str | None = None
        self._places = Places(part)
        self._status = "success"  # Of the latest `finalize`.
        self._failure = ""  # Its reason, if that is "failed".
        self._is_evaluation_told = False  # Since the run was opened.
        self._calls: list[Callable[[], None]] = []
        self._is_in_call = False

    @property
    def name(self) -> str:
        return self._name

    @property
    def version(self) -> int | str:
        if self._version is None:
            self._version = _next_version(self.root_dir)
        return self._version

    @property
    def save_dir(self) -> str:
        return self._save_dir

    @property
    def root_dir(self) -> str:
        return os.path.join(self._save_dir, self._name)

    @property
    def log_dir(self) -> str:
        version = self.version
        folder = version if isinstance(version, str) else f"version_{version}"
        return os.path.join(self.root_dir, folder)

    @property
    def experiment(self) -> Any:
        """The steptally.Run on global rank 0; elsewhere, an object that ignores every call.

        It also has the `add_*` methods of TensorBoard's SummaryWriter.
        """
        if global_rank() > 0:
            return next(iter(PACKAGES.values())).loggers.logger.DummyExperiment()
        return self._opened()

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        if global_rank() == 0:
            attachments, self._attachments = self._attachments, b""
            if self._catch_up:
                self._catch_up()
            self._in_turn(self._write, dict(metrics), step, self._late_time, attachments)

    def log_hyperparams(self, params: object = None, *args: Any, **kwargs: Any) -> None:
        if global_rank() == 0 and params is not None:
            self._in_turn(self._configure, params)

    def save(self) -> None:
        """Does nothing: a row is in the run log when `log_metrics` returns."""

    def finalize(self, status: str) -> None:
        if status == "failed":
            self._failure = _describe_failure()
        self._in_turn(self._close, status)
        if self._places.unwritten:
            self._places.write(self.log_dir)

    def __getstate__(self) -> dict[str, Any]:
        if get_spawning_popen() is not None:  # The new process will be the run's one writer.
            self.finalize("success")
        return {
            **vars(self),
            "_run": None,
            "_trainer": None,
            "_calls": [],
            "_is_in_call": False,
            "_catch_up": None,
        }

    def _in_turn(self, method: Callable[..., None], *arguments: Any) -> None:
        """A signal handler's call waits for the one that it has interrupted."""
        self._calls.append(functools.partial(method, *arguments))
        while self._calls and not self._is_in_call:
            try:
                self._is_in_call = True
                if self._calls:
                    self._calls.pop(0)()
            finally:
                self._is_in_call = False

    def _write(
        self, metrics: dict[str, Any], step: int | None, late_time: float | None, attachments: bytes
    ) -> None:
        run = self._opened()
        if self._trainer and self._trainer.state.fn != "fit" and not self._is_evaluation_told:
            run._tell_evaluation(step)
            self._is_evaluation_told = True
        if late_time is None:
            self._note_batch(run)
        row = {"epoch": self._current_epoch(), **metrics}
        if row["epoch"] is None:
            del row["epoch"]
        if late_time is not None:
            row.setdefault("wall_time", late_time)
        if step is not None:  # In the row, so that it holds if a handler exits before the commit.
            row["step"] = step
        run.log_dict(row, reduce="last")
        if attachments:
            run._attach(attachments)
        run.commit()
        self._epoch = row.get("epoch")

    def _add_aside(self, step: int, wall_time: float, values: Values, packed: bytes) -> None:
        if self._catch_up:
            self._catch_up()
        self._in_turn(self._write_aside, step, wall_time, values, packed)

    def _write_aside(self, step: int, wall_time: float, values: Values, packed: bytes) -> None:
        with self._visit() as run:
            self._note_batch(run)
            run._add_aside(step, self._current_epoch(), wall_time, values, packed)

    def _note_batch(self, run: Run) -> None:
        """Before a row, which a checkpoint that repeats the batch under way must leave out."""
        batch = self._batch_under_way()
        if batch and batch != self._batch:
            self._place_before_batch, self._batch = run._save_state(), batch

    def _current_epoch(self) -> Any:
        if self._trainer is None:
            return self._epoch
        evaluated = self._evaluated_epoch
        return self._trainer.current_epoch if evaluated is None else evaluated

    def _batch_under_way(self) -> int:
        """Counted from 1, or 0 for none."""
        if self._trainer is None:
            return 0
        batches = self._trainer.fit_loop.epoch_loop.batch_progress.total
        return int(batches.ready) if batches.ready > batches.completed else 0

    def _configure(self, params: object) -> None:
        with self._visit() as run:
            run.update_config(params)

    def _close(self, status: str) -> None:
        run, self._run, self._status = self._run, None, status
        if run is not None and status == "failed":
            run.__exit__(Error, Error(self._failure), None)
        elif run is not None:
            run.close()

    def _is_open(self) -> bool:
        return self._run is not None and self._run._is_open

    def _opened(self) -> Run:
        if self._run is None or not self._run._is_open:
            run = open_record(
                self.log_dir, self._sinks, True, self._has_opened, Experiment, part=self._part
            )
            vars(run).update(log_dir=self.log_dir, _logger=weakref.ref(self))
            self._run = run
            self._has_opened, self._is_evaluation_told = True, False
        return self._run

    @contextmanager
    def _visit(self) -> Iterator[Run]:
        """Leaves a closed run closed: this may be a launcher, whose rank 0 will need it."""
        was_open = self._is_open()
        try:
            yield self._opened()
        finally:
            if not was_open:
                self._close(self._status)

    # The engine calls these, on global rank 0.

    def _tell_nonfinite(
        self, name: str, value: float, step: int, rank: int, has_warned: bool
    ) -> list[str]:
        return tell_nonfinite(
            self._opened(), {name: value}, step, {name: rank} if has_warned else {}, rank
        )

    def _place(self, before_batch: bool = False) -> str | None:
        if before_batch and self._batch == self._batch_under_way():
            return self._place_before_batch
        if not os.path.isdir(self.log_dir):
            return None
        with self._visit() as run:
            return run._save_state()

    def _go_back_to(self, place: str) -> None:
        with self._visit() as run:
            run._load_state(place)

    def _rewind(self, step: int) -> str:
        """Gives the place after that."""
        with self._visit() as run:
            run.rewind(step)
            return run._save_state()

    def _follow(self, trainer: Any) -> None:
        self._trainer = trainer
        self._evaluated_epoch = self._batch = self._catch_up = None


def own_loggers(trainer: Any) -> list[Logger]:
    loggers = trainer.loggers if trainer.is_global_zero else ()
    return [logger for logger in loggers if isinstance(logger, Logger)]


def _describe_failure() -> str:
    """Lightning finalizes its loggers while it handles the exception."""
    error = sys.exc_info()[1]
    if error is None:
        return "the trainer failed"
    lines = traceback.format_exception_only(type(error), error)
    return "the trainer raised " + "".join(lines).strip()


def _next_version(folder: str) -> int:
    try:
        names = [entry.name for entry in os.scandir(folder or ".") if entry.is_dir()]
    except FileNotFoundError:
        return 0
    matches = (re.match(r"version_(\d+)(_|$)", name) for name in names)
    return max((int(match[1]) + 1 for match in matches if match), default=0)


# trainer.log_dir is the version's own folder only for what passes for one of Lightning's loggers.
for _package in PACKAGES.values():
    _package.loggers.CSVLogger.register(Logger)
