"""Ranks that are threads of the test, for many quick jobs of any size."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import steptally

_here = threading.local()


class _Channel:
    name = "threads"

    def __init__(self, rank, blocks, barrier):
        self.rank, self.job_rank, self.world_size = rank, lambda: rank, len(blocks)
        self._blocks, self._barrier = blocks, barrier

    def all_gather(self, block):
        self._blocks[self.rank] = bytes(block)
        try:
            self._barrier.wait()
            assert len(set(map(len, self._blocks))) == 1
            joined = b"".join(self._blocks)
            self._barrier.wait()
        except threading.BrokenBarrierError:
            raise steptally.SyncError("a rank is gone") from None
        return joined

    def release(self):
        pass


def run_on_threads(world_size, function, *arguments):
    """What `function(rank, *arguments)` returns on each rank. Their runs share one transport."""
    blocks, barrier = [b""] * world_size, threading.Barrier(world_size, timeout=120)
    failures = []

    def live(rank):
        _here.channel = _Channel(rank, blocks, barrier)
        try:
            return function(rank, *arguments)
        except BaseException as failure:
            failures.append(failure)
            barrier.abort()

    connect = mock.patch("steptally._backends.connect", lambda *_, **__: _here.channel)
    with connect, ThreadPoolExecutor(world_size) as pool:
        results = list(pool.map(live, range(world_size)))
    if failures:
        raise failures[0]
    return results
