"""A spec: all that another rank needs to show an entry that it never logged."""

from __future__ import annotations

import hashlib
import json
from typing import NamedTuple

from steptally._core import SyncError


class Spec(NamedTuple):
    training: bool
    hook: str  # With the dataloader's index, if the name has it.
    name: str
    suffix: str
    dataloader: int | None
    prog_bar: bool
    logger: bool
    on_step: bool
    on_epoch: bool
    reducer: str
    attribute: str | None  # Where the module keeps a torchmetrics object.
    ranks: tuple[int, ...] | None  # Those that share the entry; empty for all, None for no other.

    @property
    def key(self) -> str:
        """The reducer's name for it. Where a value is shown is each rank's own affair."""
        common = json.dumps(self._replace(prog_bar=False, logger=False, dataloader=None))
        return hashlib.blake2b(common.encode(), digest_size=16).hexdigest()

    @property
    def names(self) -> list[str]:
        """Of its epoch's series, and of its step's."""
        forks = ("_epoch", "_step") if self.on_step and self.on_epoch else ("", "")
        return [self.name + fork + self.suffix for fork in forks]

    def label(self, rank: int) -> str:
        return json.dumps([rank, *self])

    def describe(self) -> str:
        how = f"reduce_fx={self.reducer!r}" if self.attribute is None else f"self.{self.attribute}"
        where = "" if self.dataloader is None else f" for dataloader {self.dataloader}"
        return f"{how}, on_step={self.on_step}, on_epoch={self.on_epoch}{where}"


class Specs(dict[str, Spec]):
    """By label. A shared one that goes against another's arguments raises SyncError."""

    def __init__(self) -> None:
        self._first: dict[object, tuple[Spec, int]] = {}

    def __missing__(self, label: str) -> Spec:
        rank, *fields, ranks = json.loads(label)
        spec = Spec._make([*fields, None if ranks is None else tuple(ranks)])
        known, first = self._first.setdefault((*spec[:3], spec.ranks), (spec, rank))
        if ranks is not None and known.key != spec.key:
            raise SyncError(
                f'the ranks log "{spec.name}" in {spec.hook} with different arguments: '
                f"{known.describe()} on rank {first}, and {spec.describe()} on rank {rank}"
            )
        self[label] = spec
        return spec
