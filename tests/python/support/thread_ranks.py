"""Ranks that are threads of the test, for many quick jobs of any size."""

import contextlib
import itertools
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import steptally

_here = threading.local()


class _Channel:
    name = "threads"
    can_start = True

    def __init__(self, rank, world_size, mail, failures):
        self.rank, self.job_rank, self.world_size = rank, lambda: rank, world_size
        self._mail, self._failures = mail, failures

    def _box(self, sender, receiver):
        return self._mail.setdefault((sender, receiver), queue.SimpleQueue())

    def start(self, block, peer):
        self._size = len(block)
        self._peers = range(self.world_size) if peer is None else [peer]
        for each in self._peers:
            self._box(self.rank, each).put(block)

    def is_done(self):
        return not any(self._box(each, self.rank).empty() for each in self._peers)

    def finish(self, waited):
        blocks = [self._take(self._box(each, self.rank)) for each in self._peers]
        assert set(map(len, blocks)) == {self._size}
        return b"".join(blocks)

    def _take(self, box):
        for _ in range(1200):
            with contextlib.suppress(queue.Empty):
                return box.get(timeout=0.1)
            if self._failures:
                break
        raise steptally.SyncError("a rank is gone")

    def all_gather(self, block):
        self.start(block, None)
        return self.finish(0)

    def release(self):
        pass


def run_on_threads(world_size, function, *arguments):
    """What `function(rank, *arguments)` returns on each rank."""
    mail, failures = {}, []

    def live(rank):
        mails = (mail.setdefault(number, {}) for number in itertools.count())  # One for each run.
        _here.connect = lambda: _Channel(rank, world_size, next(mails), failures)
        try:
            return function(rank, *arguments)
        except BaseException as failure:
            failures.append(failure)

    connect = mock.patch("steptally._backends.connect", lambda *_, **__: _here.connect())
    with connect, ThreadPoolExecutor(world_size) as pool:
        results = list(pool.map(live, range(world_size)))
    if failures:
        raise failures[0]
    return results
