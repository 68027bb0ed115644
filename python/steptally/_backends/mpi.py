"""MPI through mpi4py, on a duplicate of the communicator."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mpi4py import MPI

from steptally._arrays import host_view
from steptally._backends.channel import Channel, in_order, members_of, outsider, poll
from steptally._core import Error

_OPS = {
    "sum": MPI.SUM,
    "min": MPI.MIN,
    "max": MPI.MAX,
    "product": MPI.PROD,
    "and": MPI.BAND,
    "or": MPI.BOR,
}
_MOST_ELEMENTS = 1 << 30  # Before MPI 4, a count is a C int.


class MpiChannel(Channel):
    name = "mpi"
    can_start = True
    _communicator: Any = None
    _unfinished: Any = None  # The requests under way, and all that they use.
    _received = bytearray()

    @staticmethod
    def job_size() -> int:
        return MPI.COMM_WORLD.size if MPI.Is_initialized() and not MPI.Is_finalized() else 0

    @staticmethod
    def job_rank() -> int:
        return MPI.COMM_WORLD.rank

    @classmethod
    def find_members(cls, group: object) -> Sequence[int]:
        if not cls.job_size():
            raise Error('backend="mpi" needs MPI to be initialised, and not yet finalised')
        if isinstance(group, MPI.Comm) and group == MPI.COMM_NULL:
            raise outsider(cls.job_rank())
        if not isinstance(group, MPI.Intracomm):
            return members_of(group, cls.job_rank(), cls.job_size(), cls.name)
        own, world = group.Get_group(), MPI.COMM_WORLD.Get_group()
        members = in_order(MPI.Group.Translate_ranks(own, range(own.size), world))
        own.Free()
        world.Free()
        return members

    def _connect(self) -> None:
        given = self._group if isinstance(self._group, MPI.Intracomm) else None
        if given is None and self.world_size < self.job_size():
            world = MPI.COMM_WORLD.Get_group()
            members = world.Incl(list(self.members))
            self._communicator = MPI.COMM_WORLD.Create_group(members)  # It has no nonblocking form.
            members.Free()
            world.Free()
        else:
            self._communicator, request = (MPI.COMM_WORLD if given is None else given).Idup()
            self._run(lambda: request)
        self._communicator.Set_errhandler(MPI.ERRORS_RETURN)

    def all_gather(self, block: bytes) -> bytearray:
        self.start(block, None)
        return self.finish(0)

    def start(self, block: bytes, peer: int | None) -> None:
        if peer is None:
            self._received = bytearray(len(block) * self.world_size)
            self._post(self._communicator.Iallgather, block, self._received)
        else:
            self._received = bytearray(len(block))
            self._post(self._communicator.Irecv, self._received, peer)
            self._post(self._communicator.Isend, block, peer)

    def is_done(self) -> bool:
        self._check_running()
        try:
            return bool(MPI.Request.Testall(self._unfinished[0]))
        except MPI.Exception as error:
            raise self.lost(error) from error

    def finish(self, waited: float) -> bytearray:
        self._check_running()
        self._wait(len(self._received), waited)
        received, self._received = self._received, bytearray()
        return received

    def broadcast(self, data: bytearray, source: int) -> None:
        for start in range(0, len(data), _MOST_ELEMENTS):
            piece = memoryview(data)[start : start + _MOST_ELEMENTS]
            self._run(self._communicator.Ibcast, piece, source, size=len(piece))

    def reduce_array(self, array: Any, op: str) -> Any:
        view = host_view(array)
        if view is None:
            return None
        for start in range(0, len(view), _MOST_ELEMENTS):
            piece = view[start : start + _MOST_ELEMENTS]
            arguments = MPI.IN_PLACE, piece, _OPS[op]
            self._run(self._communicator.Iallreduce, *arguments, size=piece.nbytes)
        return array

    def _run(self, start: Callable[..., Any], *arguments: object, size: int = 0) -> None:
        self._post(start, *arguments)
        self._wait(size, 0)

    def _check_running(self) -> None:
        if MPI.Is_finalized():
            raise self.lost("it has been finalised; close the run first")

    def _post(self, start: Callable[..., Any], *arguments: object) -> None:
        self._check_running()
        requests, used = self._unfinished = self._unfinished or ([], [self._communicator])
        used.append(arguments)
        try:
            requests.append(start(*arguments))
        except MPI.Exception as error:
            raise self.lost(error) from error

    def _wait(self, size: int, waited: float) -> None:
        try:
            # Data moves only while it is asked after, so a long message is given time to.
            spin = 1e-3 + size * 1e-8
            requests = self._unfinished[0]
            test = (
                requests[0].Test if len(requests) == 1 else partial(MPI.Request.Testall, requests)
            )
            if not poll(test, self.timeout - waited, spin):
                raise self.late()
        except MPI.Exception as error:
            raise self.lost(error) from error
        self._unfinished = None

    def release(self) -> None:
        if self._unfinished is not None:
            # A collective cannot be cancelled, and may write to its buffers until MPI ends, which
            # is after Python has freed all that it can.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._unfinished))
        elif self._communicator is not None and not MPI.Is_finalized():
            self._communicator.Free()
        self._communicator = self._unfinished = None


CHANNEL = MpiChannel
