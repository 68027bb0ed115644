"""Writing to the W&B run that the program has started, from within the job.

That is `wandb.run`, if it exists at the opening or when the first row is delivered. It is never
finished from here, the axis is declared for our names only, and the program's config keys keep
their values. Rows that come after the program has finished it are added by resuming it.
"""

from __future__ import annotations

import sys
from typing import Any

from steptally._wandb.writer import Gone, Numbered, Writer


class Guest(Writer):
    """Made as the run opens. Only the sink's thread calls it after that. It imports no SDK."""

    def __init__(self) -> None:
        super().__init__()
        self._host = _run_of_program()

    def _open(self, **_: object) -> None:
        if self._run is not None:  # The sink has left it, and joins no other.
            raise Gone("the program's W&B run has ended")
        if self._host is None:
            self._host = _run_of_program()
        if self._host is None:
            raise Gone("the program has no W&B run")
        self._begin(self._host, is_guest=True)

    def _check(self) -> None:
        if self._run is not _run_of_program():
            raise Gone("the program has finished its W&B run")
        # The SDK keeps this fact nowhere else.
        usage = getattr(self._run, "_telemetry_obj", None)
        if usage is not None and usage.feature.set_step_log:
            raise Numbered


def _run_of_program() -> Any:
    run = getattr(sys.modules.get("wandb"), "run", None)
    is_sdks = type(run).__module__.startswith("wandb.")
    return run if is_sdks and not getattr(run, "disabled", False) else None
