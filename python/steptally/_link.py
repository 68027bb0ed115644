"""A connected group of ranks, and the rules by which a call on it may fail."""

from __future__ import annotations

import os
import threading

from steptally._backends.channel import Channel
from steptally._core import Error, Group


class Link:
    """Entered for the length of one collective call.

    A call first checks its arguments, then makes one round in which the ranks compare calls, and
    only then, for a large value, moves data. An exception before `checked` is passed on to the
    other ranks in place of that round. One after `begin_transfer` leaves them out of step, and so
    closes the link.
    """

    def __init__(self, channel: Channel | None, job_identity: object) -> None:
        self.group = Group(channel)
        self.rank = channel.rank if channel else 0
        self.world_size = channel.world_size if channel else 1
        self.job_identity = job_identity
        self._channel = channel
        self._owner = os.getpid()
        self._busy = threading.Lock()
        self._checking = self._transferring = False

    def __enter__(self) -> Link:
        if self._owner != os.getpid() and self.world_size > 1:
            raise Error("a forked process, such as a DataLoader worker, is not one of the ranks")
        # Alone, threads may take turns. Among ranks, their order could differ from rank to rank.
        if not self._busy.acquire(blocking=self.world_size == 1):
            raise Error(
                "another thread is in a collective of this group; give each thread a connection of "
                "its own, from steptally.distributed.connect()"
            )
        self._checking, self._transferring = True, False
        return self

    def checked(self) -> Group:
        self._checking = False
        return self.group

    def begin_transfer(self) -> Channel:
        assert self._channel is not None
        self._transferring = True
        return self._channel

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if self._checking and isinstance(error, Exception):
                self.group.refuse(f"{type(error).__name__}: {error}")
            elif self._transferring and error is not None:
                self.group.close()
        finally:
            self._busy.release()

    def close(self) -> None:
        """Does nothing while another thread is in a call; the link then closes when dropped."""
        if self._busy.acquire(blocking=False):
            self.group.close()
            self._busy.release()
