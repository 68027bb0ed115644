"""torch.distributed, on a group that belongs to the channel alone."""

from __future__ import annotations

import time
import warnings
import weakref
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from steptally._arrays.torch import allocate, as_bytes, as_tensor
from steptally._backends.channel import WAIT_SLICE, Channel, in_order, members_of, outsider, poll
from steptally._backends.torch_meeting import Meeting, part_of
from steptally._core import Error, Warning
from steptally._interrupts import pass_on_interrupt, suppress
from steptally._versions import warn_if_old

warn_if_old(torch)

GLOO_CONNECT_SECONDS = 60.0
_SLICE = timedelta(seconds=WAIT_SLICE)
_KEPT_BUFFER_BYTES = 1 << 24
# gloo's all-gather goes round a ring, a hop at a time. Sending a copy straight to each rank moves
# the same bytes in one hop, which is quicker as long as the copies are few and small.
_DIRECT_RANKS, _DIRECT_BYTES = 64, 1 << 20
_OPS = {"sum": "SUM", "min": "MIN", "max": "MAX", "product": "PRODUCT", "and": "BAND", "or": "BOR"}


class _Buffers:
    """The tensors of one block size, which cost more to make than the rest of the call."""

    def __init__(self, size: int, world_size: int, on_gloo: bool) -> None:
        self.size = size
        self.direct = on_gloo and world_size <= _DIRECT_RANKS and size * world_size <= _DIRECT_BYTES
        self.copies = world_size if self.direct else 1
        self.sent = bytearray(size * self.copies)
        self.received = bytearray(size * world_size)
        self.joined = torch.frombuffer(self.received, dtype=torch.uint8)
        self.sources = [torch.frombuffer(self.sent, dtype=torch.uint8)]
        self.targets = [list(self.joined.chunk(world_size))]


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
        self._gloo: Any = None
        self._made_group: Any = None  # On the job's back end.
        self._given_group: weakref.ref[Any] | None = None  # The job is free to destroy it.
        self._job_backend = ""
        self._unfinished: Any = None
        self._buffers: _Buffers | None = None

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
            gloo = self._connect_gloo(meeting.store)
        except RuntimeError as error:
            pass_on_interrupt(error)
            complaint = f"rank {self.rank}: {error}".partition("\n")[0]
        complaint = meeting.first_complaint(complaint)
        if complaint is None:
            self._gloo = gloo
            return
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

    def _connect_gloo(self, store: Any) -> Any:
        def group(prefix: str, seconds: float) -> Any:
            place = part_of(store, prefix), self.rank, self.world_size
            return dist.ProcessGroupGloo(*place, timedelta(seconds=seconds))

        # gloo's own limit comes after the channel's, which gives the clearer message.
        patience = self.timeout + 1
        gloo = group("gloo", min(GLOO_CONNECT_SECONDS, self.timeout))
        if not hasattr(gloo, "set_timeout"):  # Older torch fixes the limit for good.
            return group("patient", patience)
        gloo.set_timeout(timedelta(seconds=patience))
        return gloo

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
            self._made_group = dist.new_group(
                list(self.members),
                timeout=timedelta(seconds=self.timeout + 60),  # NCCL's watchdog ends the process.
                backend=None if self._job_backend == "undefined" else self._job_backend,
                use_local_synchronization=self.world_size < self.job_size(),
            )
        return self._made_group

    def all_gather(self, block: bytes) -> bytearray:
        buffers = self._buffers
        if buffers is None or buffers.size != len(block):
            buffers = self._buffers = _Buffers(len(block), self.world_size, self._gloo is not None)
        buffers.sent[:] = block * buffers.copies
        if buffers.direct:
            self._finish(self._gloo, "alltoall_base", buffers.joined, buffers.sources[0], [], [])
        elif self._gloo is not None:
            self._finish(self._gloo, "allgather", buffers.targets, buffers.sources)
        else:
            buffers.joined.copy_(self.gather_array(buffers.sources[0]))
        if len(buffers.received) > _KEPT_BUFFER_BYTES:
            self._buffers = None
        return buffers.received

    def broadcast(self, data: bytearray, source: int) -> None:
        self.broadcast_array(torch.frombuffer(data, dtype=torch.uint8), source)

    def reduce_array(self, array: Any, op: str) -> Any:
        tensor = as_tensor(array)
        group, moved = self._place(tensor)
        if group is None or (op in ("and", "or") and group is not self._gloo):
            return None
        options = dist.AllreduceOptions()
        options.reduceOp = getattr(dist.ReduceOp, _OPS[op])
        self._finish(group, "allreduce", [moved], options)
        tensor.copy_(moved)
        return array

    def gather_array(self, array: Any) -> Any:
        group, moved = self._place(array if isinstance(array, torch.Tensor) else None)
        if group is None:
            return None
        joined = allocate((self.world_size, *moved.shape), moved.dtype, moved.device)
        targets = [list(as_bytes(joined).chunk(self.world_size))]
        self._finish(group, "allgather", targets, [as_bytes(moved)])
        return joined.flatten(0, 1).to(array.device)

    def broadcast_array(self, array: Any, source: int) -> Any:
        group, moved = self._place(array if isinstance(array, torch.Tensor) else None)
        if group is None:
            return None
        options = dist.BroadcastOptions()
        options.rootRank = source
        self._finish(group, "broadcast", [as_bytes(moved)], options)
        return array.copy_(moved)

    def _place(self, tensor: Any) -> tuple[Any, Any]:
        """The group that can take `tensor`, if any, and the tensor on that group's device."""
        if tensor is None:
            return None, None
        device = tensor.device.type
        if device == "cpu" and self._gloo is not None:
            return self._gloo, tensor
        group = self._job_group()
        devices = [each.type for each in group._device_types] or ["cpu"]
        if device in devices:
            return group, tensor
        return (group, tensor.to(devices[0])) if device == "cpu" else (None, None)

    def _finish(self, group: Any, collective: str, *arguments: object) -> None:
        try:
            work = self._unfinished = getattr(group, collective)(*arguments)
            if group is self._gloo:
                in_time = _wait_in_slices(work, self.timeout)
            else:
                in_time = poll(work.is_completed, self.timeout, spin=1e-3)
            if not in_time:
                raise self.late()
            work.wait()
        except RuntimeError as error:
            pass_on_interrupt(error)
            raise self.lost(error) from error
        self._unfinished = None

    def release(self) -> None:
        if self._unfinished is not None and self._gloo is not None:
            self._hang_up()
        if self._made_group is not None and dist.is_initialized():
            # The job may have destroyed it already, with all of its other groups.
            with suppress(RuntimeError, ValueError):
                if self._unfinished is None:
                    dist.destroy_process_group(self._made_group)
                elif hasattr(self._made_group, "abort"):
                    self._made_group.abort()
        # Dropping a gloo group joins its threads, so the tensors that they use go last.
        self._gloo = self._made_group = None
        self._unfinished = self._buffers = None

    def _hang_up(self) -> None:
        """Ends a collective that is still waiting, which dropping the group would wait for. gloo
        has no call for this, but it closes all of a group's connections when a receive is late."""
        for peer in range(self.world_size):
            if peer != self.rank:
                with suppress(RuntimeError):
                    nothing = torch.empty(1, device="cpu")
                    self._gloo.recv([nothing], peer, 0).wait(timedelta(milliseconds=1))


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
