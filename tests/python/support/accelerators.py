"""The stand-in and a CUDA GPU behind one interface, so that the same tests run on both."""

from contextlib import contextmanager

import pytest
import torch

from support import device


class StandIn:
    device_count = 2
    tensor = staticmethod(device.on_device)
    new_stream = staticmethod(device.Stream)
    on_stream = staticmethod(device.on_stream)
    capturing = staticmethod(device.capturing)

    def busy(self):
        """What the current stream is given inside does not finish before the end."""
        return device.current_stream().busy()

    @contextmanager
    def never_blocking(self):
        before = device.traffic["blocking"]
        yield
        assert device.traffic["blocking"] == before


class Cuda:
    BUSY_CYCLES = 4 * 10**9  # About two seconds.

    def __init__(self):
        self.device_count = torch.cuda.device_count()
        self.new_stream, self.on_stream = torch.cuda.Stream, torch.cuda.stream

    def tensor(self, data, dtype=None, index=0):
        return torch.as_tensor(data, dtype=dtype).to(f"cuda:{index}")

    @contextmanager
    def capturing(self):
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            torch.ones((), device="cuda")  # An empty graph gives a warning.
            yield

    @contextmanager
    def busy(self):
        """Loading a kernel or pinning memory may wait for the device, so rehearse outside it."""
        stream = torch.cuda.current_stream()
        torch.cuda._sleep(self.BUSY_CYCLES)
        yield
        assert not stream.query(), "something waited for the stream"
        stream.synchronize()

    @contextmanager
    def never_blocking(self):
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")


needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
ACCELERATORS = [StandIn, pytest.param(Cuda, marks=needs_a_gpu)]
