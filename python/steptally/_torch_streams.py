"""The streams of a torch device: which one made a snapshot, and its copies to the host."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from typing import Any

import torch

_MARK = "_steptally_stream"  # device.c sets it too.


class Streams:
    """For a device that has none, or does not show them, such as the CPU, MPS and XLA."""

    device: Any = None
    current_of: Callable[[Any], object] = {}.get  # Names the current stream, given `device`.
    default: object = None  # The stream of a snapshot that has no mark.
    is_capturing: Callable[[], bool] = bool
    has_events = False

    def current(self) -> object:
        return self.current_of(self.device)

    def send(self, stream: object, pack: Callable[[], list[torch.Tensor]]) -> tuple[list[Any], Any]:
        """Starts to copy what `pack` gives. Once the event has passed, or if it is None, the
        `cpu()` of each tensor has its values."""
        return pack(), None


class _EventStreams(Streams):
    """For CUDA, and the runtimes that are modelled on it."""

    has_events = True

    def __init__(self, device: torch.device, runtime: Any) -> None:
        self._runtime = runtime
        self.current_of, self.device = runtime.current_stream, device
        # Making a Stream object takes about as long as a copy, so its numbers stand for it.
        if numbers_of := getattr(torch._C, f"_{device.type}_getCurrentStream", None):
            self.current_of, self.device = numbers_of, device.index
            self.default = (0, *numbers_of(device.index)[1:])
        self.is_capturing = getattr(
            torch._C,
            f"_{device.type}_isCurrentStreamCapturing",
            getattr(runtime, "is_current_stream_capturing", bool),
        )

    def send(self, stream: Any, pack: Callable[[], list[torch.Tensor]]) -> tuple[list[Any], Any]:
        is_current = stream == self.current()
        if isinstance(stream, tuple):
            stream = self._runtime.Stream(
                stream_id=stream[0], device_index=stream[1], device_type=stream[2]
            )
        with nullcontext() if is_current else self._runtime.stream(stream):
            # torch takes pinned memory for these, and does not reuse it until the copy is done.
            copies = [part.to("cpu", non_blocking=True) for part in pack()]
        event = self._runtime.Event()
        event.record(stream)
        return copies, event


@cache
def streams_of(device: torch.device) -> Streams:
    runtime = None if device.type == "cpu" else getattr(torch, device.type, None)
    has_events = all(hasattr(runtime, name) for name in ("current_stream", "stream", "Event"))
    return _EventStreams(device, runtime) if has_events else Streams()


def mark(snapshot: torch.Tensor) -> torch.Tensor:
    """Notes that the current stream made it."""
    setattr(snapshot, _MARK, streams_of(snapshot.device).current())
    return snapshot


def stream_of(snapshot: torch.Tensor) -> object:
    return getattr(snapshot, _MARK, None) or streams_of(snapshot.device).default


def refuse_capture(device: torch.device) -> None:
    if streams_of(device).is_capturing():
        raise ValueError(
            "a CUDA graph is being captured, so the tensor holds nothing yet; keep the tensor, "
            "and log it and commit after each replay"
        )
