"""torch.distributed, on groups that belong to the channel alone.

A swap goes over a gloo group of just the two ranks. gloo's send and receive cannot be asked whether
they are done, nor be waited for in slices, and a group of all ranks connects every pair of them.

Where gloo cannot connect, or the job is on neither gloo nor NCCL, the job's back end is used. A
gloo job, or a subgroup given as a ProcessGroup, then shares its group with the channel, and all
ranks must order our calls and their own alike. There is then no tree, and no overlap with training.

A subgroup needs no call from the ranks outside it, also when init_process_group was given a
device_id. On the tree, the first collective of a large array makes a gloo group of all ranks, which
connects every pair of them unless TORCH_GLOO_LAZY_INIT=1 is set.

`timeout` counts only the time that a call waits. But where gloo groups lack `set_timeout`, with a
lag it must also exceed the longest pause between commits. Ctrl-C waits for gloo's attempt to
connect.
"""

from __future__ import annotations

import time
import warnings
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from steptally._arrays.torch import allocate, as_bytes, as_tensor
from steptally._backends.channel import WAIT_SLICE, Channel, in_order, members_of, outsider, poll
from steptally._backends.torch_meeting import Meeting, part_of
from steptally._core import Error, Warning, _tree_peers
from steptally._interrupts import pass_on_interrupt, suppress
from steptally._versions import warn_if_old

warn_if_old(torch)

GLOO_CONNECT_SECONDS = 60.0
_SLICE = timedelta(seconds=WAIT_SLICE)
_KEPT_BUFFER_BYTES, _KEPT_SWAP_BYTES = 1 << 24, 1 << 20
# gloo's all-gather goes round a ring, a hop at a time. Sending a copy straight to each rank moves
# the same bytes in one hop, which is quicker as long as the copies are few and small.
_DIRECT_RANKS, _DIRECT_BYTES = 64, 1 << 20
_OPS = {"sum": "SUM", "min": "MIN", "max": "MAX", "product": "PRODUCT", "and": "BAND", "or": "BOR"}


class _Buffers:
    """The tensors of one block size, which cost more to make than the rest of the call."""

    def __init__(self, size: int, count: int, peer_in_pair: int | None) -> None:
        """For an all-gather of `count` blocks, or for a swap, with a count of 1."""
        direct = count <= _DIRECT_RANKS and size * count <= _DIRECT_BYTES
        self.size = size
        self.copies = count if direct else 1
        self.sent, self.received = bytearray(size * self.copies), bytearray(size * count)
        source, target = _tensor_over(self.sent), _tensor_over(self.received)
        self.call: tuple[str, Sequence[object]]
        if peer_in_pair is not None:
            shares = [0, size] if peer_in_pair else [size, 0]
            self.call = "alltoall_base", (target, source, shares, shares)
        elif direct:
            self.call = "alltoall_base", (target, source, [], [])
        else:
            self.call = "allgather", ([list(target.chunk(count))], [source])


def _tensor_over(data: bytearray) -> torch.Tensor:
    return torch.frombuffer(data, dtype=torch.uint8)


class TorchChannel(Channel):
    name = "torch"

    @staticmethod
    def job_size() -> int:
        return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 0

    @staticmethod
    def job_rank() -> int:
        return dist.get_rank()

    @staticmethod
    def job_identity() -> object:
        return weakref.ref(dist.group.WORLD)

    @classmethod
    def find_members(cls, group: object) -> Sequence[int]:
        job_size = cls.job_size()
        if not job_size:
            raise Error('backend="torch" needs torch.distributed.init_process_group() first')
        if group is dist.GroupMember.NON_GROUP_MEMBER:
            raise outsider(dist.get_rank())
        if isinstance(group, dist.ProcessGroup):
            return in_order(dist.get_process_group_ranks(group))
        return members_of(group, dist.get_rank(), job_size, cls.name)

    def __init__(self, group: object, timeout: float) -> None:
        super().__init__(group, timeout)
        # The gloo group is not registered with torch, so it outlives destroy_process_group and
        # does not shift the names of the job's later groups.
        self._gloo: Any = None  # Of all members. With `_pairs`, it is made only when it is needed.
        self._pairs: dict[int, Any] = {}  # By peer.
        self._gloo_store: Any = None  # None if gloo is not in use.
        self._made_group: Any = None  # On the job's back end.
        self._given_group: weakref.ref[Any] | None = None  # The job is free to destroy it.
        self._job_backend = ""
        self._unfinished: Any = None
        self._busy_group: Any = None  # That of the unfinished work.
        self._buffers: dict[int | None, _Buffers] = {}  # By peer, and for the all-gather.
        self._started_peer: int | None = None

    def _connect(self) -> None:
        given = self._group if isinstance(self._group, dist.ProcessGroup) else None
        if self.members == range(self.job_size()):
            given = given or dist.group.WORLD
        try:
            self._choose_group(given)
        except RuntimeError as error:
            pass_on_interrupt(error)
            raise self.lost(error) from error

    def _choose_group(self, given: Any) -> None:
        self._job_backend = str(dist.get_backend(given))
        self._given_group = given and weakref.ref(given)
        meeting = Meeting(self)
        if not dist.is_gloo_available() or not self._job_runs_on("gloo", "nccl", "undefined"):
            self._use_job_backend()
            return
        complaint = None
        try:
            for peer in _tree_peers(self.rank, self.world_size):
                self._pairs[peer] = self._connect_pair(meeting.store, peer)
            if not self._pairs:
                self._gloo = self._connect_gloo(meeting.store, self.rank, self.world_size)
        except RuntimeError as error:
            pass_on_interrupt(error)
            complaint = f"rank {self.rank}: {error}".partition("\n")[0]
        complaint = meeting.first_complaint(complaint)
        if complaint is None:
            self._gloo_store, self.can_start = meeting.store, True
            return
        self._gloo, self._pairs = None, {}
        self._use_job_backend()
        if self.rank == 0:
            warnings.warn(
                f"gloo cannot connect the ranks ({complaint}), so steptally uses the job's "
                f"{self._job_backend} back end. Set GLOO_SOCKET_IFNAME to a network interface "
                "that all hosts share",
                Warning,
                stacklevel=5,
            )

    def _job_runs_on(self, *backends: str) -> bool:
        return any(backend in self._job_backend for backend in backends)

    def _connect_pair(self, store: Any, peer: int) -> Any:
        name = f"pair/{min(self.rank, peer)}/{max(self.rank, peer)}"
        return self._connect_gloo(part_of(store, name), int(self.rank > peer), 2)

    def _connect_gloo(self, store: Any, rank: int, size: int) -> Any:
        def group(prefix: str, seconds: float) -> Any:
            place = part_of(store, prefix), rank, size
            if not self._pairs:
                return dist.ProcessGroupGloo(*place, timedelta(seconds=seconds))
            # It shares the first pair's listening socket and its thread.
            options = dist.ProcessGroupGloo._Options()  # type: ignore[attr-defined]
            options._devices = next(iter(self._pairs.values())).options._devices
            options._timeout, options._threads = timedelta(seconds=seconds), 1
            return dist.ProcessGroupGloo(*place, options)

        gloo = group("gloo", min(GLOO_CONNECT_SECONDS, self.timeout))
        if not hasattr(gloo, "set_timeout"):  # Older torch fixes the limit for good.
            return group("patient", self.timeout + 1)
        # The channel ends its own waits. gloo's limit would count from the start of an exchange,
        # and so include whatever a job with a lag does between two commits.
        gloo.set_timeout(max(timedelta(seconds=self.timeout + 1), timedelta(days=365)))
        return gloo

    def _whole_gloo(self) -> Any:
        """The gloo group of all members, or None. They all ask for it in the same call."""
        if self._gloo is None and self._gloo_store is not None:
            try:
                self._gloo = self._connect_gloo(self._gloo_store, self.rank, self.world_size)
            except RuntimeError as error:
                pass_on_interrupt(error)
                raise self.lost(error) from error
        return self._gloo

    def _use_job_backend(self) -> None:
        # The job's group is shared where no other can be made: a second gloo group would fail as
        # ours did, and torch may give a new subgroup different names on its members.
        if self._job_backend != "gloo" and self.world_size == self.job_size():
            self._given_group = None
        self._job_group()

    def _job_group(self) -> Any:
        """The members' group on the job's back end, which is made if they gave none."""
        if self._given_group is not None:
            group = self._given_group()
            if group is None:
                raise self.lost("the process group has been destroyed")
            return group
        if self._made_group is None:
            is_part = self.world_size < self.job_size()
            with _unbound_default_group() if is_part else nullcontext():
                self._made_group = dist.new_group(
                    list(self.members),
                    # NCCL's watchdog ends the process.
                    timeout=timedelta(seconds=self.timeout + 60),
                    backend=None if self._job_backend == "undefined" else self._job_backend,
                    use_local_synchronization=is_part,
                )
        return self._made_group

    def all_gather(self, block: bytes) -> bytearray:
        if self.can_start:
            self.start(block, None)
            return self.finish(0)
        joined = bytearray(len(block) * self.world_size)
        _tensor_over(joined).copy_(self.gather_array(_tensor_over(bytearray(block))))
        return joined

    def start(self, block: bytes, peer: int | None) -> None:
        group = self._whole_gloo() if peer is None else self._pairs[peer]
        buffers = self._buffers.get(peer)
        if buffers is None or buffers.size != len(block):
            party = (self.world_size, None) if peer is None else (1, int(peer > self.rank))
            buffers = self._buffers[peer] = _Buffers(len(block), *party)
        buffers.sent[:] = block * buffers.copies
        self._started_peer = peer
        self._post(group, *buffers.call)

    def is_done(self) -> bool:
        return bool(self._unfinished.is_completed())

    def finish(self, waited: float) -> bytearray:
        self._wait(waited)
        received = self._buffers[self._started_peer].received
        if len(received) > (_KEPT_BUFFER_BYTES if self._started_peer is None else _KEPT_SWAP_BYTES):
            del self._buffers[self._started_peer]
        return received

    def broadcast(self, data: bytearray, source: int) -> None:
        self.broadcast_array(_tensor_over(data), source)

    def reduce_array(self, array: Any, op: str) -> Any:
        tensor = as_tensor(array)
        group, moved = self._place(tensor)
        if group is None or (op in ("and", "or") and group is not self._gloo):
            return None
        options = dist.AllreduceOptions()
        options.reduceOp = getattr(dist.ReduceOp, _OPS[op])
        self._run(group, "allreduce", [moved], options)
        tensor.copy_(moved)
        return array

    def gather_array(self, array: Any) -> Any:
        group, moved = self._place(array if isinstance(array, torch.Tensor) else None)
        if group is None:
            return None
        joined = allocate((self.world_size, *moved.shape), moved.dtype, moved.device)
        targets = [list(as_bytes(joined).chunk(self.world_size))]
        self._run(group, "allgather", targets, [as_bytes(moved)])
        return joined.flatten(0, 1).to(array.device)

    def broadcast_array(self, array: Any, source: int) -> Any:
        group, moved = self._place(array if isinstance(array, torch.Tensor) else None)
        if group is None:
            return None
        options = dist.BroadcastOptions()
        options.rootRank = source
        self._run(group, "broadcast", [as_bytes(moved)], options)
        return array.copy_(moved)

    def _place(self, tensor: Any) -> tuple[Any, Any]:
        """The group that can take `tensor`, if any, and the tensor on that group's device."""
        if tensor is None:
            return None, None
        device = tensor.device.type
        if device == "cpu" and self._gloo_store is not None:
            return self._whole_gloo(), tensor
        group = self._job_group()
        devices = [each.type for each in group._device_types] or ["cpu"]
        if device in devices:
            return group, tensor
        if device != "cpu":
            return None, None
        return group, tensor.to(getattr(dist.group.WORLD, "bound_device_id", None) or devices[0])

    def _run(self, group: Any, collective: str, *arguments: object) -> None:
        self._post(group, collective, arguments)
        self._wait(0)

    def _post(self, group: Any, collective: str, arguments: Sequence[object]) -> None:
        try:
            self._busy_group = group
            self._unfinished = getattr(group, collective)(*arguments)
        except RuntimeError as error:
            pass_on_interrupt(error)
            raise self.lost(error) from error

    def _waits_on_own_gloo(self) -> bool:
        return self._busy_group is self._gloo or self._busy_group in self._pairs.values()

    def _wait(self, waited: float) -> None:
        work = self._unfinished
        try:
            if self._waits_on_own_gloo():
                in_time = _wait_in_slices(work, self.timeout - waited)
            else:
                in_time = poll(work.is_completed, self.timeout, spin=1e-3)
            if not in_time:
                raise self.late()
            work.wait()
        except RuntimeError as error:
            pass_on_interrupt(error)
            raise self.lost(error) from error
        self._unfinished = self._busy_group = None

    def release(self) -> None:
        if self._unfinished is not None and self._waits_on_own_gloo():
            _hang_up(self._busy_group)
        if self._made_group is not None and dist.is_initialized():
            # The job may have destroyed it already, with all of its other groups.
            with suppress(RuntimeError, ValueError):
                if self._unfinished is None:
                    dist.destroy_process_group(self._made_group)
                elif hasattr(self._made_group, "abort"):
                    self._made_group.abort()
        # Dropping a gloo group joins its threads, so the tensors that they use go last.
        self._gloo = self._gloo_store = self._made_group = self._busy_group = None
        self._pairs = {}
        self._unfinished, self._buffers = None, {}


def _hang_up(gloo: Any) -> None:
    """Ends a collective that is still waiting, which dropping the group would wait for. gloo has no
    call for this, but it closes all of a group's connections when a receive is late."""
    for peer in range(gloo.size()):
        if peer != gloo.rank():
            with suppress(RuntimeError):
                nothing = torch.empty(1, device="cpu")
                gloo.recv([nothing], peer, 0).wait(timedelta(milliseconds=1))


@contextmanager
def _unbound_default_group() -> Iterator[None]:
    """While the default group has a `device_id`, torch makes a new group by splitting NCCL's
    communicator, which waits for the ranks outside the group too."""
    default: Any = dist.group.WORLD
    device = getattr(default, "bound_device_id", None)  # Older torch has none.
    if device is None:
        yield
        return
    try:
        default.bound_device_id = None
        yield
    finally:
        default.bound_device_id = device


def _wait_in_slices(work: Any, timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    while True:
        try:
            work.wait(_SLICE)
            return True
        except RuntimeError as error:
            pass_on_interrupt(error)
            if work.is_completed():
                return True  # If it failed, the next wait raises that again.
        if time.monotonic() > deadline:
            return False


CHANNEL = TorchChannel
