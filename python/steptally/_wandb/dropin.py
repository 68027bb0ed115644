"""What a script has told `steptally.wandb`, which W&B must hear as if it had been told itself."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from steptally.wandb._folders import id_of
from steptally.wandb._metrics import SUMMARY
from steptally.wandb._run import LABEL_NAMES, LABELS


class DropIn:
    """For a run that the drop-in did not write, `id` is None and there are no labels."""

    def __init__(self, folder: Path, config: str | None) -> None:
        self.id = id_of(folder)
        self.project = folder.parent.name
        self.labels = self._labels_in(config)

    def _labels_in(self, config: str | None) -> dict[str, Any]:
        given = json.loads(config).get(LABELS) if self.id and config else None
        if not isinstance(given, dict):  # The script may have a setting of that name.
            return {}
        labels: dict[str, Any] = {
            name: str(given[name]) for name in LABEL_NAMES if given.get(name) and name != "tags"
        }
        if isinstance(given.get("tags"), list):
            labels["tags"] = tuple(map(str, given["tags"]))
        return labels

    def relabel(self, run: Any, config: str) -> None:
        earlier, self.labels = self.labels, self._labels_in(config)
        for name in "name", "notes", "tags":  # The SDK lets no other change.
            if name in self.labels and self.labels[name] != earlier.get(name):
                setattr(run, name, self.labels[name])

    def summarise(self, run: Any, points: dict[str, Any]) -> None:
        for name, value in points.items() if self.id else ():
            if name.startswith(SUMMARY):
                run.summary[name.removeprefix(SUMMARY)] = value
