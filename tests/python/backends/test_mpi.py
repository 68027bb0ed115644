"""What is particular to MPI: communicators, and the C library's transport.

The C transport is put under Python's runs through ctypes, so that it meets the same cases.
"""

import ctypes
import math
import time

import pytest

import steptally
from steptally import distributed
from support.cases import check_cases
from support.engines import start_ranks
from support.paths import NATIVE

INVALID, SYNC = 1, 6


def connect_in_c(communicator, timeout):
    """The transport's all_gather and release, as Python functions."""
    from ctypes import CFUNCTYPE, byref, c_char_p, c_double, c_int, c_size_t, c_void_p

    class Transport(ctypes.Structure):
        _fields_ = (
            *(("size", c_size_t), ("name", c_char_p), ("rank", c_int), ("world_size", c_int)),
            ("self", c_void_p),
            ("all_gather", CFUNCTYPE(c_int, c_void_p, c_char_p, c_size_t, c_void_p, c_void_p)),
            ("release", CFUNCTYPE(None, c_void_p)),
        )

    transport, error = Transport(), ctypes.create_string_buffer(1024)

    def check(status):
        if status:
            kind = {INVALID: ValueError, SYNC: steptally.SyncError}[status]
            raise kind(error.raw[4:].partition(b"\0")[0].decode())

    def all_gather(block):
        blocks = ctypes.create_string_buffer(len(block) * transport.world_size)
        check(transport.all_gather(transport.self, block, len(block), blocks, error))
        return blocks.raw

    connect = ctypes.CDLL(str(NATIVE / "src" / "mpi" / "libsteptally_mpi.so")).tally_mpi_connect
    check(connect(c_void_p(communicator.handle), c_double(timeout), byref(transport), error))
    assert (transport.name, transport.rank) == (b"mpi", communicator.rank)
    return all_gather, lambda: transport.release(transport.self)


def use_the_c_transport(rank):
    from mpi4py import MPI

    from steptally._backends.mpi import MpiChannel

    def connect(channel):
        channel.all_gather, channel.release = connect_in_c(MPI.COMM_WORLD, channel.timeout)

    MpiChannel._connect = connect


@pytest.mark.parametrize("size", [2, 3, 9])  # Past eight ranks it changes its method.
def test_the_c_transport_carries_the_shared_cases(size, tmp_path):
    def gather_long_text(rank):
        return distributed.all_gather(str(rank) * 100_000) == [
            str(n) * 100_000 for n in range(size)
        ]

    with start_ranks("mpi", size) as ranks:
        ranks.run(use_the_c_transport)
        check_cases(ranks, tmp_path)
        assert ranks.run(gather_long_text) == [True] * size
        assert ranks.exit_codes() == [0]


def test_the_c_transport_refuses_what_cannot_work_and_bounds_its_waits():
    def check(rank):
        from mpi4py import MPI

        assert connect_in_c(MPI.COMM_SELF, math.inf)[0](b"alone") == b"alone"
        with pytest.raises(ValueError, match="intracommunicator"):
            connect_in_c(MPI.COMM_NULL, 1)
        with pytest.raises(ValueError, match="above 0 seconds"):
            connect_in_c(MPI.COMM_WORLD, math.nan)
        MPI.COMM_WORLD.Barrier()
        all_gather, release = connect_in_c(MPI.COMM_WORLD, 2)
        if rank == 0:
            start = time.monotonic()
            with pytest.raises(steptally.SyncError, match="rank 0 waited 2 s for another rank, "):
                all_gather(b"late")
            assert 2 <= time.monotonic() - start < 20
            release()
            with pytest.raises(steptally.SyncError, match="for another rank to connect"):
                connect_in_c(MPI.COMM_WORLD, 0.2)

    def outlive_mpi(rank):
        from mpi4py import MPI

        all_gather, release = connect_in_c(MPI.COMM_WORLD, 20)
        MPI.Finalize()
        with pytest.raises(steptally.SyncError, match="before MPI_Finalize"):
            all_gather(b"late")
        release()
        with pytest.raises(ValueError, match="call MPI_Init first"):
            connect_in_c(MPI.COMM_WORLD, 1)

    with start_ranks("mpi", 2) as ranks:
        ranks.run(check)
    with start_ranks("mpi", 2) as ranks:
        ranks.run(outlive_mpi)
        assert ranks.exit_codes() == [0]


def test_a_communicator_is_a_group_whose_own_messages_are_left_alone():
    def check(rank):
        from mpi4py import MPI

        reversed_pair = MPI.COMM_WORLD.Split(0 if rank else MPI.UNDEFINED, -rank)
        if rank == 0:
            with pytest.raises(ValueError, match="rank 0 is not in the group"):
                steptally.Run(group=reversed_pair)
            return None
        anything = reversed_pair.irecv(source=MPI.ANY_SOURCE, tag=MPI.ANY_TAG)
        assert distributed.all_gather(rank, reversed_pair) == [2, 1]
        with steptally.Run(group=reversed_pair) as run:
            run.log("lowest", rank, reduce="last")
            # The job's own collective starts before the commit on one rank, and after on the other.
            barrier = reversed_pair.Ibarrier() if rank == 1 else None
            run.commit()
            (barrier or reversed_pair.Ibarrier()).Wait()
        reversed_pair.send("the job's", dest=1 - reversed_pair.rank)
        return run.callback_metrics["lowest"], anything.wait()

    with start_ranks("mpi", 3) as ranks:
        assert ranks.run(check) == [None, (2, "the job's"), (2, "the job's")]
