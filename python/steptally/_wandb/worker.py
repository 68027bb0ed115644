"""The process that holds the sink's own W&B run (src/sinks/wandb/worker.h)."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import sys
import threading
from pathlib import Path
from typing import Any

from steptally._wandb.media import Message
from steptally._wandb.writer import Gone, Refused, Writer, describe

_LAST_SECONDS = 600  # For uploading, once the job has hung up or died.
_WAYS_TO_BEGIN = {"WANDB_RESUME", "WANDB_RESUME_FROM", "WANDB_FORK_FROM"}
_START = f"import sys; sys.path[:] = sys.argv[4:]; import {__name__} as w; w.main(*sys.argv[1:4])"


def command() -> bytes:
    """Called in the job, whose folder and import path the worker takes."""
    try:
        folder = os.getcwd()
    except FileNotFoundError:
        folder = os.sep
    program = getattr(sys.modules.get("__main__"), "__file__", None) or ""
    paths = [os.path.join(folder, path) for path in sys.path if isinstance(path, str)]
    return _joined([sys.executable or "", "-c", _START, str(os.getpid()), folder, program, *paths])


def environment() -> bytes:
    """Without the address of the job's own W&B service, which ends with the job."""
    return _joined([f"{k}={v}" for k, v in os.environ.items() if k != "WANDB_SERVICE"])


def _joined(words: list[str]) -> bytes:
    return b"".join(os.fsencode(word) + b"\0" for word in words)


class _Owner(Writer):
    def __init__(self, job: int, program: str) -> None:
        super().__init__()
        self._job, self._program = job, program
        self.is_left = False  # The job has hung up or died.

    def _open(
        self,
        id: str,
        entity: str,
        project: str,
        dir: str,
        config: str,
        is_new: bool,
        is_guest: bool,
        is_live: bool,
    ) -> None:
        from steptally._wandb.dropin import DropIn  # The job imports this module too.

        if not is_new:
            for variable in _WAYS_TO_BEGIN:
                os.environ.pop(variable, None)
        wandb = _import_sdk()
        settings = {
            "console": "off",
            "save_code": False,
            "program": self._program or None,
            "x_stats_pid": self._job,
            "x_update_finish_state": not is_guest,
        }
        if is_guest or not is_live:  # This process would be taken for the job.
            settings.update(x_disable_stats=True, x_disable_meta=True, x_save_requirements=False)
        self._dropin = dropin = DropIn(Path(dir), None if is_guest else config)
        is_named = is_guest or ("WANDB_NAME" in os.environ and not dropin.id)
        labels = {"name": None if is_named else Path(dir).name, **dropin.labels}
        team = labels.pop("entity", None)
        if is_new and dropin.id:
            id, project = dropin.id, project or dropin.project
            # An argument beats the job's variable, and one for `steptally sync` can correct both.
            if team and (is_live or "WANDB_ENTITY" not in os.environ):
                entity = team
        try:
            run = wandb.init(
                id=id,
                entity=entity or None,
                project=project or None,
                **labels,
                resume=None if _WAYS_TO_BEGIN & os.environ.keys() else "allow",
                settings=settings,
            )
        except (wandb.errors.UsageError, wandb.errors.AuthenticationError, ValueError) as error:
            raise Refused(describe(error)) from error
        if run.disabled:
            raise Refused('W&B\'s mode is "disabled"')
        self._begin(run, is_guest)

    def _check(self) -> None:
        if self.is_left:  # No position is saved for these rows, so they will be sent again.
            raise Gone

    def _configure(self, config: str) -> None:
        super()._configure(config)
        self._dropin.relabel(self._run, config)

    def _write(self, values: Message, commit: bool) -> None:
        super()._write(values, commit)
        self._dropin.summarise(self._run, values)

    def _finish(self, exit_code: int) -> None:
        run, self._run = self._run, None
        try:
            run.finish(exit_code)
        except Exception as error:
            raise Gone(describe(error)) from error

    def leave(self) -> None:
        if self._run is not None:
            self._finish(1)


def _import_sdk() -> Any:
    try:
        # A folder of that name, such as the SDK leaves, imports as an empty package.
        import wandb.sdk
    except Exception as error:
        raise Refused(f"it needs W&B's package (pip install wandb): {describe(error)}") from error
    return wandb


def _watch(job: int, connection: socket.socket, owner: _Owner) -> None:
    """Limits the life of this process, whatever the SDK is doing."""
    hang_up = select.poll()
    hang_up.register(connection, select.POLLHUP)
    # A fork of the job keeps the socket open after the job's death.
    while not hang_up.poll(200) and os.getppid() == job:
        pass
    owner.is_left = True
    scale = float(os.environ.get("_STEPTALLY_WAIT_SCALE", 1))
    signal.setitimer(signal.ITIMER_REAL, _LAST_SECONDS * scale)
    connection.shutdown(socket.SHUT_RDWR)


def main(job: str, folder: str, program: str) -> None:
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    connection = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # So the SDK asks nobody to log in.
    os.chdir(folder)
    del sys.argv[1:]  # The SDK would report them as the job's.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    owner = _Owner(int(job), program)
    threading.Thread(target=_watch, args=(int(job), connection, owner), daemon=True).start()
    with contextlib.suppress(OSError):
        for request in connection.makefile("rb"):
            connection.sendall(owner.answer(request))
    owner.leave()
