"""torch's `SummaryWriter`, over a run log and the TensorBoard sink. It needs no torch."""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections.abc import Mapping
from contextlib import suppress
from types import TracebackType
from typing import Any, TypeVar

from steptally._core import Error, Run, _ScalarWriter
from steptally._summaries import Summaries, Values
from steptally._telling import tell

__all__ = ["SummaryWriter"]

_Writer = TypeVar("_Writer", bound="SummaryWriter")
_MAX_WRITERS = 256  # Of one run, which has only so many parts.


class SummaryWriter(_ScalarWriter, Summaries):
    """Writes a run log and event files into `log_dir`. It never communicates.

    Scalars wait in memory for a second, or for `flush_secs` if that is less. `max_queue` has no
    effect. A writer that is used after `close` opens again.

    Beside those of docs/switching.md, it differs from torch's in these ways:

    - A call that keeps the GIL lengthens the scalars' wait. All else is in the run log when its
      call returns. After a kill, the next writer or `steptally sync` completes the event file.
      Without `close`, all is written at exit, or when the writer is dropped.
    - Neighbouring scalars of one step share the first one's wall time, within 10 ms.
    - `purge_step` rewinds this writer's log, and event files that torch wrote stay as they are. A
      continued event file keeps its `filename_suffix`.
    - Of several writers on a folder, each but the first gets a part, "writer2" and so on.
    - There is no `file_writer`, `all_writers` or `default_bins`.
    - The event file has a scalar as a float32. A tag must be a valid name, and "step", "epoch" and
      "wall_time" get the prefix "logged/".
    - `add_histogram` counts NaNs and infinities apart, and its count leaves out values beyond the
      bins. `Run.log_histograms` is much faster. `add_histogram_raw` rounds its counts.
    - `add_image_with_boxes` ignores `rescale`. `add_hparams` keeps no domains, and with
      `run_name="."` adds to this run.
    """

    _closed: threading.Event  # Comes with each run, and ends the thread that writes its scalars.

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        if not log_dir:
            name = f"{time.strftime('%b%d_%H-%M-%S')}_{os.uname().nodename}{comment}"
            log_dir = os.path.join("runs", name)
        self.log_dir = log_dir
        self.purge_step = purge_step
        self.max_queue = max_queue
        self.flush_secs = flush_secs
        self.filename_suffix = filename_suffix
        # The job may change its directory. The run says what is wrong with a URL or a "~".
        folder = os.fspath(log_dir)
        is_plain = "://" not in folder and not folder.startswith("~")
        self._folder = os.path.abspath(folder) if is_plain else folder
        self._locks: dict[int, threading.RLock] = {}
        if purge_step is not None:
            self._opened()
        else:  # Where every rank makes a writer and one logs, the others need no part.
            with suppress(BlockingIOError):
                self._open(self._folder, None)

    def get_logdir(self) -> str | os.PathLike[str]:
        """The folder, as it was given."""
        return self.log_dir

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Any = None,
        run_name: str | None = None,
        global_step: Any = None,
    ) -> None:
        """Writes a run with that config and those points into the folder `run_name` within this."""
        folder = os.path.normpath(os.path.join(self._folder, run_name or str(time.time())))
        if folder == self._folder:
            return super().add_hparams(hparam_dict, metric_dict, global_step=global_step)
        with SummaryWriter(folder) as trial:
            trial.add_hparams(hparam_dict, metric_dict, run_name=".", global_step=global_step)

    def flush(self) -> None:
        """Waits until all is in the run log and the event file, and on the disk."""
        with self._lock:
            if self._run is not None and self._run._is_open:
                self._run.flush()

    def close(self) -> None:
        """Flushes, and lets go of the folder."""
        self.__exit__(None, None, None)

    def __enter__(self: _Writer) -> _Writer:
        return self

    def __exit__(
        self,
        type: type[BaseException] | None,
        value: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with self._lock:
            if self._run is not None and self._run._is_open:
                self._closed.set()
                self._run.__exit__(type, value, traceback)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is a closed writer of the same folder."""
        state = {**vars(self), "_locks": {}}
        state.pop("_closed", None)
        return _ScalarWriter.__new__, (type(self),), state

    @property
    def _lock(self) -> threading.RLock:
        """One for each process, since a fork may inherit it shut."""
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def _write_aside(self, step: int, wall_time: float, values: Values, packed: bytes) -> None:
        with self._lock:
            self._opened()._add_aside(step, None, wall_time, values, packed)

    def _configure(self, values: Mapping[str, Any]) -> None:
        with self._lock:
            self._opened().update_config(values)

    def _opened(self) -> Run:
        """The main run if that is free, else the first free part."""
        with self._lock:
            if self._run is not None and self._run._is_open:
                return self._run
            with suppress(BlockingIOError):
                return self._open(self._folder, None)
            refusal: Exception | str = f"it has {_MAX_WRITERS} writers"
            for number in range(2, _MAX_WRITERS + 1):
                try:
                    return self._open(self._folder, f"writer{number}")
                except BlockingIOError:
                    continue
                except (Error, ValueError) as error:
                    refusal = error
                    break
            folder = os.path.join(self._folder, f"writer-{os.urandom(4).hex()}")
            tell(f'writing to "{folder}", since the run cannot take another writer: {refusal}')
            return self._open(folder, None)

    def _open(self, folder: str, part: str | None) -> Run:
        sink = f"tensorboard:suffix={self.filename_suffix}"
        private: dict[str, Any] = {"_is_summaries": True, "_is_reopened": True, "_is_hidden": True}
        run = Run(folder, part=part, sinks=sink, backend="serial", **private)
        if self.purge_step is not None:
            run.rewind(int(self.purge_step))
            self.purge_step = None
        self._run, self._closed = run, threading.Event()
        arguments = weakref.ref(run), self._closed, min(max(self.flush_secs, 0.01), 1)
        with suppress(RuntimeError):  # The interpreter is ending, which writes all.
            threading.Thread(None, _keep_writing, "steptally", arguments, daemon=True).start()
        return run


def _keep_writing(reference: weakref.ref[Run], closed: threading.Event, seconds: float) -> None:
    while not closed.wait(seconds) and (run := reference()) and run._is_open:
        try:
            run._append_aside()
        except Warning as warning:  # A filter has made it an error.
            tell(str(warning))
        del run
