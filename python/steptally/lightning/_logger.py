"""A Lightning logger that writes a run log."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from multiprocessing.context import get_spawning_popen
from typing import Any

from steptally._adapter import open_record, tell_nonfinite
from steptally._core import Error, Run
from steptally.lightning import _places
from steptally.lightning._packages import LOGGERS, PACKAGES, global_rank


class Logger(*LOGGERS):  # type: ignore[misc]
    """Keeps a run in `save_dir/name/version_N`, and feeds `sinks` from it.

    With no `version` it takes the next free number. A version that exists is continued.
    """

    def __init__(
        self,
        save_dir: str | os.PathLike[str],
        name: str | None = "lightning_logs",
        version: int | str | None = None,
        sinks: Iterable[Any] = ("tensorboard",),
    ) -> None:
        super().__init__()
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
        self._open_places: list[str] = []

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
        """The steptally.Run on global rank 0; elsewhere, an object that ignores every call."""
        if global_rank() > 0:
            return next(iter(PACKAGES.values())).loggers.logger.DummyExperiment()
        return self._opened()

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        if global_rank() > 0:
            return
        run = self._opened()
        epoch = self._epoch if self._trainer is None else self._trainer.current_epoch
        row = {"epoch": epoch, **metrics}
        if row["epoch"] is None:
            del row["epoch"]
        if step is not None:
            row.pop("step", None)
        run.log_dict(row, reduce="last")
        run.commit(step)
        self._epoch = row.get("epoch")

    def log_hyperparams(self, params: object = None, *args: Any, **kwargs: Any) -> None:
        if global_rank() > 0 or params is None:
            return
        with self._visit() as run:
            run.update_config(params)

    def save(self) -> None:
        """Does nothing: a row is in the run log when `log_metrics` returns."""

    def finalize(self, status: str) -> None:
        self._close_places()
        run, self._run = self._run, None
        if run is not None and status == "failed":
            run.__exit__(Error, Error("the trainer failed"), None)
        elif run is not None:
            run.close()

    def __getstate__(self) -> dict[str, Any]:
        if get_spawning_popen() is not None:  # The new process will be the run's one writer.
            self.finalize("success")
        return {**self.__dict__, "_run": None, "_trainer": None, "_open_places": []}

    def _is_open(self) -> bool:
        return self._run is not None and self._run._is_open

    def _opened(self) -> Run:
        if self._run is None or not self._run._is_open:
            self._run = open_record(self.log_dir, self._sinks, True, self._has_opened)
            self._has_opened = True
        return self._run

    @contextmanager
    def _visit(self) -> Iterator[Run]:
        """Leaves a closed run closed: this may be a launcher, whose rank 0 will need it."""
        was_open = self._is_open()
        try:
            yield self._opened()
        finally:
            if not was_open:
                self.finalize("success")

    # The engine calls these, on global rank 0.

    def _tell_nonfinite(
        self, name: str, value: float, step: int, rank: int, has_warned: bool
    ) -> None:
        tell_nonfinite(
            self._opened(), {name: value}, step, {name: rank} if has_warned else {}, rank
        )

    def _place_for_checkpoint(self) -> str | None:
        if not os.path.isdir(self.log_dir):
            return None
        with self._visit() as run:
            place = run._save_state()
            self._open_places.append(place)
        return place

    def _close_places(self) -> None:
        """The rows from here on come after the checkpoints so far."""
        places, self._open_places = self._open_places, []
        if places and self._is_open():
            _places.record(self.log_dir, places, self._opened()._save_state())

    def _go_back_to(self, place: str | None) -> None:
        self._close_places()
        if place is not None:
            with self._visit() as run:
                run._load_state(_places.look_up(self.log_dir, place))


def own_loggers(trainer: Any) -> list[Logger]:
    loggers = trainer.loggers if trainer.is_global_zero else ()
    return [logger for logger in loggers if isinstance(logger, Logger)]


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
