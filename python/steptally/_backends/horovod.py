"""Horovod for PyTorch. It matches collectives by name, so a name makes a channel of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import horovod.torch as hvd
import torch
from horovod.common import process_sets
from horovod.common.exceptions import HorovodInternalError

from steptally._arrays.torch import as_bytes, as_tensor, to_bytes
from steptally._backends.channel import Channel, members_of, next_key, poll
from steptally._core import Error
from steptally._interrupts import pass_on_interrupt
from steptally._versions import warn_if_old

warn_if_old(torch)

_OPS = {"sum": "Sum", "min": "Min", "max": "Max", "product": "Product"}


class HorovodChannel(Channel):
    name = "horovod"

    @staticmethod
    def job_size() -> int:
        return int(hvd.size()) if hvd.is_initialized() else 0

    @staticmethod
    def job_rank() -> int:
        return int(hvd.rank())

    @staticmethod
    def job_identity() -> object:
        # hvd.init makes this table anew, as when an elastic job takes in a new worker. Two tables
        # may be equal, but their methods are not.
        return hvd.mpi_ops._handle_map.get

    @classmethod
    def find_members(cls, group: object) -> Sequence[int]:
        if not cls.job_size():
            raise Error('backend="horovod" needs horovod.torch.init() first')
        if isinstance(group, hvd.ProcessSet):
            group = group.ranks
        return members_of(group, cls.job_rank(), cls.job_size(), cls.name)

    def _connect(self) -> None:
        self._process_set = _registered_process_set(list(self.members))
        self._key = next_key(self)
        super()._connect()

    def all_gather(self, block: bytes) -> bytearray:
        sent = torch.frombuffer(bytearray(block), dtype=torch.uint8)
        return to_bytes(self._finish(hvd.allgather_async, sent))

    def broadcast(self, data: bytearray, source: int) -> None:
        self.broadcast_array(torch.frombuffer(data, dtype=torch.uint8), source)

    def reduce_array(self, array: Any, op: str) -> Any:
        tensor = as_tensor(array)
        if not _can_send(tensor) or not hasattr(hvd, _OPS.get(op, "")):
            return None
        wide = tensor.int() if tensor.element_size() == 1 else tensor  # It reduces no bytes.
        tensor.copy_(self._finish(hvd.allreduce_async_, wide, op=getattr(hvd, _OPS[op])))
        return array

    def gather_array(self, array: Any) -> Any:
        if not _can_send(array):
            return None
        joined = self._finish(hvd.allgather_async, as_bytes(array))
        return joined.view(array.dtype).view(-1, *array.shape[1:])

    def broadcast_array(self, array: Any, source: int) -> Any:
        if not _can_send(array):
            return None
        self._finish(hvd.broadcast_async_, as_bytes(array), root_rank=self.members[source])
        return array

    def _finish(self, start: Callable[..., int], tensor: Any, **options: object) -> Any:
        if self.job != self.job_identity():
            raise self.lost("it has been initialised again; close the run first")
        name = f"{self._key}/{start.__name__}"
        try:
            handle = start(tensor, name=name, process_set=self._process_set, **options)
            if not poll(lambda: hvd.poll(handle), self.timeout):
                raise self.late()
            return hvd.synchronize(handle)
        except (HorovodInternalError, ValueError) as error:  # The latter after hvd.shutdown.
            pass_on_interrupt(error)
            raise self.lost(error) from error

    def release(self) -> None:
        """Horovod keeps what an unfinished collective needs, and the channel has nothing else."""


def _can_send(array: object) -> bool:
    return isinstance(array, torch.Tensor) and array.device.type in ("cpu", "cuda")


def _registered_process_set(members: list[int]) -> Any:
    for number, ranks in process_sets._basics._get_process_set_ids_and_ranks().items():
        if list(ranks) == members:
            return process_sets._temp_process_set_object(number)
    raise ValueError(
        f"Horovod has no process set of the ranks {members}, and only all ranks together can make "
        "one: pass it to hvd.init(process_sets=...), or call hvd.add_process_set"
    )


CHANNEL = HorovodChannel
