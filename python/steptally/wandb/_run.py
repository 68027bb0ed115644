"""A run with W&B's rules for steps, over a steptally.Run of one rank."""

from __future__ import annotations

import os
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any

from steptally import _core
from steptally._tracker import rows
from steptally._tracker.lacking import Lacking, tell_lacking, tell_once
from steptally._tracker.rows import Row
from steptally.wandb import _folders, _lacking
from steptally.wandb._config import Config
from steptally.wandb._lacking import UsageError
from steptally.wandb._metrics import SUMMARY, Metric, Metrics
from steptally.wandb._summary import Summary

if TYPE_CHECKING:
    from steptally.wandb._watch import Watcher

LABELS = "wandb"  # The key of the run's config under which these are kept:
LABEL_NAMES = ("name", "entity", "group", "job_type", "tags", "notes")
_WATCHED = {"gradients": ["gradients"], "parameters": ["parameters"], None: []}
_WATCHED["all"] = ["gradients", "parameters"]


@dataclass
class Identity:
    id: str
    project: str
    labels: dict[str, Any]


def with_labels(settings: dict[str, Any], labels: dict[str, Any]) -> dict[str, Any]:
    """A script's own setting of that name, such as a flag --wandb, must not displace them."""
    own, given = settings.get(LABELS), {name: each for name, each in labels.items() if each}
    if not given:
        return settings
    return {**settings, LABELS: {**own, **given} if isinstance(own, Mapping) else given}


def _label(name: str, default: object = None) -> Any:
    def write(run: Run, value: Any) -> None:
        value = tuple(value) if name == "tags" else value
        run._record_config({LABELS: {name: value}})
        run._identity.labels[name] = value

    return property(lambda run: run._identity.labels.get(name, default), write)


class Run:
    """What `init` returns. `tally` is the steptally.Run underneath."""

    entity, group, job_type, notes = map(_label, ("entity", "group", "job_type", "notes"))
    tags = _label("tags", ())
    url = project_url = sweep_id = sweep_url = None
    offline = True

    def __init__(
        self,
        tally: _core.Run,
        identity: Identity,
        settings: dict[str, Any],
        history: _core.History | None,
        on_finish: Callable[[Run], None],
    ) -> None:
        self.tally, self._identity, self._on_finish = tally, identity, on_finish
        self.id, self.project = identity.id, identity.project
        self.disabled, self.resumed = tally.dir is None, history is not None
        self.dir = tempfile.gettempdir() if tally.dir is None else os.path.abspath(tally.dir)
        self.sync_dir = self.dir
        self.start_time, self.starting_step = time.time(), tally.step
        self._metrics = Metrics()
        if history is not None:
            self._metrics.continue_from(history)
        self.config = Config(settings, self._record_settings)
        self.summary = Summary(self._metrics, self._record_summary)
        self._step = tally.step  # That of the open row.
        self._row: Row = {}
        self._summary_row: Row = {}  # It waits for the open row.
        self._epoch = rows.epoch_in(self._metrics.latest, None)
        self._watchers: list[Watcher] = []
        self._lock, self._pid, self._is_finished = threading.RLock(), os.getpid(), False

    @property
    def name(self) -> str:
        return str(self._identity.labels.get("name") or os.path.basename(self.tally.dir or self.id))

    @name.setter
    def name(self, name: str) -> None:
        _label("name").fset(self, name)

    @property
    def step(self) -> int:
        """The step of the next `log`."""
        return self._step

    @property
    def path(self) -> str:
        return "/".join(filter(None, [self.entity, self.project, self.id]))

    def get_url(self) -> None:
        """None, as for a run of W&B that is offline."""

    def _may_write(self) -> bool:
        if self._pid != os.getpid():
            tell_once("fork", "what a forked process gives to its parent's run is dropped")
            return False
        if self._is_finished and not self.disabled:
            raise UsageError(f"the run {self.name} is finished; start another with init()")
        return not self._is_finished

    def log(self, data: Mapping[str, Any], step: Any = None, commit: bool | None = None) -> None:
        """Adds to the open row, and ends it if `commit`, which is the default without a `step`."""
        if not self._may_write():
            return
        row = rows.row_of(data)
        if step is not None:
            step = rows.step_of(step)
        with self._lock:
            if step is not None and step != self._step:
                if step < self._step:
                    return tell_once(
                        f"step {self.id}",
                        f"step {step} is below the current step, {self._step}, so as in W&B its "
                        "values are dropped, like those of any such step from now on; to keep "
                        "them, give them an axis of their own with define_metric(step_metric=)",
                    )
                if self._is_open():
                    self._end_row()
                self._step = step
            self._row.update(row)
            if commit or (commit is None and step is None):
                self._end_row()

    def _is_open(self) -> bool:
        return bool(self._row) or any(watcher.has_logged for watcher in self._watchers)

    def _end_row(self) -> None:
        row, self._row = self._row, {}
        step, self._step = self._step, self._step + 1
        self._metrics.take(row)
        self._metrics.latest["_step"] = step
        self._epoch = rows.epoch_in(row, self._epoch)
        if self._metrics.declared:
            row = self._write_on_other_axes(row, step)
        for watcher in self._watchers:
            watcher.end_row()
        if self._summary_row:
            row, self._summary_row = {**row, **self._summary_row}, {}
        rows.write(self.tally, row, self._epoch)
        self.tally.commit(step)

    def _write_on_other_axes(self, row: Row, step: int) -> Row:
        """Writes the values that a step metric puts at another step, and returns the rest."""
        metrics = self._metrics
        # Histograms that a watcher has logged go with the first commit.
        watched = [kind + "/" for each in self._watchers if each.has_logged for kind in each.kinds]
        by_axis: dict[str | None, Row] = {metrics.of(name).step_metric: {} for name in watched[:1]}
        for name, value in row.items():
            by_axis.setdefault(metrics.of(name).step_metric, {})[name] = value
        rest: Row = {}
        for axis, values in by_axis.items():
            place = metrics.step_on(axis, step)
            if place == step and not watched:
                rest.update(values)
            else:
                rows.write(self.tally, values, self._epoch)
                self.tally.commit(place, advance=False)
        return rest

    def _record_config(self, settings: dict[str, Any]) -> None:
        if self._may_write():
            self.tally.update_config(settings)

    def _record_settings(self, settings: dict[str, Any]) -> None:
        labels = self._identity.labels if LABELS in settings else {}
        self._record_config(with_labels(settings, labels))

    def _record_summary(self, row: Row) -> None:
        if self._may_write():
            with self._lock:
                self._summary_row.update({SUMMARY + name: value for name, value in row.items()})
                if not self._is_open():
                    row, self._summary_row = self._summary_row, {}
                    rows.write(self.tally, row, self._epoch)
                    self.tally.commit(max(self.tally.step - 1, 0), advance=False)

    def define_metric(
        self,
        name: str,
        step_metric: str | Metric | None = None,
        step_sync: bool | None = None,
        hidden: bool | None = None,
        summary: str | None = None,
        overwrite: bool | None = None,
        goal: str | None = None,
    ) -> Metric:
        """Gives a name, or all that match `prefix*`, another metric as its step, or a summary."""
        if hidden:
            tell_lacking("hidden metrics")
        kinds = [kind.strip() for kind in summary.lower().split(",")] if summary else []
        best = "max" if goal == "maximize" else "min"
        axis = step_metric.name if isinstance(step_metric, Metric) else step_metric
        metric = Metric(name, axis, tuple(best if kind == "best" else kind for kind in kinds))
        return self._metrics.declare(metric, bool(overwrite))

    def watch(
        self,
        models: Any,
        criterion: object = None,
        log: str | None = "gradients",
        log_freq: int = 1000,
        idx: int | None = None,
        log_graph: bool = False,
    ) -> None:
        """Logs histograms of torch modules after every `log_freq` backward passes."""
        from steptally.wandb._watch import Watcher

        if log not in _WATCHED:
            raise ValueError(f"watch() takes as log one of {list(_WATCHED)}, not {log!r}")
        if log_graph:
            tell_lacking("graph of a model")
        if log and self._may_write() and not self.disabled:
            first = len(self._watchers) if idx is None else idx
            for index, model in enumerate(_several(models), first):
                self._watchers.append(Watcher(self.tally, model, index, _WATCHED[log], log_freq))

    def unwatch(self, models: Any = None) -> None:
        """Stops watching these modules, or all."""
        for watcher in self._watchers:
            if models is None or watcher.model in _several(models):
                watcher.remove()

    def finish(self, exit_code: int | None = None, quiet: bool | None = None) -> None:
        """Writes the open row and closes the run, as failed if `exit_code` is not 0."""
        self._end(_core.Error(f"the exit code is {exit_code}") if exit_code else None)

    def _end(self, failure: BaseException | None) -> None:
        if self._pid != os.getpid():
            return
        with self._lock:
            if self._is_finished:
                return
            try:
                self.unwatch()
                if self.tally._is_open:
                    self._write_what_is_left()
            finally:
                self._is_finished = True
                self._watchers.clear()
                self._on_finish(self)
                self.tally.__exit__(None if failure is None else type(failure), failure, None)
            if failure is None and not self.disabled:
                _folders.mark_finished(Path(self.dir), self.id)

    def _write_what_is_left(self) -> None:
        if self._is_open():
            self._end_row()
        aggregates = map(self._metrics.aggregates, self._metrics.latest)
        if row := {name: value for each in aggregates for name, value in each.items()}:
            self._record_summary(row)

    def __enter__(self) -> Run:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if isinstance(error, SystemExit):
            self.finish(error.code)  # type: ignore[arg-type]
        else:
            self._end(error)

    def __deepcopy__(self, memo: object) -> Run:
        return self

    def __reduce__(self) -> tuple[type[Lacking], tuple[str]]:
        """A model that holds the run can be saved, and an object sent to a worker."""
        return Lacking, ("way to reach a run from another process",)

    def __getattr__(self, name: str) -> Lacking:
        if name not in _lacking.OF_RUN:
            raise AttributeError(f"a run has no attribute {name!r}")
        return Lacking(name)


def _several(models: Any) -> list[Any]:
    return list(models) if isinstance(models, (list, tuple)) else [models]
