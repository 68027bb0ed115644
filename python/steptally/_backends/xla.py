"""torch_xla, where a rank is a replica, and replicas may be threads of one process.

All channels and the job share one ordered stream of collectives, in which blocks of unequal size
would hang. So each all-gather opens with a block of a fixed size, which says what follows.
"""

from __future__ import annotations

import contextlib
import struct
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr

from steptally._arrays.torch import to_bytes
from steptally._backends.channel import Channel, members_of, name_ranks, next_key
from steptally._core import Error, SyncError
from steptally._interrupts import pass_on_interrupt
from steptally._versions import warn_if_old

warn_if_old(torch)

_LABEL = struct.Struct("<48sQ")  # The channel's key, and the size of the block.
_OPENING_BYTES = 4096 - _LABEL.size
_OPS = {"sum": "sum", "min": "min", "max": "max", "product": "mul"}
_SUMMED_DTYPES = (torch.float32, torch.bfloat16, torch.int32, torch.int64)

# On a CPU, replicas find each other only if they run the same executable, so one thread must have
# compiled it before the next looks for it.
_COMPILING = threading.Lock()


class XlaChannel(Channel):
    name = "xla"

    @staticmethod
    def job_size() -> int:
        if not torch_xla._XLAC._xla_runtime_is_initialized():
            return 0
        if xr.is_spmd():  # It has no replicas, so it gives way to a process group.
            return 0 if torch.distributed.is_initialized() else int(xr.process_count())
        return int(xr.world_size())

    @staticmethod
    def job_rank() -> int:
        return 0 if xr.is_spmd() else int(xr.global_ordinal())

    @classmethod
    def find_members(cls, group: object) -> Sequence[int]:
        if xr.is_spmd() and xr.process_count() > 1:
            raise Error(
                "under SPMD torch_xla has no collectives between processes; initialise "
                'torch.distributed with gloo, and use backend="torch"'
            )
        job_size = xr.world_size()
        members = members_of(group, cls.job_rank(), job_size, cls.name)
        if 1 < len(members) < job_size:
            raise ValueError(
                "every replica takes part in each of torch_xla's collectives, so a group must hold "
                f"all of them or one, not {list(members)}"
            )
        return members

    def _connect(self) -> None:
        self._key = next_key(self).encode()
        super()._connect()

    def all_gather(self, block: bytes) -> bytes:
        label = _LABEL.pack(self._key, len(block))
        openings = self._gather_bytes(label + block[:_OPENING_BYTES].ljust(_OPENING_BYTES, b"\0"))
        strays = [rank for rank, opening in enumerate(openings) if not opening.startswith(label)]
        if strays:
            raise SyncError(
                f"{name_ranks(strays)} and rank {self.rank} are in calls of different runs or "
                "connections; all ranks must make these calls in one order"
            )
        starts = [opening[_LABEL.size : _LABEL.size + len(block)] for opening in openings]
        if len(block) <= _OPENING_BYTES:
            return b"".join(starts)
        rests = self._gather_bytes(block[_OPENING_BYTES:])
        return b"".join(start + rest for start, rest in zip(starts, rests))

    def _gather_bytes(self, block: bytes) -> list[bytearray]:
        # This comes before any sync. On a replica that holds no tensor, a sync can wait for replica
        # 0, which may be in the collective already.
        sent = torch.frombuffer(bytearray(block), dtype=torch.uint8).to(torch_xla.device())
        data, size = to_bytes(self.gather_array(sent)), len(block)
        return [data[start : start + size] for start in range(0, len(data), size)]

    def reduce_array(self, array: Any, op: str) -> Any:
        if not _is_on_device(array) or op not in _OPS:
            return None
        return self._execute(lambda: xm.all_reduce(_OPS[op], array, pin_layout=False))

    def gather_array(self, array: Any) -> Any:
        if not _is_on_device(array):
            return None
        return self._execute(lambda: xm.all_gather(array, pin_layout=False))

    def broadcast_array(self, array: Any, source: int) -> Any:
        if not _is_on_device(array) or array.dtype not in _SUMMED_DTYPES:
            return None
        # Adding -0.0 changes no number, not even a zero's sign.
        return self.reduce_array(array if self.rank == source else array.fill_(-0.0), "sum")

    def _execute(self, collective: Callable[[], Any]) -> Any:
        try:
            torch_xla.sync(wait=True)  # Alone in its graph, the collective is compiled only once.
            result = collective()
            with _COMPILING if xr.device_type() == "CPU" else contextlib.nullcontext():
                torch_xla.sync()
            return result
        except RuntimeError as error:
            pass_on_interrupt(error)
            raise self.lost(error) from error

    def release(self) -> None:
        """The channel holds nothing."""


def _is_on_device(array: object) -> bool:
    return isinstance(array, torch.Tensor) and array.device.type == "xla"


CHANNEL = XlaChannel
