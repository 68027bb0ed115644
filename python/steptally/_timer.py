"""The parts of a timer that call Python: decorating a function, and the events of a device.

A block counts in the window that is open at its end, also if it raises. A thread's time in a
section counts once, even if it enters that section again, by recursion or in another coroutine.
Different threads' times add up.

A decorated `async` function is timed until it returns, and a generator cannot be decorated. A timer
belongs to its run, so a decorated function raises steptally.Error once that is closed.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any


def decorate(timer: AbstractContextManager[None], function: Any) -> Callable[..., Any]:
    if not callable(function):
        raise TypeError(f"a timer decorates a function, not {function!r:.100}")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(
            "a timer cannot decorate a generator, whose work comes after its call; "
            "put `with run.timer(...)` around the work"
        )

    @wraps(function)
    def timed(*arguments: Any, **keywords: Any) -> Any:
        with timer:
            return function(*arguments, **keywords)

    @wraps(function)
    async def awaited(*arguments: Any, **keywords: Any) -> Any:
        with timer:
            return await function(*arguments, **keywords)

    return awaited if inspect.iscoroutinefunction(function) else timed


def device_with_events(given: Any) -> Any:
    """A torch device, or None for the CPU, which the host's clock times."""
    if isinstance(given, str) and given == "cpu":
        return None
    torch = sys.modules.get("torch")
    if not torch or not isinstance(given, (str, torch.device)):
        raise TypeError(
            f"device must be a torch device or its name, not {given!r:.100}; with another "
            "framework, leave it out and wait for the result inside the block"
        )
    device = torch.device(given)
    if device.type == "cpu":
        return None
    runtime: Any = getattr(torch, device.type, None)
    if hasattr(runtime, "is_available") and not runtime.is_available():
        raise ValueError(f"torch has no {device.type} device here; give that of your tensors")
    if not hasattr(runtime, "Event"):
        raise ValueError(
            f"the device {device} has no events; leave it out, and wait for the result inside "
            "the block"
        )
    return device


def record_event(device: Any) -> Any:
    """An event behind the work that the device's current stream has been given so far."""
    from steptally._torch_streams import streams_of

    if streams_of(device).is_capturing():
        raise ValueError("a CUDA graph is being captured; put the timer around each replay")
    runtime = getattr(sys.modules["torch"], device.type)
    event = runtime.Event(enable_timing=True)
    if hasattr(runtime, "current_stream"):
        event.record(runtime.current_stream(device))
    else:
        event.record()
    return event


class _Span:
    """A snapshot of the seconds between two events."""

    def __init__(self, start: Any, end: Any) -> None:
        self.start, self.end = start, end

    @staticmethod
    def start_copies(spans: list[_Span]) -> _Spans:
        return _Spans(spans)


class _Spans:
    def __init__(self, spans: list[_Span]) -> None:
        self._spans = spans

    def is_ready(self) -> bool:
        return all(span.end.query() and span.start.query() for span in reversed(self._spans))

    def results(self) -> list[float]:
        return [span.start.elapsed_time(span.end) / 1000 for span in self._spans]


def span_between(start: Any, end: Any) -> _Span:
    return _Span(start, end)
