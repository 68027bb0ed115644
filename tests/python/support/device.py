"""A stand-in for an accelerator: CPU tensors that claim another device and count every wait.

It has streams and events, under `torch.ipu`. While a stream is `busy`, a copy that it makes to the
host without blocking holds rubbish, and the events behind that copy are not ready.
"""

from collections import Counter
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import ClassVar

import torch

# "reads" of single values, "transfers" to the host and their "bytes", those of both that were
# "blocking", and "polls" of an event that was not ready.
traffic = Counter()
calls = []  # The name of each function and attribute of torch that was given such a tensor.

_READS = {"item", "tolist", "numpy", "__array__", "__bool__", "__float__", "__index__", "__int__"}


class Stream:
    """As CUDA's, it is new unless it is named by its numbers."""

    _all: ClassVar = [[], []]  # By device. The first is its default stream.
    seconds = 0.0  # How long it has worked.

    def __new__(cls, device_index=0, stream_id=-1, device_type=None):
        streams = cls._all[device_index]
        if stream_id == -1:
            stream = super().__new__(cls)
            stream.numbers = (len(streams), device_index, 0)
            stream.index = device_index
            stream._queue = None  # While it is busy: what it will do afterwards.
            streams.append(stream)
        return streams[stream_id]

    def submit(self, work):
        work() if self._queue is None else self._queue.append(work)

    def work_for(self, seconds):
        self.submit(lambda: setattr(self, "seconds", self.seconds + seconds))

    @contextmanager
    def busy(self):
        self._queue = []
        try:
            yield
        finally:
            queue, self._queue = self._queue, None
            for work in queue:
                work()


class Event:
    _is_done = True

    def __init__(self, enable_timing=False):
        self._is_timed = enable_timing

    def record(self, stream):
        self._is_done = False
        stream.submit(lambda: vars(self).update(_is_done=True, _seconds=stream.seconds))

    def elapsed_time(self, end):
        assert self._is_timed and end._is_timed and self._is_done and end._is_done
        return 1000 * (end._seconds - self._seconds)

    def query(self):
        traffic["polls"] += not self._is_done
        return self._is_done


_current = [Stream(0).numbers, Stream(1).numbers]
_captures = []


def current_stream(device=None):
    index = device.index if device else 0
    return Stream(index, _current[index][0])


@contextmanager
def on_stream(stream):
    before, _current[stream.index] = _current[stream.index], stream.numbers
    try:
        yield
    finally:
        _current[stream.index] = before


@contextmanager
def capturing():
    _captures.append(True)
    try:
        with on_stream(Stream()):  # CUDA cannot capture its default stream.
            yield
    finally:
        _captures.pop()


torch.ipu = SimpleNamespace(
    Stream=Stream, Event=Event, current_stream=current_stream, stream=on_stream
)
# As CUDA's, these enter no Python frame.
torch._C._ipu_getCurrentStream = _current.__getitem__
torch._C._ipu_isCurrentStreamCapturing = partial(bool, _captures)


def _to_host(values, stream, non_blocking):
    traffic.update(transfers=1, bytes=values.numel() * values.element_size())
    traffic["blocking"] += not non_blocking
    values = values.clone()
    if not non_blocking:
        return values
    target = torch.full_like(values, 77)
    stream.submit(lambda: target.copy_(values))
    return target


class DeviceTensor(torch.Tensor):
    device = torch.device("ipu", 0)
    is_cpu = False

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        assert len(types) == 1, f"{name} was given tensors of several devices"
        calls.append(name)
        if name in _READS:
            traffic.update(reads=1, blocking=1)
        result = super().__torch_function__(function, types, args, kwargs)
        if name == "cpu" or (name == "to" and "cpu" in f"{args[1:]} {kwargs}"):
            non_blocking = (kwargs or {}).get("non_blocking", False)
            return _to_host(
                result.as_subclass(torch.Tensor), current_stream(cls.device), non_blocking
            )
        return result


class SecondDeviceTensor(DeviceTensor):
    device = torch.device("ipu", 1)


class BareDeviceTensor(torch.Tensor):
    """For timing. It counts nothing, and its operations cost what they do on the CPU."""

    device = DeviceTensor.device
    is_cpu = False
    __torch_function__ = torch._C._disabled_torch_function_impl


def on_device(data, dtype=None, index=0):
    return torch.as_tensor(data, dtype=dtype).as_subclass((DeviceTensor, SecondDeviceTensor)[index])


def waits():
    return traffic["reads"] + traffic["transfers"]
