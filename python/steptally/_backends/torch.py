"""torch.distributed, on a group that belongs to the channel alone."""

from __future__ import annotations

import contextlib
import time
import warnings
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from steptally._backends.channel import WAIT_SLICE, Channel, members_of, outsider, poll
from steptally._backends.torch_meeting import Meeting
from steptally._core import Error, Warning

GLOO_CONNECT_SECONDS = 60.0
_SLICE = timedelta(seconds=WAIT_SLICE)
_KEPT_BUFFER_BYTES = 1 << 24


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
        return dist.group.WORLD

    @classmethod
    def connect(cls, group: object, timeout: float) -> Channel:
        if not cls.job_size():
            raise Error('backend="torch" needs torch.distributed.init_process_group() first')
        if group is dist.GroupMember.NON_GROUP_MEMBER:
            raise outsider(dist.get_rank())
        if isinstance(group, dist.ProcessGroup):
            channel = cls(dist.get_process_group_ranks(group), timeout)
        else:
            channel = cls(members_of(group, dist.get_rank(), cls.job_size(), cls.name), timeout)
            group = dist.group.WORLD if channel.world_size == cls.job_size() else None
        if channel.world_size > 1:
            try:
                channel._open(group)
            except RuntimeError as error:
                raise channel.lost(error) from error
        return channel

    def __init__(self, members: Sequence[int], timeout: float) -> None:
        super().__init__(members, dist.get_rank(), timeout)
        # The gloo group is not registered with torch, so it outlives destroy_process_group and
        # does not shift the names of the job's later groups.
        self._gloo: Any = None
        self._job_group: Any = None  # On the job's back end; made when first needed.
        self._owns_job_group = False
        self._job_backend = ""
        self._unfinished: Any = None
        self._sent = self._received = bytearray()
        self._tensors: tuple[torch.Tensor, ...] = ()

    def _open(self, given: Any) -> None:
        self._job_backend = str(dist.get_backend(given))
        meeting = Meeting(self)
        if not dist.is_gloo_available() or not self._job_runs_on("gloo", "nccl", "undefined"):
            self._group_on_job_backend()
            return
        complaint = None
        try:
            gloo = self._connect_gloo(meeting.store)
        except RuntimeError as error:
            complaint = f"rank {self.rank}: {error}".partition("\n")[0]
        complaint = meeting.first_complaint(complaint)
        if complaint is None:
            self._gloo = gloo
            return
        # A second gloo group would fail as ours did, so a gloo job has to share its own.
        self._job_group = given if self._job_backend == "gloo" else None
        self._group_on_job_backend()
        if self.rank == 0:
            warnings.warn(
                f"gloo cannot connect the ranks ({complaint}), so steptally uses the job's "
                f"{self._job_backend} back end. Set GLOO_SOCKET_IFNAME to a network interface "
                "that all hosts share",
                Warning,
                stacklevel=4,
            )

    def _job_runs_on(self, *backends: str) -> bool:
        return any(backend in self._job_backend for backend in backends)

    def _connect_gloo(self, store: dist.Store) -> Any:
        def group(prefix: str, seconds: float) -> Any:
            place = dist.PrefixStore(prefix, store), self.rank, self.world_size
            return dist.ProcessGroupGloo(*place, timedelta(seconds=seconds))

        # gloo's own limit comes after the channel's, which gives the clearer message.
        patience = self.timeout + 1
        gloo = group("gloo", min(GLOO_CONNECT_SECONDS, self.timeout / 2))
        if not hasattr(gloo, "set_timeout"):  # Older torch fixes the limit for good.
            return group("patient", patience)
        gloo.set_timeout(timedelta(seconds=patience))
        return gloo

    def _group_on_job_backend(self) -> Any:
        if self._job_group is None:
            self._job_group = dist.new_group(
                list(self.members),
                timeout=timedelta(seconds=self.timeout + 60),  # NCCL's watchdog ends the process.
                backend=None if self._job_backend == "undefined" else self._job_backend,
                use_local_synchronization=self.world_size < self.job_size(),
            )
            self._owns_job_group = True
        return self._job_group

    def all_gather(self, block: bytes) -> bytearray:
        if len(block) != len(self._sent):
            self._sent = bytearray(len(block))
            self._received = bytearray(len(block) * self.world_size)
            self._tensors = tuple(
                torch.frombuffer(data, dtype=torch.uint8) for data in (self._received, self._sent)
            )
        self._sent[:] = block
        received, (target, source) = self._received, self._tensors
        if self._gloo is not None:
            self._finish(self._gloo, "allgather", [[*target.chunk(self.world_size)]], [source])
        else:
            target.copy_(self._gather(self._job_group, source.to(self._job_device())))
        if len(received) > _KEPT_BUFFER_BYTES:
            self._sent = self._received = bytearray()
            self._tensors = ()
        return received

    def _gather(self, group: Any, tensor: torch.Tensor) -> torch.Tensor:
        joined = tensor.new_empty((self.world_size, *tensor.shape))
        self._finish(group, "allgather", [list(joined)], [tensor])
        return joined.flatten(0, 1)

    def _job_device(self) -> torch.device:
        device_types = [device.type for device in self._job_group._device_types]
        return torch.device("cpu" if "cpu" in device_types or not device_types else device_types[0])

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
            raise self.lost(error) from error
        self._unfinished = None

    def release(self) -> None:
        if self._unfinished is not None and self._gloo is not None:
            self._hang_up()
        if self._owns_job_group and dist.is_initialized():
            # The job may have destroyed it already, with all of its other groups.
            with contextlib.suppress(RuntimeError, ValueError):
                if self._unfinished is None:
                    dist.destroy_process_group(self._job_group)
                else:
                    self._job_group.abort()
        self._gloo = self._job_group = None  # This joins gloo's threads, so the tensors go last.
        self._unfinished, self._tensors = None, ()

    def _hang_up(self) -> None:
        """Ends a collective that is still waiting, which dropping the group would wait for. gloo
        has no call for this, but it closes all of a group's connections when a receive is late."""
        for peer in range(self.world_size):
            if peer != self.rank:
                with contextlib.suppress(RuntimeError):
                    nothing = torch.empty(1, device="cpu")
                    self._gloo.recv([nothing], peer, 0).wait(timedelta(milliseconds=1))


def _wait_in_slices(work: Any, timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    while True:
        with contextlib.suppress(RuntimeError):  # A failure is raised again by the next wait.
            work.wait(_SLICE)
        if work.is_completed():
            return True
        if time.monotonic() > deadline:
            return False


CHANNEL = TorchChannel
