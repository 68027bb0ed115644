"""What Trainer does not show its callbacks, read from the calls that are under way.

The callback moves itself to the end of Trainer's list, and puts a helper at the front. Each batch's
loss stays on its device until Trainer logs, evaluates or saves, when it waits in any case. If a
subclass replaces a loop and does not call Trainer's, the losses that it filters out may go unseen.

What a subclass logs before or after `super().evaluation_loop(...)` belongs to that evaluation, even
if it has no batches, and so does what an evaluator of sentence-transformers logs. An `evaluate` or
`predict` within an evaluation's loop has windows of its own, one level deep. A subclass may log an
evaluation's metrics on the first rank alone.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from transformers import Trainer


def _callers() -> Iterator[FrameType]:
    """The nearest first."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        yield frame
        frame = frame.f_back


def _is_trainers_own(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == Trainer.__module__


def _variables(frame: FrameType | None, *names: str) -> list[Any]:
    """None for each that the frame lacks."""
    variables = frame.f_locals if frame else {}
    values = [variables.get(name) for name in names]
    if frame and _is_trainers_own(frame) and isinstance(variables, dict):
        variables.clear()  # Until Python 3.13 it is a copy, which would keep tensors alive.
    return values


def _self(frame: FrameType | None) -> Any:
    return _variables(frame, "self")[0]


def _calls_of(*functions: str) -> Iterator[FrameType]:
    return (frame for frame in _callers() if frame.f_code.co_name in functions)


def _hook_caller() -> FrameType | None:
    """Trainer calls a method of its handler, which calls `call_event`, which calls the hooks."""
    event = next(_calls_of("call_event"), None)
    return event.f_back.f_back if event and event.f_back else None


def callback_handler() -> Any:
    """In a hook: what holds the callbacks, or None if no Trainer has called the hook."""
    return _self(next(_calls_of("call_event"), None))


def is_in_train() -> bool:
    return any(isinstance(_self(call), Trainer) for call in _calls_of("train"))


def is_in_evaluate_or_predict() -> bool:
    """Only Trainer's own methods count, since all ranks are known to be in those."""
    return any(map(_is_trainers_own, _calls_of("evaluate", "predict")))


def evaluation_loops() -> list[FrameType]:
    """The outermost call of `evaluation_loop` in each of a Trainer's evaluations, nearest first."""
    loops: list[FrameType] = []
    is_wrapper = False
    for frame in _callers():
        name = frame.f_code.co_name
        if name == "evaluation_loop":
            if is_wrapper:
                loops.pop()
            loops.append(frame)
            is_wrapper = True
        elif name in ("evaluate", "predict") and _is_trainers_own(frame):
            is_wrapper = False
        elif name == "training_step":  # Most calls come from here, and need look no further.
            break
    return [loop for loop in loops if loop is loops[0] or _self(loop) is _self(loops[0])]


def evaluating_callbacks() -> list[Any]:
    """Those of the Trainer in whose evaluation loop the caller is, if it is in one."""
    handler = getattr(_self(next(_calls_of("evaluation_loop"), None)), "callback_handler", None)
    return handler.callbacks if handler else []


def training_loss() -> Any:
    """In the hook after a micro-batch: this rank's loss before Trainer filters it, or None."""
    return _variables(_hook_caller(), "tr_loss_step")[0]


def evaluation_losses(rank: int) -> tuple[str, Any]:
    """Likewise after a batch of an evaluation, with the name that Trainer gives their mean."""
    loop = _hook_caller()
    gathered, size, prefix = _variables(loop, "losses", "batch_size", "metric_key_prefix")
    is_known = loop and _is_trainers_own(loop) and gathered is not None and size
    return f"{prefix}_loss", gathered[rank * size : (rank + 1) * size] if is_known else None


def training_summary() -> dict[str, Any]:
    """In `on_train_end`: the metrics that `train` is about to return."""
    [metrics] = _variables(_hook_caller(), "metrics")
    return metrics if isinstance(metrics, dict) else {}
