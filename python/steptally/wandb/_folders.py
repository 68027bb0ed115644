"""How a W&B id finds its run's folder again."""

from __future__ import annotations

import os
import string
from pathlib import Path
from random import SystemRandom

from steptally._interrupts import suppress

_ID = ".wandb-id"  # In a run's folder, so that it moves and goes with it.
_UNFINISHED = ".wandb-resume"  # In a project's: the id that resume="auto" continues.


def generate_id(length: int = 8) -> str:
    """As W&B's, it ignores the script's seed."""
    return "".join(SystemRandom().choices(string.ascii_lowercase + string.digits, k=length))


def _id_in(file: Path) -> str | None:
    with suppress(OSError):
        return os.fsdecode(file.read_bytes())
    return None


def id_of(folder: Path) -> str | None:
    return _id_in(folder / _ID)


def find(project: Path, id: str) -> Path | None:
    """The folder that was last given this id."""
    files = [file for file in project.glob(f"*/{_ID}") if _id_in(file) == id]
    return max(files, key=lambda file: file.stat().st_mtime_ns).parent if files else None


def unfinished_id(project: Path) -> str | None:
    return _id_in(project / _UNFINISHED)


def mark(folder: Path, id: str, resumes_itself: bool) -> None:
    (folder / _ID).write_bytes(os.fsencode(id))
    if resumes_itself:
        (folder.parent / _UNFINISHED).write_bytes(os.fsencode(id))


def mark_finished(folder: Path, id: str) -> None:
    if unfinished_id(folder.parent) == id:
        with suppress(OSError):
            (folder.parent / _UNFINISHED).unlink()
