"""The scopes of the engine's reducer, and the places at which its ranks exchange."""

from __future__ import annotations

from enum import IntEnum, auto
from typing import NamedTuple

(
    RUN_IN_TRAINING,  # What is logged to Engine.run.
    TRAINING_EPOCHS,  # The epoch windows of self.log.
    SPANS,  # Its windows from one logged step to the next.
    RUN_IN_EVALUATION,
    EVALUATION_EPOCHS,
    STEPS,  # Its latest values, on their way to the other ranks.
    METRIC_OBJECTS,  # The torchmetrics objects that all ranks are to compute.
    DERIVED,
) = range(SCOPE_COUNT := 8)
SAVED_COUNT = SPANS + 1


class Point(IntEnum):
    """In the order in which a rank passes them, from the start of an evaluation."""

    BEFORE_EVALUATION_BATCH_HOOKS = auto()
    EVALUATION_BATCH_END = auto()
    DATALOADER_END = auto()
    BEFORE_EVALUATION_HOOKS = auto()
    EVALUATION_END = auto()
    BEFORE_TRAINING_BATCH_HOOKS = auto()
    TRAINING_BATCH_END = auto()
    BEFORE_VALIDATION = auto()
    BEFORE_EPOCH_HOOKS = auto()
    BEFORE_MONITORS = auto()
    EPOCH_END = auto()
    TRAINING_END = auto()
    LEAVING = auto()


_LAST_DATALOADER, _LAST_BATCH = 2**20 - 2, 2**40 - 1


class Place(NamedTuple):
    """A rank that is further on answers the exchanges of those behind it, so ranks need not have
    the same number of evaluation batches."""

    point: Point
    dataloader: int | None = _LAST_DATALOADER  # None for the only one.
    batch: int = _LAST_BATCH

    @property
    def number(self) -> int:
        dataloader = 0 if self.dataloader is None else self.dataloader + 1
        return dataloader << 44 | self.batch << 4 | self.point

    @classmethod
    def numbered(cls, number: int) -> Place:
        dataloader = (number >> 44) - 1
        is_one_of_several = 0 <= dataloader < _LAST_DATALOADER
        return cls(
            Point(number & 15), dataloader if is_one_of_several else None, number >> 4 & _LAST_BATCH
        )
