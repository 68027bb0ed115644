"""What the name of a project or a run means for its folder and its sinks."""

from __future__ import annotations

import re
from typing import Any

MAX_NAME_BYTES = 200  # File systems take 255, and a name that is taken gets a suffix.


def folder_name(name: str) -> str:
    """One level, which is not hidden."""
    name = re.sub(r"[/\x00-\x1f\x7f\ud800-\udfff]|^\.", "_", name)
    return name.encode()[:MAX_NAME_BYTES].decode(errors="ignore")


def sinks_of(chosen: Any, project: str | None) -> list[Any]:
    """As a list, in which a bare "wandb" has the project."""
    sinks = chosen if isinstance(chosen, (list, tuple)) else [] if chosen is None else [chosen]
    return [f"wandb:{project}" if sink == "wandb" and project else sink for sink in sinks]
