"""What an adapter to an engine provides, and what the adapters share."""

from __future__ import annotations

import hashlib
import operator
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from steptally._core import SyncError
from steptally._interrupts import pass_on_interrupt

# How long a blocking wait may keep Python from running its signal handlers.
WAIT_SLICE = 0.2
_GATHERED_BYTES = 1 << 23


class Channel(ABC):
    """A line between some ranks, kept apart from the job's own collectives where the engine can.

    Its collectives raise SyncError when the ranks fail them. After any exception, only `release`
    may be called.
    """

    name: str
    can_start = False  # Whether it has `start`, `is_done` and `finish`. The same on all members.

    def __init__(self, group: object, timeout: float) -> None:
        """Never communicates."""
        self.members = self.find_members(group)
        self.rank = self.members.index(self.job_rank())
        self.world_size = len(self.members)
        self.timeout = timeout
        self.job = self.job_identity()
        self._group: Any = group
        self._connected = False

    @staticmethod
    @abstractmethod
    def job_size() -> int:
        """The number of ranks in the job, or 0 if the program has not initialised the engine."""

    @staticmethod
    @abstractmethod
    def job_rank() -> int: ...

    @staticmethod
    def job_identity() -> object:
        """Something that changes when the engine is shut down and initialised again."""
        return None

    @classmethod
    @abstractmethod
    def find_members(cls, group: object) -> Sequence[int]:
        """The job's ranks that are in `group`, in its order. Raises unless the engine is ready and
        this rank is one of them."""

    def open(self) -> Channel:
        """Collective, for the members alone."""
        try:
            if self.world_size > 1:
                self._connect()
        except BaseException:
            self.release()
            raise
        finally:
            self._group = None  # The job must remain free to destroy it.
        self._connected = True
        return self

    def _connect(self) -> None:
        self.all_gather(b"\0")

    @abstractmethod
    def all_gather(self, block: bytes) -> bytes | bytearray:
        """Every rank's block, joined. They are of one size, above 0. Valid until the next call."""

    def start(self, block: bytes, peer: int | None) -> None:
        """Starts to swap blocks with the rank `peer`, or with None an all-gather, and does not
        wait. It may fall anywhere among the job's own collectives."""
        raise NotImplementedError

    def is_done(self) -> bool:
        """Whether `finish` would return at once."""
        raise NotImplementedError

    def finish(self, waited: float) -> bytes | bytearray:
        """The peer's block, or every rank's. `waited` seconds of the timeout are already spent."""
        raise NotImplementedError

    def broadcast(self, data: bytearray, source: int) -> None:
        """Overwrites `data`, which is of one size on all ranks, with that of the rank `source`."""
        step = self.piece_size()
        for start in range(0, len(data), step):
            piece = bytes(data[start : start + step])
            size = len(piece)
            data[start : start + size] = self.all_gather(piece)[source * size : (source + 1) * size]

    def piece_size(self) -> int:
        """How many bytes of a long message each rank should gather at once."""
        return max(_GATHERED_BYTES // self.world_size, 1 << 12)

    @abstractmethod
    def release(self) -> None:
        """Frees what the channel holds, without waiting for other ranks."""

    # The engine's own collectives, for large contiguous arrays on which the ranks are known to
    # agree. All but the gather may overwrite `array`. Each gives None, on all ranks, for what the
    # engine cannot do; the array then travels as bytes.

    def reduce_array(self, array: Any, op: str) -> Any:
        """`op` is any but "mean", and `array` has one dimension and a dtype of C's."""
        return None

    def gather_array(self, array: Any) -> Any:
        """The ranks' arrays, which are of one shape, joined along dimension 0."""
        return None

    def broadcast_array(self, array: Any, source: int) -> Any:
        return None

    def late(self, absent: Sequence[int] = ()) -> SyncError:
        waited = f"rank {self.rank} waited {self.timeout:g} s for "
        waited += name_ranks(absent) if absent else "another rank"
        if self._connected:
            return SyncError(
                f"{waited}, which is stuck, gone or in another call; if it is only slow, raise "
                "`timeout`"
            )
        return SyncError(
            f"{waited} to connect. Every rank must make this call; in code for one rank, as under "
            '`if rank == 0:`, pass backend="serial"'
        )

    def lost(self, cause: object) -> SyncError:
        detail = str(cause).strip().partition("\n")[0]
        return SyncError(f"rank {self.rank} lost the other ranks ({self.name}: {detail})")


def name_ranks(ranks: Sequence[int], most: int = 8) -> str:
    listed = ", ".join(map(str, ranks[:most]))
    more = f" and {len(ranks) - most} more" if len(ranks) > most else ""
    return f"rank{'s' * (len(ranks) > 1)} {listed}{more}"


def members_of(group: object, rank: int, job_size: int, backend: str) -> Sequence[int]:
    """The ranks of a group that is given as None or as a list, in order. `rank` must be one."""
    if group is None:
        return range(job_size)
    try:
        if not isinstance(group, Iterable) or isinstance(group, (str, bytes)):
            raise TypeError
        members = sorted(map(operator.index, group))
    except TypeError as error:
        pass_on_interrupt(error)
        raise TypeError(
            f"group must be a list of ranks or a group of the {backend} back end, not {group!r}"
        ) from None
    if len(set(members)) < len(members) or not all(0 <= each < job_size for each in members):
        raise ValueError(f"group must hold distinct ranks from 0 to {job_size - 1}, not {members}")
    if rank not in members:
        raise outsider(rank)
    return in_order(members)


def in_order(members: Iterable[int]) -> Sequence[int]:
    """One form for equal groups, which can be a key."""
    ranks = tuple(members)
    return range(len(ranks)) if ranks == tuple(range(len(ranks))) else ranks


def outsider(rank: int) -> ValueError:
    return ValueError(f"rank {rank} is not in the group; only its members make this call")


def group_key(members: Sequence[int]) -> str:
    """A short name that the members of a group arrive at without communicating."""
    return hashlib.sha256(repr(list(members)).encode()).hexdigest()[:16]


_channel_counts: dict[tuple[str, str, int], tuple[object, int]] = {}


def next_key(channel: Channel) -> str:
    """A name for a new channel. Its members arrive at the same, since each counts the channels of
    that group. They count from the engine's latest start, which may have brought new processes."""
    group = group_key(channel.members)
    counter = channel.name, group, channel.rank
    job, count = _channel_counts.get(counter, (None, 0))
    count = count + 1 if job == channel.job else 1
    _channel_counts[counter] = channel.job, count
    return f"steptally/{group}/{count}"


def poll(
    is_done: Callable[[], object], timeout: float, spin: float = 0.0, longest_nap: float = 1e-3
) -> bool:
    """Whether `is_done` came true in time. After `spin` seconds it sleeps between tries, for a
    tenth of the time waited so far, so that a long wait is cheap and a short one ends promptly."""
    start = time.monotonic()
    while not is_done():
        waited = time.monotonic() - start
        if waited > timeout:
            return False
        if waited >= spin:
            time.sleep(min(waited / 10, longest_nap))
    return True
