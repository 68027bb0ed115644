"""Answers the requests of src/sinks/wandb/messages.h by writing to a W&B run.

A row has the keys `step` and `epoch`, and W&B's own keys, such as `_step`, get `steptally/` in
front. An item with the name of a scalar in its row goes to `NAME/text` and so on. One that the SDK
refuses is left out with a warning, as is a histogram with no finite value. The exit code is 1 if
the run failed or was killed.
"""

from __future__ import annotations

import errno
import json
import sys
import tempfile
from typing import Any

from steptally._core import _masked
from steptally._wandb.media import Message, values_of

_SDKS_KEYS = {"_step", "_timestamp", "_runtime", "_wandb"}
_PASSING_FAULTS = {errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EMFILE, errno.ENFILE, errno.ESTALE}


class Stop(Exception):
    result: str


class Refused(Stop):
    """Trying again cannot help."""

    result = "refused"


class Gone(Stop):
    """There is no W&B run, or no longer."""

    result = "gone"


class Numbered(Stop):
    """The program numbers the rows of its W&B run."""

    result = "numbered"


class Writer:
    """A subclass has `_open`, which calls `_begin`. The run may have ended by then."""

    def __init__(self) -> None:
        self._run: Any = None
        self._taken = 0
        self._warnings: list[str] = []
        self._left_out: set[str] = set()

    def answer(self, request: bytes) -> bytes:
        self._taken, self._warnings = 0, []
        result, reason = "done", ""
        try:
            arguments = json.loads(request)
            getattr(self, "_" + arguments.pop("call"))(**arguments)
        except Stop as stop:
            result, reason = stop.result, str(stop)
        except Exception as error:
            result, reason = "failed", describe(error)
            # That is how the SDK tells that its service has ended.
            if isinstance(error, ConnectionError) or type(error).__name__ == "MailboxClosedError":
                result = Gone.result
        place = self._place if self._run else [""] * 5
        fields = [result, str(self._taken), reason, *place, *self._warnings]
        line = "\t".join(field.translate({0: " ", 9: " ", 10: " "}) for field in fields)
        return f"{line}\n".encode(errors="replace")

    def _begin(self, run: Any, is_guest: bool) -> None:
        mode = "offline" if run.offline else "online"
        self._place = [run.id, run.entity or "", run.project or "", mode, run.settings.sync_dir]
        self._is_guest = is_guest
        # In the program's run, "step", "epoch" and the axis of "*" are the program's.
        prefix = "steptally/" if is_guest else ""
        self._step, self._epoch = f"{prefix}step", f"{prefix}epoch"
        self._declared: set[str] = set()
        self._settings_of_program = set(run.config.keys()) if is_guest else set()
        self._run = run

    def _check(self) -> None:
        """Raises if the run must not be written to."""

    def _send(self, config: str | None, skip: int, rows: list[Message]) -> None:
        self._check()
        if not self._declared:
            self._run.define_metric(self._step)
            if not self._is_guest:
                self._run.define_metric("*", step_metric=self._step)
            self._declared = {self._step, "_timestamp"}
        if config is not None:
            try:
                self._configure(config)
            except Exception as error:
                self._leave_out("the config", "the config", error)
        for row in rows[skip:]:
            self._check()
            self._log(row)
            self._taken += 1
        self._run.status()  # A round trip, after which the SDK's service has all of it.

    def _configure(self, config: str) -> None:
        settings = json.loads(config)
        ours = {key: settings[key] for key in settings if key not in self._settings_of_program}
        self._run.config.update(ours, allow_val_change=True)

    def _log(self, row: Message) -> None:
        """Gives no `step=`, since W&B drops a row whose own step does not rise."""
        axes = {self._step: row["step"], "_timestamp": row["wall_time"]}
        if "epoch" in row:
            axes[self._epoch] = row["epoch"]
        points = {
            _key(name): float(value) if isinstance(value, str) else value
            for name, value in row["points"].items()
        }
        if row["attachments"]:
            self._attach(row["attachments"], axes, {*points, *axes})
        self._write({**points, **axes}, commit=True)

    def _attach(self, items: list[Message], axes: Message, keys: set[str]) -> None:
        groups: dict[tuple[str, str], list[Message]] = {}
        for item in items:
            groups.setdefault((item["name"], item["kind"]), []).append(item)
        for (name, kind), group in groups.items():
            stem = f"{_key(name)}/{kind}" if _key(name) in keys else _key(name)
            try:
                with tempfile.TemporaryDirectory() as folder:
                    for value in values_of(sys.modules["wandb"], group, folder):
                        key, number = stem, 1
                        while key in keys:
                            key = f"{stem}/{(number := number + 1)}"
                        keys.add(key)
                        self._write({key: value, **axes}, commit=False)
            except Exception as error:
                self._leave_out(kind, f'some {kind}s, such as "{name[:200]}"', error)

    def _write(self, values: Message, commit: bool) -> None:
        if self._is_guest:
            for key in values.keys() - self._declared:
                if "*" not in key:  # The SDK would take it for a pattern.
                    self._run.define_metric(key, step_metric=self._step)
                self._declared.add(key)
        self._run.log(values, commit=commit)

    def _leave_out(self, kind: str, what: str, error: Exception) -> None:
        """What the SDK will never take must not hold back the rows. A disk may come back."""
        self._check()
        if isinstance(error, ConnectionError) or getattr(error, "errno", 0) in _PASSING_FAULTS:
            raise error
        if kind not in self._left_out:
            self._warnings.append(
                f'the sink "wandb" leaves out {what}, which the run log has: {describe(error)}'
            )
        self._left_out.add(kind)


def _key(name: str) -> str:
    return f"steptally/{name}" if name in _SDKS_KEYS else name


def describe(error: BaseException) -> str:
    return _masked(
        f"{type(error).__name__}: {error}".encode(errors="replace").decode().replace("\0", " ")
    )
