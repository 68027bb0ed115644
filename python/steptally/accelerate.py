"""A tracker for Accelerate, which calls it on the main process only. So it never communicates."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from types import FrameType
from typing import Any

from accelerate.tracking import GeneralTracker, on_main_process

from steptally._core import Run
from steptally._tracker import rows
from steptally._tracker.media import Image, Table
from steptally._tracker.projects import folder_name, sinks_of

__all__ = ["Tracker"]


def _project_name() -> str | None:
    """Accelerate gives it only to the trackers that it makes itself, so look at its call."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "init_trackers":
        frame = frame.f_back
    return str((frame and frame.f_locals.get("project_name")) or "") or None


class Tracker(GeneralTracker):  # type: ignore[misc]
    """Writes a run in `dir/name`. Without a `name` it takes that of `init_trackers`.

    `options` are those of steptally.Run, but for the ones about ranks. `resume` is "new" unless it
    or `part` is given.
    """

    name = "steptally"
    requires_logging_directory = False

    def __init__(
        self, dir: str | os.PathLike[str] = "runs", name: str | None = None, **options: Any
    ) -> None:
        if refused := options.keys() & {"backend", "group", "writer_rank"}:
            raise TypeError(
                f"Tracker() takes no {min(refused)}, since Accelerate calls it on one rank; pool "
                "the ranks' values with a steptally.Run() of their own"
            )
        super().__init__()
        self._dir, self._name = dir, name
        self._options = options if options.get("part") else {"resume": "new", **options}
        self._run: Run | None = None
        self._epoch: int | None = None

    @property
    def tracker(self) -> Run | None:
        """The run, on the main process once `init_trackers` has been called."""
        return self._run

    def _open_run(self) -> Run:
        if self._run is None:  # Older releases of Accelerate call no `start`.
            project = _project_name()
            name = self._name or folder_name(project or "run")
            options = {**self._options}
            options["sinks"] = sinks_of(options.get("sinks"), project)
            self._run = Run(os.path.join(self._dir, name), backend="serial", **options)
        return self._run

    @on_main_process  # type: ignore[untyped-decorator]
    def start(self) -> None:
        """Opens the run, or the next one after `finish`."""
        if self._run is not None and not self._run._is_open:
            self._run = self._epoch = None
        self._open_run()

    @on_main_process  # type: ignore[untyped-decorator]
    def store_init_configuration(self, values: object) -> None:
        """Adds to the run's config."""
        self._open_run().update_config(values)

    @on_main_process  # type: ignore[untyped-decorator]
    def log(self, values: Mapping[str, Any], step: Any = None, **ignored: Any) -> None:
        """Writes a row at `step`, or else after the last. Values are as for steptally.wandb."""
        run, row = self._open_run(), rows.row_of(values)
        step = None if step is None else rows.step_of(step)
        self._epoch = rows.epoch_in(row, self._epoch)
        rows.write(run, row, self._epoch)
        run.commit(step, advance=step is None or step >= run.step)

    def log_images(
        self, values: Mapping[str, Iterable[Any]], step: Any = None, **ignored: Any
    ) -> None:
        """Writes the pictures of each name, which are a list or a batch."""
        self.log({name: [Image(each) for each in batch] for name, batch in values.items()}, step)

    def log_table(
        self,
        table_name: str,
        columns: Iterable[str] | None = None,
        data: Any = None,
        dataframe: Any = None,
        step: Any = None,
        **ignored: Any,
    ) -> None:
        """Writes a table, from columns and rows or from a DataFrame."""
        self.log({table_name: Table(columns, data, dataframe=dataframe)}, step)

    def finish(self) -> None:
        """Closes the run."""
        if self._run is not None:
            self._run.close()
