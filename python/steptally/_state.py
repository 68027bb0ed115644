"""Run.state_dict and Run.load_state_dict."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from steptally._core import Error, Run
from steptally._interrupts import suppress


def state_dict(run: Run) -> dict[str, Any]:
    # torch.distributed.checkpoint restores only the keys that a fresh state has, so all that varies
    # is in one string. The counters are repeated beside it for the caller to read.
    text = run._save_state()
    return {"step": run.step, "epoch": run.epoch, "state": text}


def load_state_dict(run: Run, state: Mapping[str, Any]) -> None:
    text = state.get("state") if isinstance(state, Mapping) else None
    if isinstance(text, str) and text.isascii() and "\0" not in text:
        return run._load_state(text)
    if run._world_size > 1:
        with suppress(Error, ValueError):
            run._load_state("")  # The other ranks are waiting, and should fail too.
    kind = ValueError if isinstance(state, Mapping) else TypeError
    raise kind(f"load_state_dict() takes what state_dict() gave, not {state!r:.100}")
